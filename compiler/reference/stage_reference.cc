#include "compiler/reference/stage_reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/overloaded.h"
#include "compiler/graph/quantization.h"

namespace hone {
namespace {

// Sixteen float32 roundings of the epilogue's largest intermediate value.
constexpr double kFormulaTolerance = 0x1p-20;
// Of one step between codes, which is far more than float32's error on the way to them.
constexpr double kStepTolerance = 0x1p-8;

Shape ChannelsLast(const Shape& values) { return {values[0], values[2], values[3], values[1]}; }

}  // namespace

StageReference::StageReference(Stage stage, const std::vector<Tensor>& inputs, Shape output_shape)
    : stage_(std::move(stage)),
      output_shape_(std::move(output_shape)),
      formulas_(inputs, output_shape_.size()),
      nudged_{Nudged(stage_.epilogue, -kStepTolerance), Nudged(stage_.epilogue, kStepTolerance)} {
  if (!stage_.windowed()) return;

  const size_t rank = output_shape_.size();
  const Shape image = InputImage(stage_.anchor);
  const bool widens = stage_.integer() && stage_.prologue.op == Formula::Op::kCast;
  const Formula& source = widens ? stage_.prologue.arguments[0] : stage_.prologue;
  if (source.op == Formula::Op::kInput &&
      ElementCount(inputs[source.index].shape()) == ElementCount(image)) {
    image_ = inputs[source.index]
                 .Gathered(ChannelsLast(image), ChannelsLast(DenseStrides(image)))
                 .ToDoubles();
  } else {
    const Shape nhwc = DenseStrides(ChannelsLast(image));
    const Shape strides = FromImage({nhwc[0], nhwc[3], nhwc[1], nhwc[2]}, rank);
    image_.resize(ElementCount(image));
    ForEachIndex(FromImage(image, rank), [&](const Shape& index) {
      image_[OffsetOf(index, strides)] = formulas_.Evaluate(stage_.prologue, index).real;
    });
  }
  if (const auto* conv = std::get_if<Conv>(&stage_.anchor)) {
    const Shape shape = conv->weight_shape();
    weights_ = inputs[stage_.weights]
                   .Gathered(ChannelsLast(shape), ChannelsLast(DenseStrides(shape)))
                   .ToDoubles();
  }
}

Scalar StageReference::Convolve(const Conv& conv, const Shape& at) const {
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
  if (!stage_.integer()) return {value, 0, magnitude};
  const auto sum = static_cast<int32_t>(Truncate(value));
  return {static_cast<double>(sum), sum};
}

Scalar StageReference::PoolWindow(const Pool& pool, const Shape& at) const {
  const Window& h = pool.height;
  const Window& w = pool.width;
  Scalar sum;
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
        sum.real += value;
        sum.magnitude += std::abs(value);
        ++count;
      } else if (pool.kind == Pool::Kind::kAverageWithPadding && y < h.input + h.pad_end &&
                 x < w.input + w.pad_end) {
        ++count;
      }
    }
  }
  if (pool.kind == Pool::Kind::kMax) return {largest, 0, count > 0 ? sum.magnitude / count : 0};
  return {sum.real / count, 0, sum.magnitude / count};
}

Scalar StageReference::ReduceAxes(const Reduce& reduce, const Shape& at) const {
  using enum Formula::Op;
  constexpr std::array kOperations = {kAdd, kMul, kMax, kMin};
  const Formula::Op op = kOperations.at(static_cast<size_t>(reduce.kind) - 1);
  Shape extents = reduce.input;
  for (size_t axis = 0; axis < extents.size(); ++axis) extents[axis] /= reduce.output[axis];
  std::optional<Scalar> sofar;
  double magnitude = 0;
  Shape index = at;
  ForEachIndex(extents, [&](const Shape& step) {
    std::ranges::transform(at, step, index.begin(), std::plus());
    const Scalar term = formulas_.Evaluate(stage_.prologue, index);
    magnitude += term.magnitude;
    sofar = !sofar || std::isnan(term.real) ? term : Operate(op, stage_.accumulator, term, *sofar);
  });
  HONE_CHECK(sofar.has_value());
  return {sofar->real, sofar->whole, magnitude};
}

Scalar StageReference::Combine(const Shape& index) const {
  return std::visit(
      Overloaded{[](const Map&) { return Scalar{}; }, [](const Routine&) { return Scalar{}; },
                 [&](const Conv& op) { return Convolve(op, AsImage(index, 0)); },
                 [&](const Pool& op) { return PoolWindow(op, AsImage(index, 0)); },
                 [&](const Reduce& op) { return ReduceAxes(op, index); }},
      stage_.anchor);
}

StageReference::Element StageReference::At(const Shape& index, double sum_tolerance) const {
  const Scalar sum = Combine(index);
  const Scalar exact = formulas_.Evaluate(stage_.epilogue, index, sum);
  double spread = 0;
  for (const double sign : {-1.0, 1.0}) {
    const Scalar moved = {sum.real + sign * sum_tolerance * sum.magnitude, sum.whole};
    const Scalar other = formulas_.Evaluate(nudged_[sign > 0 ? 1 : 0], index, moved);
    spread = std::max(spread, std::abs(other.real - exact.real));
  }
  return {exact.real, spread + kFormulaTolerance * exact.magnitude};
}

Tensor StageReference::All() const {
  return ToTensor({stage_.epilogue.dtype, output_shape_}, [&](const Shape& index) {
    return formulas_.Evaluate(stage_.epilogue, index, Combine(index));
  });
}

}  // namespace hone
