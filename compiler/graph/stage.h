// What a kernel computes: anchor operators, each between an elementwise prologue and epilogue.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "compiler/graph/formula.h"
#include "compiler/graph/routine.h"
#include "compiler/graph/tensor.h"

namespace hone {

// Axes of an image tensor, in ONNX's order.
enum ImageAxis : uint8_t { kBatchAxis, kChannelAxis, kHeightAxis, kWidthAxis, kImageRank };

// A sliding window along one spatial axis.
struct Window {
  int64_t input = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
  // Keeps a last window that hangs over the padded input, if it starts before the end padding.
  bool ceil_mode = false;

  // The input positions from a window's first tap to its last.
  int64_t span() const { return (kernel - 1) * dilation + 1; }
  int64_t output() const;
  // The input position under a tap. It is outside the input where the tap is on padding.
  template <typename Index>
  Index Source(const Index& position, const Index& tap) const {
    return position * stride + tap * dilation - pad_begin;
  }
  bool Contains(int64_t source) const { return source >= 0 && source < input; }
  bool pointwise() const { return kernel == 1 && stride == 1 && pad_begin == 0 && pad_end == 0; }
  bool TouchesPadding() const {
    return pad_begin > 0 || !Contains(Source(output() - 1, kernel - 1));
  }
  // Until this passes, the arithmetic above may overflow or divide by zero.
  Status CheckParameters() const;
  Status Check() const;

  bool operator==(const Window&) const = default;
};

// Only the epilogue does anything.
struct Map {
  bool operator==(const Map&) const = default;
};

// Also a dense layer, whose tensors have no spatial axes, and a 1-D conv, whose axis is `width`.
struct Conv {
  int64_t batch = 1;
  int64_t channels = 1;
  int64_t filters = 1;
  int64_t groups = 1;
  Window height = {};
  Window width = {};

  int64_t group_channels() const { return channels / groups; }
  int64_t group_filters() const { return filters / groups; }
  bool depthwise() const { return groups > 1 && groups == channels && groups == filters; }
  bool pointwise() const { return height.pointwise() && width.pointwise(); }
  // An image of so few channels is read at full speed in any layout.
  bool few_channels() const { return groups == 1 && channels <= 4; }
  Shape weight_shape() const { return {filters, group_channels(), height.kernel, width.kernel}; }

  bool operator==(const Conv&) const = default;
};

struct Pool {
  // The numbers are stored in logs.
  enum class Kind : uint8_t { kMax = 1, kAverage = 2, kAverageWithPadding = 3 };

  Kind kind = Kind::kMax;
  int64_t batch = 1;
  int64_t channels = 1;
  Window height = {};
  Window width = {};

  bool operator==(const Pool&) const = default;
};

// Combines the prologue's values along each axis where `output` has 1. A NaN makes the result NaN.
struct Reduce {
  // The numbers are on the wire.
  enum class Kind : uint8_t { kSum = 1, kProduct = 2, kMax = 3, kMin = 4 };

  Kind kind = Kind::kSum;
  Shape input;
  Shape output;

  bool operator==(const Reduce&) const = default;
};

// A Routine is an anchor only in a workload, where it uses neither formula.
using Anchor = std::variant<Map, Conv, Pool, Reduce, Routine>;

// The shapes of what an anchor reads and writes. A Conv's and a Pool's have four axes.
Shape InputImage(const Anchor& anchor);
Shape OutputImage(const Anchor& anchor);

// Refuses geometry that makes no sense or is beyond the limits on shapes.
Status CheckAnchor(const Anchor& anchor);

// The geometry as text. For a conv this is its --conv2d SPEC.
std::string ToString(const Anchor& anchor);

// Gives a shape, or strides, of 2 to 4 axes all four image axes. `missing` fills the new ones.
Shape AsImage(const Shape& values, int64_t missing = 1);
// The inverse.
Shape FromImage(const Shape& image, size_t rank);

struct Stage {
  Anchor anchor = Map{};
  // What the anchor reads. Padding applies after it.
  Formula prologue = Formula::Literal(0);
  // The input that holds a conv's weights.
  int weights = -1;
  Formula epilogue = Formula::Result();
  DType accumulator = DType::kFloat32;

  static Stage Elementwise(Formula formula) { return {.epilogue = std::move(formula)}; }
  bool elementwise() const { return std::holds_alternative<Map>(anchor); }
  // Such a stage works on images.
  bool windowed() const {
    return std::holds_alternative<Conv>(anchor) || std::holds_alternative<Pool>(anchor);
  }

  // See quantization.h.
  bool integer() const {
    return std::holds_alternative<Conv>(anchor) && accumulator == DType::kInt32;
  }
  // Whether its templates could compute `formula`. That of a float conv must be smooth, or a
  // schedule's rounding could change the answer.
  bool Admits(const Formula& formula) const;

  bool operator==(const Stage&) const = default;
};

std::string ToString(const Stage& stage);

}  // namespace hone
