#include "compiler/reference/formula_reference.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

using Op = Formula::Op;

Scalar Whole(int64_t value, DType dtype) {
  if (dtype == DType::kBool) value = value != 0 ? 1 : 0;
  if (dtype == DType::kUint8) value = static_cast<uint8_t>(value);
  if (dtype == DType::kInt8) value = ((value & 255) ^ 128) - 128;
  if (dtype == DType::kInt32) value = static_cast<int32_t>(value);
  return {static_cast<double>(value), value};
}

Scalar Convert(const Scalar& x, DType from, DType to) {
  if (to == DType::kBool) return Whole(x.real != 0 ? 1 : 0, to);
  if (!IsFloat(to)) return Whole(IsFloat(from) ? Truncate(x.real) : x.whole, to);
  if (to == DType::kFloat16) return {FromHalf(ToHalf(x.real))};
  return {to == DType::kFloat32 ? static_cast<float>(x.real) : x.real};
}

double OnReals(Op op, double a, double b) {
  switch (op) {
    case Op::kAdd:
      return a + b;
    case Op::kSub:
      return a - b;
    case Op::kMul:
      return a * b;
    case Op::kDiv:
      return a / b;
    case Op::kMax:
      return a > b ? a : b;
    case Op::kMin:
      return a < b ? a : b;
    case Op::kSqrt:
      return std::sqrt(a);
    case Op::kSigmoid:
      return 1 / (1 + std::exp(-a));
    case Op::kExp:
      return std::exp(a);
    case Op::kLog:
      return std::log(a);
    case Op::kTanh:
      return std::tanh(a);
    case Op::kErf:
      return std::erf(a);
    case Op::kSoftplus:
      return std::max(a, 0.0) + std::log1p(std::exp(-std::abs(a)));
    case Op::kSin:
      return std::sin(a);
    case Op::kCos:
      return std::cos(a);
    case Op::kAtan:
      return std::atan(a);
    case Op::kFloor:
      return std::floor(a);
    case Op::kRound:
      return std::nearbyint(a);
    case Op::kAbs:
      return std::abs(a);
    default:
      CheckFailed("an operation on floats", __FILE__, __LINE__);
  }
}

// In unsigned numbers, which may wrap around.
uint64_t OnWholes(Op op, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (op) {
    case Op::kAdd:
      return x + y;
    case Op::kSub:
      return x - y;
    case Op::kMul:
      return x * y;
    case Op::kDiv:
      return b == 0 || b == -1 ? x * y : a / b;
    case Op::kMax:
      return std::max(a, b);
    case Op::kMin:
      return std::min(a, b);
    case Op::kAbs:
      return a < 0 ? -x : x;
    case Op::kAnd:
      return x & y;
    case Op::kOr:
      return x | y;
    case Op::kXor:
      return x ^ y;
    default:
      CheckFailed("an operation on whole numbers", __FILE__, __LINE__);
  }
}

}  // namespace

Scalar Operate(Op op, DType dtype, const Scalar& a, const Scalar& b) {
  const bool real = IsFloat(dtype);
  if (op == Op::kLess || op == Op::kEqual) {
    const std::partial_ordering order = real ? a.real <=> b.real : a.whole <=> b.whole;
    return Whole((op == Op::kLess ? std::is_lt(order) : std::is_eq(order)) ? 1 : 0, DType::kBool);
  }
  if (!real) return Whole(static_cast<int64_t>(OnWholes(op, a.whole, b.whole)), dtype);
  const double value = OnReals(op, a.real, b.real);
  return {value, 0, std::max({std::abs(value), a.magnitude, b.magnitude})};
}

Tensor ToTensor(const TensorType& type, const std::function<Scalar(const Shape&)>& element) {
  const auto collect = [&]<typename T>(T Scalar::* member) {
    std::vector<T> values;
    values.reserve(ElementCount(type.shape));
    ForEachIndex(type.shape, [&](const Shape& index) { values.push_back(element(index).*member); });
    return values;
  };
  return IsFloat(type.dtype) ? Tensor::FromDoubles(type, collect(&Scalar::real))
                             : Tensor::FromWholes(type, collect(&Scalar::whole));
}

FormulaReference::FormulaReference(std::vector<Tensor> inputs, size_t rank)
    : inputs_(std::move(inputs)) {
  for (const Tensor& input : inputs_)
    strides_.push_back(DenseStrides(WithRank(input.shape(), rank)));
}

Scalar FormulaReference::LookUp(const Formula& formula, const Shape& index) const {
  const Formula* data = &formula;
  while (data->op == Op::kAt) data = data->arguments.data();
  const Shape& extents = inputs_[data->index].shape();
  Shape moved = index;
  for (const Formula* source = &formula; source->op == Op::kAt; source = source->arguments.data()) {
    moved.rbegin()[source->index] = std::clamp<int64_t>(Evaluate(source->arguments[1], index).whole,
                                                        0, extents.rbegin()[source->index] - 1);
  }
  return Evaluate(*data, moved);
}

Scalar FormulaReference::Evaluate(const Formula& formula, const Shape& index,
                                  const Scalar& result) const {
  const auto argument = [&](size_t position) {
    return position < formula.arguments.size()
               ? Evaluate(formula.arguments[position], index, result)
               : Scalar{};
  };
  switch (formula.op) {
    case Op::kInput: {
      const int64_t offset = OffsetOf(index, strides_[formula.index]);
      if (!IsFloat(formula.dtype))
        return Whole(inputs_[formula.index].Whole(offset), formula.dtype);
      const double value = inputs_[formula.index].Real(offset);
      return {value, 0, std::abs(value)};
    }
    case Op::kResult:
      return {result.real, result.whole, std::abs(result.real)};
    case Op::kLiteral:
      // It may be an open bound of Clip, which says nothing about the size of the data.
      return {formula.literal, Truncate(formula.literal), 0};
    case Op::kSelect:
      return argument(argument(0).whole != 0 ? 1 : 2);
    case Op::kCast:
      return Convert(argument(0), formula.arguments[0].dtype, formula.dtype);
    case Op::kAt:
      return LookUp(formula, index);
    default:
      return Operate(formula.op, formula.arguments[0].dtype, argument(0), argument(1));
  }
}

}  // namespace hone
