#include "compiler/templates/access.h"

#include <algorithm>
#include <numbers>

namespace hone {
namespace {

using Op = Formula::Op;

Expr Offset(const Point& point, const Shape& strides) {
  Expr offset = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis)
    offset = offset + point[axis] * strides[axis];
  return offset;
}

// 1 / (1 + e^-x), with e^y as 2^n times a Taylor polynomial in y - n ln 2.
Expr EmitSigmoid(Builder& b, const Expr& x) {
  const auto constant = [&](double value) { return ir::Constant(value, x.type().lanes); };
  constexpr double kLargestExponent = 87;
  constexpr double kRoundingShift = 0x1.8p23;
  constexpr double kLn2High = 0.693359375;  // Few enough bits that n times it is exact.
  const Expr y =
      b.Let(Min(constant(kLargestExponent), Max(constant(-kLargestExponent), constant(0) - x)));
  const Expr n = b.Let(MulAdd(y, constant(std::numbers::log2e), constant(kRoundingShift)) -
                       constant(kRoundingShift));
  const Expr r =
      b.Let(MulAdd(n, constant(kLn2High - std::numbers::ln2), MulAdd(n, constant(-kLn2High), y)));
  Expr polynomial = constant(1.0 / 720);
  for (const double factorial : {120, 24, 6, 2, 1, 1}) {
    polynomial = MulAdd(polynomial, r, constant(1 / factorial));
  }
  return constant(1) / (constant(1) + ir::Apply(Instruction::kScaleByPower, {polynomial, n}));
}

}  // namespace

Phase MakePhase(std::string name, size_t inputs, int64_t parts,
                const std::function<void(Builder&, const Expr&)>& body) {
  Builder b(std::vector(inputs + 2, ir::PointerTo(DType::kFloat32)));
  body(b, parts == 1 ? 0 : b.part());
  return {std::move(name), std::move(b).Finish(), parts};
}

Expr SharedMemory(const Builder& b, const Workload& workload) {
  return b.argument(static_cast<int>(workload.inputs.size()) + 1);
}

Range Share(Builder& b, const Expr& index, int64_t pieces, int64_t total) {
  if (pieces == 1) return {0, total};
  const auto start = [&](const Expr& piece) {
    return b.Let(piece * (total / pieces) + piece * (total % pieces) / pieces);
  };
  const Expr begin = start(index);
  return {begin, total % pieces == 0 ? begin + total / pieces : start(index + 1)};
}

Point Unflatten(Builder& b, const Expr& flat, const Shape& extents) {
  const int64_t total = ElementCount(extents);
  Point point;
  int64_t inner = total;
  for (const int64_t extent : extents) {
    const bool outermost = inner == total;
    inner /= extent;
    point.push_back(extent == 1 ? 0 : b.Let(outermost ? flat / inner : flat / inner % extent));
  }
  return point;
}

Expr ActiveLanes(const Expr& start, int64_t extent, int64_t step, int lanes) {
  return extent % step == 0 ? lanes : extent - start;
}

Expr IsInside(const Window& window, const Expr& position, int64_t last) {
  const Expr always = Expr(0) < 1;
  return And(window.pad_begin > 0 ? -1 < position : always,
             last >= window.input ? position < window.input : always);
}

double OperationCount(const Formula& formula) {
  double count = formula.op == Op::kResult || formula.op == Op::kLiteral ? 0 : 1;
  if (formula.op == Op::kDiv || formula.op == Op::kSqrt) count = 10;
  if (formula.op == Op::kSigmoid) count = 25;
  for (const Formula& argument : formula.arguments) count += OperationCount(argument);
  return count;
}

struct Site::Evaluation {
  const Point& step;
  Expr count;
  Expr result;
  std::vector<std::pair<const Formula*, Expr>> known = {};
};

Site::Site(Builder& b, const Workload& workload, const Formula& formula, int lanes, int axis)
    : b_(&b), workload_(&workload), formula_(&formula), lanes_(lanes), axis_(axis) {}

Site Site::Prologue(Builder& b, const Workload& workload, int lanes, const Point& origin,
                    int axis) {
  Site site(b, workload, workload.stage().prologue, lanes, axis);
  for (const int input : site.formula_->Inputs()) site.Bind(input, origin);
  return site;
}

Site Site::Epilogue(Builder& b, const Workload& workload, int lanes, const Point& origin,
                    int axis) {
  Site site(b, workload, workload.stage().epilogue, lanes, axis);
  for (const int input : site.formula_->Inputs()) site.Bind(input, origin);
  site.Bind(site.output(), origin);
  return site;
}

const Operand& Site::operand(int argument) const {
  return argument == output() ? workload_->output : workload_->inputs[argument];
}

void Site::Bind(int argument, const Point& origin) {
  const Expr base = b_->argument(argument == workload_->overwrites ? output() : argument);
  origins_[argument] = b_->Let(base + Offset(origin, operand(argument).strides));
}

Expr Site::Address(int argument, const Point& step) const {
  return origins_.at(argument) + Offset(step, operand(argument).strides);
}

Expr Site::Emit(const Formula& formula, Evaluation& evaluation) const {
  for (const auto& [known, value] : evaluation.known) {
    if (*known == formula) return value;
  }
  const auto emit = [&](const Formula& parent, int index) {
    return Emit(parent.arguments[index], evaluation);
  };
  const bool multiply_add = formula.op == Op::kAdd && formula.arguments[0].op == Op::kMul;
  const Formula& parent = multiply_add ? formula.arguments[0] : formula;
  const Expr x = parent.arguments.empty() ? 0 : emit(parent, 0);
  const Expr y = parent.arguments.size() < 2 ? 0 : emit(parent, 1);
  const Expr value = [&] {
    switch (formula.op) {
      case Op::kInput:
        return b_->Let(ir::Load(Address(formula.index, evaluation.step),
                                {lanes_, evaluation.count, operand(formula.index).strides[axis_]}));
      case Op::kResult:
        return evaluation.result;
      case Op::kLiteral:
        return ir::Constant(formula.literal, lanes_);
      case Op::kAdd:
        return b_->Let(multiply_add ? MulAdd(x, y, emit(formula, 1)) : x + y);
      case Op::kSub:
        return b_->Let(x - y);
      case Op::kMul:
        return b_->Let(x * y);
      case Op::kDiv:
        return b_->Let(x / y);
      case Op::kMax:
        return b_->Let(Max(x, y));
      case Op::kMin:
        return b_->Let(Min(x, y));
      case Op::kSqrt:
        return b_->Let(ir::Apply(Instruction::kSqrt, {x}));
      case Op::kSigmoid:
        return b_->Let(EmitSigmoid(*b_, x));
    }
    return Expr();
  }();
  evaluation.known.emplace_back(&formula, value);
  return value;
}

Expr Site::Value(const Point& step, const Expr& count, const Expr& result) const {
  Evaluation evaluation = {step, count, b_->Let(result)};
  return Emit(*formula_, evaluation);
}

void Site::Store(const Point& step, const Expr& count, const Expr& result) const {
  b_->Store(Address(output(), step), Value(step, count, result),
            {lanes_, count, workload_->output.strides[axis_]});
}

void Site::Prefetch(const Point& step, int64_t floats) const {
  for (const auto& [argument, origin] : origins_) {
    const Shape& strides = operand(argument).strides;
    if (strides[axis_] != 1 || strides[kWidthAxis] == 0 || argument == workload_->overwrites)
      continue;
    for (int64_t done = 0; done < floats; done += kLineFloats) {
      b_->Prefetch(Address(argument, step) + done,
                   argument == output() ? Use::kWrite : Use::kReadSoon);
    }
  }
}

}  // namespace hone
