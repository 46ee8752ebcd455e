#include "compiler/reference/stage_reference.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/overloaded.h"

namespace hone {
namespace {

// Sixteen float32 roundings of the epilogue's largest intermediate value.
constexpr double kFormulaTolerance = 0x1p-20;

Shape ChannelsLast(const Shape& values) { return {values[0], values[2], values[3], values[1]}; }

}  // namespace

StageReference::StageReference(Stage stage, const std::vector<Tensor>& inputs, Shape output_shape)
    : stage_(std::move(stage)), output_shape_(std::move(output_shape)), inputs_(inputs.size()) {
  const size_t rank = output_shape_.size();
  for (const Formula* formula : {&stage_.prologue, &stage_.epilogue}) {
    for (const int index : formula->Inputs()) {
      const Tensor& input = inputs[index];
      inputs_[index] = {input.ToDoubles(), DenseStrides(WithRank(input.shape(), rank))};
    }
  }
  if (stage_.elementwise()) return;

  const Shape image = InputImage(stage_.anchor);
  const Shape nhwc = DenseStrides(ChannelsLast(image));
  const Shape strides = FromImage({nhwc[0], nhwc[3], nhwc[1], nhwc[2]}, rank);
  image_.resize(ElementCount(image));
  ForEachIndex(FromImage(image, rank), [&](const Shape& index) {
    image_[OffsetOf(index, strides)] = Evaluate(stage_.prologue, index, 0).value;
  });
  if (const auto* conv = std::get_if<Conv>(&stage_.anchor)) {
    const Shape shape = conv->weight_shape();
    weights_ = inputs[stage_.weights]
                   .Gathered(ChannelsLast(shape), ChannelsLast(DenseStrides(shape)))
                   .ToDoubles();
  }
}

StageReference::Sum StageReference::Evaluate(const Formula& formula, const Shape& index,
                                             double result) const {
  using Op = Formula::Op;
  const auto argument = [&](size_t position) {
    return position < formula.arguments.size()
               ? Evaluate(formula.arguments[position], index, result)
               : Sum{};
  };
  const Sum first = argument(0);
  const Sum second = argument(1);
  const double a = first.value;
  const double b = second.value;
  const double value = [&]() -> double {
    switch (formula.op) {
      case Op::kInput:
        return inputs_[formula.index].values[OffsetOf(index, inputs_[formula.index].strides)];
      case Op::kResult:
        return result;
      case Op::kLiteral:
        return formula.literal;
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
    }
    return 0;
  }();
  // A literal may be an open bound of Clip, which says nothing about the size of the data.
  const double magnitude = formula.op == Op::kLiteral ? 0 : std::abs(value);
  return {value, std::max({magnitude, first.magnitude, second.magnitude})};
}

StageReference::Sum StageReference::Convolve(const Conv& conv, const Shape& at) const {
  const Window& h = conv.height;
  const Window& w = conv.width;
  const int64_t depth = conv.group_channels();
  const int64_t filter = at[kChannelAxis];
  const int64_t first_channel = filter / conv.group_filters() * depth;
  double value = 0;
  double magnitude = 0;
  for (int64_t i = 0; i < h.kernel; ++i) {
    for (int64_t j = 0; j < w.kernel; ++j) {
      const int64_t y = h.Source(at[kHeightAxis], i);
      const int64_t x = w.Source(at[kWidthAxis], j);
      if (!h.Contains(y) || !w.Contains(x)) continue;
      const double* pixel =
          &image_[((at[kBatchAxis] * h.input + y) * w.input + x) * conv.channels + first_channel];
      const double* taps = &weights_[((filter * h.kernel + i) * w.kernel + j) * depth];
      for (int64_t c = 0; c < depth; ++c) {
        value += pixel[c] * taps[c];
        magnitude += std::abs(pixel[c] * taps[c]);
      }
    }
  }
  return {value, magnitude};
}

StageReference::Sum StageReference::PoolWindow(const Pool& pool, const Shape& at) const {
  const Window& h = pool.height;
  const Window& w = pool.width;
  Sum sum;
  double largest = -std::numeric_limits<double>::infinity();
  double count = 0;
  for (int64_t i = 0; i < h.kernel; ++i) {
    for (int64_t j = 0; j < w.kernel; ++j) {
      const int64_t y = h.Source(at[kHeightAxis], i);
      const int64_t x = w.Source(at[kWidthAxis], j);
      if (h.Contains(y) && w.Contains(x)) {
        const double value = image_[((at[kBatchAxis] * h.input + y) * w.input + x) * pool.channels +
                                    at[kChannelAxis]];
        if (value > largest) largest = value;
        sum.value += value;
        sum.magnitude += std::abs(value);
        ++count;
      } else if (pool.kind == Pool::Kind::kAverageWithPadding && y < h.input + h.pad_end &&
                 x < w.input + w.pad_end) {
        ++count;
      }
    }
  }
  if (pool.kind == Pool::Kind::kMax) return {largest, count > 0 ? sum.magnitude / count : 0};
  return {sum.value / count, sum.magnitude / count};
}

StageReference::Sum StageReference::Reduce(const Shape& index) const {
  return std::visit(Overloaded{[](const Map&) { return Sum{}; },
                               [&](const Conv& op) { return Convolve(op, AsImage(index, 0)); },
                               [&](const Pool& op) { return PoolWindow(op, AsImage(index, 0)); }},
                    stage_.anchor);
}

StageReference::Element StageReference::At(const Shape& index) const {
  const Sum sum = Reduce(index);
  const Sum exact = Evaluate(stage_.epilogue, index, sum.value);
  double spread = 0;
  for (const double sign : {-1.0, 1.0}) {
    const double moved = sum.value + sign * kSumTolerance * sum.magnitude;
    spread =
        std::max(spread, std::abs(Evaluate(stage_.epilogue, index, moved).value - exact.value));
  }
  return {exact.value, spread + kFormulaTolerance * exact.magnitude};
}

std::vector<double> StageReference::All() const {
  std::vector<double> values;
  values.reserve(ElementCount(output_shape_));
  ForEachIndex(output_shape_, [&](const Shape& index) {
    values.push_back(Evaluate(stage_.epilogue, index, Reduce(index).value).value);
  });
  return values;
}

}  // namespace hone
