#include "compiler/passes/linear_form.h"

#include <algorithm>
#include <cmath>

#include "compiler/graph/quantization.h"
#include "compiler/reference/stage_reference.h"

namespace hone {
namespace {

using enum Formula::Op;

LinearForm Alone(Formula value) { return {{{std::move(value)}}}; }

// Keeps a constant that is only literals small.
Formula Times(const Formula& a, const Formula& b) {
  if (a == a.Like(0) || b == b.Like(1)) return a;
  return a == a.Like(1) ? b : a * b;
}

}  // namespace

// Constants that vary along different axes would grow by being combined.
bool Linearizer::IsConstant(const Formula& formula) const {
  const size_t rank = graph_.shape(node_.outputs[0]).size();
  return !formula.Uses(kResult) && !formula.Uses(kAt) &&
         std::ranges::all_of(formula.Inputs(), [&](int index) {
           const Value& value = graph_.values[node_.inputs[index]];
           const Shape shape = WithRank(value.type.shape, std::max<size_t>(rank, 2));
           return value.constant && ElementCount(shape) == shape[kChannelAxis];
         });
}

Tensor Linearizer::Evaluate(const Formula& constant) const {
  std::vector<Tensor> inputs;
  const Formula own = constant.Renumbered([&](int index) {
    const std::optional<Tensor>& tensor = graph_.values[node_.inputs[index]].constant;
    HONE_CHECK(tensor.has_value());
    inputs.push_back(*tensor);
    return static_cast<int>(inputs.size()) - 1;
  });
  const StatusOr<Shape> shape = ShapeOf(own, [&](int index) { return inputs[index].shape(); });
  HONE_CHECK(shape.ok());
  return StageReference(Stage::Elementwise(own), inputs, *shape).All();
}

bool Linearizer::Always(const Formula& constant, const std::function<bool(double)>& holds) const {
  return std::ranges::all_of(Evaluate(constant).ToDoubles(), holds);
}

Formula Linearizer::AddConstant(const Tensor& values) {
  return Formula::Input(node_.InputIndex(graph_.AddConstant(node_.name, values)),
                        values.type().dtype);
}

// What came from a model's scales stays an input, so that layers that differ only so are one task.
Formula Linearizer::Stored(const Formula& constant) {
  if (constant.Inputs().empty()) return constant.Like(Evaluate(constant).Real(0));
  const auto known = std::ranges::find(stored_, constant, &std::pair<Formula, Formula>::first);
  if (known != stored_.end()) return known->second;
  return stored_.emplace_back(constant, AddConstant(Evaluate(constant))).second;
}

Formula Linearizer::Write(LinearForm form) {
  // A multiply-add has its product first, and so has a sum that uses the result.
  std::ranges::stable_partition(
      form.terms, [](const LinearForm::Term& term) { return !term.value.Uses(kResult); });
  std::optional<Formula> sum;
  if (!Always(form.offset, [](double x) { return x == 0; })) sum = Stored(form.offset);
  for (const auto& [value, factor] : form.terms) {
    const Formula term = factor == factor.Like(1) ? value : value * Stored(factor);
    sum = sum ? term + *sum : term;
  }
  Formula result = sum.value_or(Formula::Literal(0));
  if (form.low) result = Max(Stored(*form.low), result);
  return form.high ? Min(Stored(*form.high), result) : result;
}

LinearForm Linearizer::Unclamped(LinearForm form) {
  return form.low || form.high ? Alone(Write(std::move(form))) : form;
}

LinearForm Linearizer::Scaled(LinearForm form, const Formula& factor) {
  if (!Always(factor, [](double x) { return x > 0; })) form = Unclamped(std::move(form));
  for (LinearForm::Term& term : form.terms) term.factor = Times(term.factor, factor);
  form.offset = Times(form.offset, factor);
  if (form.low) form.low = Times(*form.low, factor);
  if (form.high) form.high = Times(*form.high, factor);
  return form;
}

LinearForm Linearizer::Sum(LinearForm a, LinearForm b) {
  if (a.terms.empty()) std::swap(a, b);
  if (!b.terms.empty()) a = Unclamped(std::move(a));
  b = Unclamped(std::move(b));
  a.terms.insert(a.terms.end(), b.terms.begin(), b.terms.end());
  a.offset = a.offset + b.offset;
  if (a.low) a.low = *a.low + b.offset;
  if (a.high) a.high = *a.high + b.offset;
  return a;
}

// A factor of either side moves out, where it may join others.
LinearForm Linearizer::Product(const Formula& a, const Formula& b) {
  if (IsConstant(a)) return Product(b, a);
  if (IsConstant(b)) return Scaled(Read(a), b);
  Formula factor = Formula::Literal(1);
  const auto bare = [&](LinearForm form) {
    if (form.terms.size() == 1 && !form.low && !form.high &&
        Always(form.offset, [](double x) { return x == 0; }))
      factor = Times(factor, std::exchange(form.terms[0].factor, factor.Like(1)));
    return Write(std::move(form));
  };
  const Formula first = bare(Read(a));
  const Formula second = bare(Read(b));
  return {{{first * second, factor}}};
}

LinearForm Linearizer::Bounded(LinearForm form, const Formula& bound, bool above) {
  if (form.high || (form.low && !above)) form = Unclamped(std::move(form));
  (above ? form.high : form.low) = bound;
  return form;
}

LinearForm Linearizer::ReadRounded(const Formula& saturation) {
  const Formula& argument = saturation.arguments[0];
  // ONNX rounds before it adds the zero point. That differs only for a half.
  const bool rounds = argument.op == kAdd && argument.arguments[0].op == kRound;
  LinearForm form =
      Read(rounds ? argument.arguments[0].arguments[0] + argument.arguments[1] : argument);
  const DType dtype = saturation.dtype;
  if (form.low && Always(*form.low, [&](double x) { return x < LowestCode(dtype) + 0.5; }))
    form.low.reset();
  if (form.high && Always(*form.high, [&](double x) { return x > HighestCode(dtype) - 0.5; }))
    form.high.reset();
  return form;
}

Formula Linearizer::Folded(Formula codes) {
  Formula& last = codes.arguments.back();
  last = codes.op == kTable ? Folded(last) : Write(ReadRounded(codes));
  return codes;
}

LinearForm Linearizer::Operation(const Formula& formula) {
  if (formula.op == kCast && formula.arguments[0].op == kTable &&
      formula.arguments[0].arguments[1].op == kSaturate)
    return Alone(Cast(Folded(formula.arguments[0]), formula.dtype));
  if (formula.op == kCast && formula.arguments[0].op == kSaturate) {
    const Formula& codes = formula.arguments[0];
    const Formula x = Write(ReadRounded(codes));
    return Alone(Round(Clip(x, x.Like(LowestCode(codes.dtype)), x.Like(HighestCode(codes.dtype)))));
  }
  const auto is_float = [](const Formula& each) { return each.dtype == DType::kFloat32; };
  if (!std::ranges::all_of(formula.arguments, is_float)) return Alone(formula);
  Formula rewritten = formula;
  for (Formula& argument : rewritten.arguments) argument = Write(Read(argument));
  return Alone(rewritten);
}

LinearForm Linearizer::Read(const Formula& formula) {
  const auto is_finite = [&](const Formula& part) {
    return IsConstant(part) && Always(part, [](double x) { return std::isfinite(x); });
  };
  if (IsConstant(formula)) return is_finite(formula) ? LinearForm{{}, formula} : Alone(formula);
  if (formula.arguments.size() != 2 || formula.op == kAt) return Operation(formula);
  const Formula& a = formula.arguments[0];
  const Formula& b = formula.arguments[1];
  if ((IsConstant(a) && !is_finite(a)) || (IsConstant(b) && !is_finite(b)))
    return Operation(formula);
  switch (formula.op) {
    case kAdd:
    case kSub: {
      LinearForm first = Read(a);
      return Sum(std::move(first), Scaled(Read(b), a.Like(formula.op == kAdd ? 1 : -1)));
    }
    case kMul:
      return Product(a, b);
    case kDiv:
      return is_finite(1 / b) ? Scaled(Read(a), 1 / b) : Operation(formula);
    case kMax:
    case kMin:
      return IsConstant(a) ? Bounded(Read(b), a, formula.op == kMin) : Operation(formula);
    default:
      return Operation(formula);
  }
}

}  // namespace hone
