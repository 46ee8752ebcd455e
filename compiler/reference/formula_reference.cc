#include "compiler/reference/formula_reference.h"

#include <algorithm>
#include <cmath>

#include "compiler/graph/quantization.h"

namespace hone {
namespace {

using enum Formula::Op;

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

double OnReals(Formula::Op op, double a, double b) {
  switch (op) {
    case kAdd:
      return a + b;
    case kSub:
      return a - b;
    case kMul:
      return a * b;
    case kDiv:
      return a / b;
    case kMax:
      return a > b ? a : b;
    case kMin:
      return a < b ? a : b;
    case kSqrt:
      return std::sqrt(a);
    case kSigmoid:
      return 1 / (1 + std::exp(-a));
    case kExp:
      return std::exp(a);
    case kLog:
      return std::log(a);
    case kTanh:
      return std::tanh(a);
    case kErf:
      return std::erf(a);
    case kSoftplus:
      return std::max(a, 0.0) + std::log1p(std::exp(-std::abs(a)));
    case kSin:
      return std::sin(a);
    case kCos:
      return std::cos(a);
    case kAtan:
      return std::atan(a);
    case kFloor:
      return std::floor(a);
    case kRound:
      return std::nearbyint(a);
    case kAbs:
      return std::abs(a);
    default:
      CheckFailed("an operation on floats", __FILE__, __LINE__);
  }
}

// In unsigned numbers, which may wrap around.
uint64_t OnWholes(Formula::Op op, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (op) {
    case kAdd:
      return x + y;
    case kSub:
      return x - y;
    case kMul:
      return x * y;
    case kDiv:
      return b == 0 || b == -1 ? x * y : a / b;
    case kMax:
      return std::max(a, b);
    case kMin:
      return std::min(a, b);
    case kAbs:
      return a < 0 ? -x : x;
    case kAnd:
      return x & y;
    case kOr:
      return x | y;
    case kXor:
      return x ^ y;
    case kShiftRight:
      return a >> (y & 63U);
    default:
      CheckFailed("an operation on whole numbers", __FILE__, __LINE__);
  }
}

}  // namespace

Scalar Operate(Formula::Op op, DType dtype, const Scalar& a, const Scalar& b) {
  const bool real = IsFloat(dtype);
  if (op == kLess || op == kEqual) {
    const std::partial_ordering order = real ? a.real <=> b.real : a.whole <=> b.whole;
    return Whole((op == kLess ? std::is_lt(order) : std::is_eq(order)) ? 1 : 0, DType::kBool);
  }
  if (!real) return Whole(static_cast<int64_t>(OnWholes(op, a.whole, b.whole)), dtype);
  // A float32 quotient may be just a half where the exact one is not.
  const bool narrow = op == kRound && dtype == DType::kFloat32;
  const double value = OnReals(op, narrow ? static_cast<float>(a.real) : a.real, b.real);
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
  while (data->op == kAt) data = data->arguments.data();
  const Shape& extents = inputs_[data->index].shape();
  Shape moved = index;
  for (const Formula* source = &formula; source->op == kAt; source = source->arguments.data()) {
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
    case kInput: {
      const int64_t offset = OffsetOf(index, strides_[formula.index]);
      if (!IsFloat(formula.dtype))
        return Whole(inputs_[formula.index].Whole(offset), formula.dtype);
      const double value = inputs_[formula.index].Real(offset);
      return {value, 0, std::abs(value)};
    }
    case kResult:
      return {result.real, result.whole, std::abs(result.real)};
    case kLiteral:
      // It may be an open bound of Clip, which says nothing about the size of the data.
      return {formula.literal, Truncate(formula.literal), 0};
    case kSelect:
      return argument(argument(0).whole != 0 ? 1 : 2);
    case kCast:
      return Convert(argument(0), formula.arguments[0].dtype, formula.dtype);
    case kSaturate: {
      const double x = std::nearbyint(static_cast<float>(argument(0).real));
      const double lowest = LowestCode(formula.dtype);
      return Whole(Truncate(x > lowest ? std::min(x, HighestCode(formula.dtype)) : lowest),
                   formula.dtype);
    }
    case kTable:
      return Whole(inputs_[formula.arguments[0].index].Whole(argument(1).whole), formula.dtype);
    case kAt:
      return LookUp(formula, index);
    default:
      return Operate(formula.op, formula.arguments[0].dtype, argument(0), argument(1));
  }
}

}  // namespace hone
