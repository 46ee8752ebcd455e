#include <algorithm>
#include <cmath>

#include "compiler/graph/quantization.h"
#include "compiler/passes/linear_form.h"
#include "compiler/passes/passes.h"

namespace hone {
namespace {

using enum Formula::Op;
constexpr DType kWide = DType::kInt64;

// Each channel has a shift of its own, which makes its largest factor a 31-bit multiplier.
std::optional<std::vector<double>> Shifts(const Tensor& largest, const Tensor& offsets) {
  constexpr int kMultiplierBits = 30;
  constexpr int kOffsetBits = 59;
  std::vector<double> shifts = largest.ToDoubles();
  for (int64_t index = 0; index < std::ssize(shifts); ++index) {
    const int room = kOffsetBits - std::ilogb(1 + std::abs(offsets.Real(index)));
    shifts[index] = std::min(room, kMultiplierBits - std::ilogb(std::max(shifts[index], 0x1p-64)));
    if (shifts[index] < 1) return std::nullopt;
  }
  return shifts;
}

// The whole number nearest to `formula`, in int64, if that is linear in whole numbers.
std::optional<Formula> Rounded(Linearizer& linearizer, const Formula& formula) {
  const LinearForm form = linearizer.Read(formula);
  // Zero, in the shape that all the constants broadcast to.
  Formula largest = form.offset * 0;
  for (const LinearForm::Term& term : form.terms) largest = Max(largest, Abs(term.factor));
  for (const std::optional<Formula>& limit : {form.low, form.high}) {
    if (limit) largest = largest + *limit * 0;
  }
  const auto evaluate = [&](const Formula& constant) {
    return linearizer.Evaluate(constant + largest * 0);
  };
  const Tensor offsets = evaluate(form.offset);
  const std::optional<std::vector<double>> shifts = Shifts(evaluate(largest), offsets);
  if (!shifts) return std::nullopt;
  const auto stored = [&](std::vector<double> values, DType dtype) {
    for (double& value : values) value = std::min(std::nearbyint(value), 0x1p62);
    return Cast(linearizer.AddConstant(Tensor::FromDoubles({dtype, offsets.shape()}, values)),
                kWide);
  };
  const auto shifted = [&](const Tensor& values, double half, DType dtype) {
    std::vector<double> scaled = values.ToDoubles();
    std::ranges::transform(scaled, *shifts, scaled.begin(), [&](double value, double shift) {
      return std::ldexp(value + half, static_cast<int>(shift));
    });
    return stored(scaled, dtype);
  };

  Formula sum = shifted(offsets, 0.5, kWide);
  for (const auto& [value, factor] : form.terms) {
    std::optional<Formula> whole;
    if (value.op == kRound) whole = Rounded(linearizer, value.arguments[0]);
    if (value.op == kCast && !IsFloat(value.arguments[0].dtype) &&
        value.arguments[0].dtype != kWide)
      whole = Cast(value.arguments[0], kWide);
    if (!whole) return std::nullopt;
    sum = *whole * shifted(evaluate(factor), 0, DType::kInt32) + sum;
  }
  Formula result = Formula::Apply(kShiftRight, {sum, stored(*shifts, DType::kUint8)});
  const auto bound = [&](const Formula& limit) {
    return limit.op == kLiteral ? result.Like(std::nearbyint(limit.literal))
                                : stored(evaluate(limit).ToDoubles(), kWide);
  };
  if (form.low) result = Max(bound(*form.low), result);
  return form.high ? Min(bound(*form.high), result) : result;
}

// Inner roundings go first, so that a table of one is a whole number to those around it.
void Convert(Linearizer& linearizer, Formula& formula) {
  for (Formula& argument : formula.arguments) Convert(linearizer, argument);
  const std::optional<Formula> x =
      formula.op == kSaturate ? Rounded(linearizer, formula.arguments[0]) : std::nullopt;
  const DType dtype = formula.dtype;
  if (x) formula = Cast(Clip(*x, x->Like(LowestCode(dtype)), x->Like(HighestCode(dtype))), dtype);
}

}  // namespace

void UseFixedPoint(Graph& graph) {
  for (Node& node : graph.nodes) {
    for (std::shared_ptr<const Graph>& region : node.regions) {
      Graph inner = *region;
      UseFixedPoint(inner);
      region = std::make_shared<const Graph>(std::move(inner));
    }
    Stage* stage = node.stage();
    if (stage == nullptr || !stage->epilogue.Uses(kSaturate)) continue;
    Linearizer linearizer(graph, node);
    Formula epilogue = stage->epilogue;
    Convert(linearizer, epilogue);
    if (epilogue.size() <= kMaxFormulaSize) stage->epilogue = epilogue;
    DropUnusedInputs(node);
  }
  RemoveDeadCode(graph);
}

}  // namespace hone
