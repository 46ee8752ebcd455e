#include "compiler/graph/formula.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/status.h"

namespace hone {
namespace {

using Op = Formula::Op;

enum class Takes : uint8_t { kAnything, kNumbers, kFloats, kBits };

struct OpInfo {
  Op op;
  const char* name;
  int arity;
  Takes takes;
  bool smooth;
};

constexpr std::array<OpInfo, 33> kOps = {{
    {Op::kInput, "in", 0, Takes::kAnything, true},
    {Op::kResult, "result", 0, Takes::kAnything, true},
    {Op::kLiteral, "", 0, Takes::kAnything, true},
    {Op::kAdd, "add", 2, Takes::kNumbers, true},
    {Op::kSub, "sub", 2, Takes::kNumbers, true},
    {Op::kMul, "mul", 2, Takes::kNumbers, true},
    {Op::kDiv, "div", 2, Takes::kNumbers, true},
    {Op::kMax, "max", 2, Takes::kNumbers, true},
    {Op::kMin, "min", 2, Takes::kNumbers, true},
    {Op::kSqrt, "sqrt", 1, Takes::kFloats, true},
    {Op::kSigmoid, "sigmoid", 1, Takes::kFloats, true},
    {Op::kExp, "exp", 1, Takes::kFloats, true},
    {Op::kLog, "log", 1, Takes::kFloats, true},
    {Op::kTanh, "tanh", 1, Takes::kFloats, true},
    {Op::kErf, "erf", 1, Takes::kFloats, true},
    {Op::kSoftplus, "softplus", 1, Takes::kFloats, true},
    {Op::kSin, "sin", 1, Takes::kFloats, true},
    {Op::kCos, "cos", 1, Takes::kFloats, true},
    {Op::kAtan, "atan", 1, Takes::kFloats, true},
    {Op::kFloor, "floor", 1, Takes::kFloats, false},
    {Op::kRound, "round", 1, Takes::kFloats, false},
    {Op::kAbs, "abs", 1, Takes::kNumbers, true},
    {Op::kLess, "less", 2, Takes::kNumbers, false},
    {Op::kEqual, "equal", 2, Takes::kAnything, false},
    {Op::kAnd, "and", 2, Takes::kBits, false},
    {Op::kOr, "or", 2, Takes::kBits, false},
    {Op::kXor, "xor", 2, Takes::kBits, false},
    {Op::kSelect, "select", 3, Takes::kAnything, false},
    {Op::kCast, "cast", 1, Takes::kAnything, false},
    {Op::kAt, "at", 2, Takes::kAnything, false},
    {Op::kSaturate, "saturate", 1, Takes::kFloats, false},
    {Op::kShiftRight, "shift_right", 2, Takes::kBits, false},
    {Op::kTable, "table", 2, Takes::kBits, false},
}};

const OpInfo& InfoOf(Op op) { return kOps.at(static_cast<size_t>(op) - 1); }

void CollectInputs(const Formula& formula, bool wanted, std::vector<int>& inputs) {
  if (wanted && formula.op == Op::kInput &&
      std::ranges::find(inputs, formula.index) == inputs.end()) {
    inputs.push_back(formula.index);
  }
  for (const Formula& argument : formula.arguments) {
    CollectInputs(argument, wanted || formula.op == Op::kAt, inputs);
  }
}

bool Accepts(Takes takes, DType dtype) {
  if (dtype == DType::kFloat16) return false;
  switch (takes) {
    case Takes::kAnything:
      return true;
    case Takes::kNumbers:
      return dtype != DType::kBool;
    case Takes::kFloats:
      return IsFloat(dtype);
    case Takes::kBits:
      return !IsFloat(dtype);
  }
  return false;
}

DType ResultType(Op op, const std::vector<Formula>& arguments) {
  if (op == Op::kLess || op == Op::kEqual) return DType::kBool;
  return arguments[op == Op::kSelect ? 1 : 0].dtype;
}

bool ArgumentsAgree(const Formula& formula) {
  const std::vector<Formula>& arguments = formula.arguments;
  if (arguments.empty()) return formula.op == Op::kInput || formula.dtype != DType::kFloat16;
  if (formula.op == Op::kCast) return true;
  const DType last = arguments.back().dtype;
  if (formula.op == Op::kSaturate)
    return last == DType::kFloat32 &&
           (formula.dtype == DType::kUint8 || formula.dtype == DType::kInt8);
  if (formula.op == Op::kShiftRight && last != DType::kInt64) return false;
  if (formula.op == Op::kTable && (last != DType::kUint8 || arguments[0].op != Op::kInput))
    return false;
  if (formula.dtype != ResultType(formula.op, arguments)) return false;
  if (formula.op == Op::kAt) {
    return (arguments[0].op == Op::kInput || arguments[0].op == Op::kAt) &&
           arguments[1].op == Op::kInput && (last == DType::kInt32 || last == DType::kInt64) &&
           formula.index >= 0 && formula.index < kMaxRank;
  }
  const bool select = formula.op == Op::kSelect;
  return Accepts(InfoOf(formula.op).takes, last) && arguments[select ? 1 : 0].dtype == last &&
         (!select || arguments[0].dtype == DType::kBool);
}

}  // namespace

Formula Formula::Literal(double value, DType dtype) {
  return {Op::kLiteral, 0, Tensor::FromDoubles({dtype, {}}, {value}).Real(0), {}, dtype};
}

Formula Formula::Apply(Op op, std::vector<Formula> arguments) {
  HONE_CHECK(std::ssize(arguments) == Arity(op));
  // One order for x + result and result + x, so that equal layers are one task.
  if ((op == Op::kAdd || op == Op::kMul) && arguments[1].Uses(Op::kResult) &&
      !arguments[0].Uses(Op::kResult)) {
    std::swap(arguments[0], arguments[1]);
  }
  const DType dtype = ResultType(op, arguments);
  return {op, 0, 0, std::move(arguments), dtype};
}

int Formula::size() const {
  int total = 1;
  for (const Formula& argument : arguments) total += argument.size();
  return total;
}

bool Formula::Contains(const Formula& part) const {
  return *this == part ||
         std::ranges::any_of(arguments, [&](const Formula& f) { return f.Contains(part); });
}

bool Formula::Uses(Op wanted) const {
  return op == wanted ||
         std::ranges::any_of(arguments, [&](const Formula& f) { return f.Uses(wanted); });
}

bool Formula::IsSmooth() const {
  return dtype == DType::kFloat32 && InfoOf(op).smooth &&
         std::ranges::all_of(arguments, &Formula::IsSmooth);
}

std::vector<int> Formula::Inputs() const {
  std::vector<int> inputs;
  CollectInputs(*this, true, inputs);
  return inputs;
}

bool Formula::IsTable(int input) const {
  return (op == Op::kTable && arguments[0].index == input) ||
         std::ranges::any_of(arguments, [&](const Formula& f) { return f.IsTable(input); });
}

std::vector<int> Formula::LookupInputs() const {
  std::vector<int> inputs;
  CollectInputs(*this, false, inputs);
  return inputs;
}

Formula Formula::Substitute(const std::function<Formula(const Formula&)>& replacement) const {
  if (op == Op::kInput) return replacement(*this);
  if (arguments.empty()) return *this;
  std::vector<Formula> replaced;
  replaced.reserve(arguments.size());
  for (const Formula& argument : arguments) replaced.push_back(argument.Substitute(replacement));
  Formula result = Apply(op, std::move(replaced));
  result.index = index;
  result.dtype = dtype;
  return result;
}

Formula Formula::WithResult(const Formula& replacement) const {
  if (op == Op::kResult) return replacement;
  Formula result = *this;
  for (Formula& argument : result.arguments) argument = argument.WithResult(replacement);
  return result;
}

Formula Formula::Renumbered(const std::function<int(int)>& renumber) const {
  return Substitute(
      [&](const Formula& input) { return Input(renumber(input.index), input.dtype); });
}

bool Formula::operator==(const Formula& other) const {
  return op == other.op && index == other.index && dtype == other.dtype &&
         std::bit_cast<uint64_t>(literal) == std::bit_cast<uint64_t>(other.literal) &&
         arguments == other.arguments;
}

int Arity(Op op) { return op < kOps.front().op || op > kOps.back().op ? -1 : InfoOf(op).arity; }

Status CheckTypes(const Formula& formula) {
  std::vector<std::string> types;
  for (const Formula& argument : formula.arguments) {
    HONE_RETURN_IF_ERROR(CheckTypes(argument));
    types.push_back(Name(argument.dtype));
  }
  if (ArgumentsAgree(formula)) return OkStatus();
  return BadInput("'{}' of {} is not supported", InfoOf(formula.op).name,
                  fmt::join(types, " and "));
}

StatusOr<Shape> ShapeOf(const Formula& formula, const std::function<Shape(int)>& input_shape) {
  if (formula.op == Op::kInput) return input_shape(formula.index);
  if (formula.op == Op::kTable) {
    const Shape table = input_shape(formula.arguments[0].index);
    if (ElementCount(table) != kTableSize || table.back() != kTableSize)
      return BadInput("{} is not the shape of a table", ToString(table));
    return ShapeOf(formula.arguments[1], input_shape);
  }
  // Positions are all of the outer shape, so they join it only once every looked-up axis is gone.
  std::vector<const Formula*> parts;
  std::vector<int> axes;
  const Formula* source = &formula;
  for (; source->op == Op::kAt; source = source->arguments.data()) {
    axes.push_back(source->index);
    parts.push_back(&source->arguments[1]);
  }
  Shape shape = axes.empty() ? Shape{} : input_shape(source->index);
  for (const int axis : axes) {
    if (axis >= std::ssize(shape) || shape.rbegin()[axis] == 0) {
      return BadInput("there is nothing to look up in a tensor of shape {}",
                      ToString(input_shape(source->index)));
    }
    shape.rbegin()[axis] = 1;
  }
  for (const Formula& argument : source->arguments) parts.push_back(&argument);
  for (const Formula* part : parts) {
    HONE_ASSIGN_OR_RETURN(const Shape other, ShapeOf(*part, input_shape));
    HONE_ASSIGN_OR_RETURN(shape, Broadcast(shape, other));
  }
  return shape;
}

std::string ToString(const Formula& formula) {
  if (formula.op == Op::kLiteral) {
    return formula.dtype == DType::kFloat32 ? fmt::format("{}", static_cast<float>(formula.literal))
                                            : fmt::format("{}", formula.literal);
  }
  std::string name = formula.op == Op::kCast ? Name(formula.dtype) : InfoOf(formula.op).name;
  if (formula.op == Op::kSaturate) name += "_" + Name(formula.dtype);
  if (formula.arguments.empty() || formula.op == Op::kAt) name += std::to_string(formula.index);
  if (formula.arguments.empty()) return name;
  std::vector<std::string> arguments;
  arguments.reserve(formula.arguments.size());
  for (const Formula& argument : formula.arguments) arguments.push_back(ToString(argument));
  return fmt::format("{}({})", name, fmt::join(arguments, " "));
}

Formula operator+(const Formula& a, const Formula& b) { return Formula::Apply(Op::kAdd, {a, b}); }
Formula operator-(const Formula& a, const Formula& b) { return Formula::Apply(Op::kSub, {a, b}); }
Formula operator*(const Formula& a, const Formula& b) { return Formula::Apply(Op::kMul, {a, b}); }
Formula operator/(const Formula& a, const Formula& b) { return Formula::Apply(Op::kDiv, {a, b}); }
Formula Max(const Formula& a, const Formula& b) { return Formula::Apply(Op::kMax, {a, b}); }
Formula Min(const Formula& a, const Formula& b) { return Formula::Apply(Op::kMin, {a, b}); }
Formula Sqrt(const Formula& x) { return Formula::Apply(Op::kSqrt, {x}); }
Formula Sigmoid(const Formula& x) { return Formula::Apply(Op::kSigmoid, {x}); }
Formula Exp(const Formula& x) { return Formula::Apply(Op::kExp, {x}); }
Formula Logarithm(const Formula& x) { return Formula::Apply(Op::kLog, {x}); }
Formula Tanh(const Formula& x) { return Formula::Apply(Op::kTanh, {x}); }
Formula Erf(const Formula& x) { return Formula::Apply(Op::kErf, {x}); }
Formula Softplus(const Formula& x) { return Formula::Apply(Op::kSoftplus, {x}); }
Formula Sin(const Formula& x) { return Formula::Apply(Op::kSin, {x}); }
Formula Cos(const Formula& x) { return Formula::Apply(Op::kCos, {x}); }
Formula Atan(const Formula& x) { return Formula::Apply(Op::kAtan, {x}); }
Formula Floor(const Formula& x) { return Formula::Apply(Op::kFloor, {x}); }
Formula Round(const Formula& x) { return Formula::Apply(Op::kRound, {x}); }
Formula Abs(const Formula& x) { return Formula::Apply(Op::kAbs, {x}); }
Formula Less(const Formula& a, const Formula& b) { return Formula::Apply(Op::kLess, {a, b}); }
Formula Equal(const Formula& a, const Formula& b) { return Formula::Apply(Op::kEqual, {a, b}); }
Formula And(const Formula& a, const Formula& b) { return Formula::Apply(Op::kAnd, {a, b}); }
Formula Or(const Formula& a, const Formula& b) { return Formula::Apply(Op::kOr, {a, b}); }
Formula Xor(const Formula& a, const Formula& b) { return Formula::Apply(Op::kXor, {a, b}); }
Formula Not(const Formula& x) { return Xor(x, x.Like(-1)); }

Formula Select(const Formula& condition, const Formula& if_true, const Formula& if_false) {
  return Formula::Apply(Op::kSelect, {condition, if_true, if_false});
}

Formula Cast(const Formula& x, DType dtype) {
  return x.dtype == dtype ? x : Formula{Op::kCast, 0, 0, {x}, dtype};
}

Formula Saturate(const Formula& x, DType dtype) { return {Op::kSaturate, 0, 0, {x}, dtype}; }

Formula At(const Formula& source, int axis, const Formula& position) {
  return {Op::kAt, axis, 0, {source, position}, source.dtype};
}

Formula Relu(const Formula& x) { return Max(x.Like(0), x); }

Formula Clip(const Formula& x, const Formula& low, const Formula& high) {
  return Min(high, Max(low, x));
}

Formula HardSigmoid(const Formula& x, float alpha, float beta) {
  return Clip(x * alpha + beta, x.Like(0), x.Like(1));
}

Formula HardSwish(const Formula& x) { return x * HardSigmoid(x, 1.0F / 6, 0.5F); }

}  // namespace hone
