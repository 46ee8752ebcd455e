// Operators that read an image at coordinates which the model computes.
#include <algorithm>

#include "compiler/ops/interpolation.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/window.h"

namespace hone {
namespace {

constexpr int64_t kMostSamples = 16;

enum class Filter : uint8_t { kNearest, kLinear, kCubic };
enum class Outside : uint8_t { kZeros, kEdge, kMirroredAtCentre, kMirroredAtBorder };

// Folds `position` back and forth between `low` and `high`.
Formula Mirrored(const Formula& position, double low, double high) {
  const double span = high - low;
  if (span == 0) return position.Like(low);
  const Formula distance = Abs(position - low);
  return high - Abs(distance - Floor(distance / (2 * span)) * (2 * span) - span);
}

// `position` is a float without a fraction.
Tap TapAt(GraphBuilder& g, Formula position, int64_t extent, Outside outside) {
  const auto last = static_cast<double>(extent - 1);
  if (outside == Outside::kMirroredAtCentre) position = Mirrored(position, 0, last);
  if (outside == Outside::kMirroredAtBorder) position = Mirrored(position, -0.5, last + 0.5);
  const Formula clipped = Clip(position, position.Like(0), position.Like(last));
  Tap tap = {g.Map(Cast(clipped, DType::kInt32))};
  if (outside == Outside::kZeros) tap.inside = g.Map(Equal(clipped, position));
  return tap;
}

// The taps that sample `axis` of `image` at `coordinate`, in pixels.
AxisTaps TapsAround(GraphBuilder& g, ValueId image, int axis, const Formula& coordinate,
                    Filter filter, Outside outside) {
  const int64_t extent = g.shape(image)[axis];
  AxisTaps result = {g.rank(image) - 1 - axis, {}};
  const Formula x = g.In(g.Map(coordinate));
  if (filter == Filter::kNearest) {
    result.taps.push_back(TapAt(g, Round(x), extent, outside));
    return result;
  }
  if (!IsFloat(g.dtype(image))) Refuse("{} cannot be interpolated", Name(g.dtype(image)));
  const Formula past = Cast(x - Floor(x), g.dtype(image));
  constexpr double kA = -0.75;
  const std::vector<Formula> weights =
      filter == Filter::kLinear ? std::vector{1 - past, past}
                                : std::vector{FarCubic(past + 1, kA), NearCubic(past, kA),
                                              NearCubic(1 - past, kA), FarCubic(2 - past, kA)};
  double offset = filter == Filter::kLinear ? 0 : -1;
  for (const Formula& weight : weights) {
    result.taps.push_back(TapAt(g, Floor(x) + offset++, extent, outside));
    result.taps.back().weight = g.Map(weight);
  }
  return result;
}

Filter ImportFilter(NodeImporter& node) {
  const std::string mode = node.opset() < 20
                               ? node.Choice("mode", {"bilinear", "nearest", "bicubic"})
                               : node.Choice("mode", {"linear", "nearest", "cubic"});
  if (mode == "nearest") return Filter::kNearest;
  return mode.ends_with("linear") ? Filter::kLinear : Filter::kCubic;
}

Results ImportGridSample(NodeImporter& node, GraphBuilder& g) {
  const ValueId image = node.input(0);
  const ValueId grid = node.input(1);
  const int count = g.rank(image) - 2;
  Shape points = g.shape(grid);
  if (count < 1 || count > 3 || g.rank(grid) != g.rank(image) || points.back() != count ||
      points[0] != g.shape(image)[0]) {
    Refuse("a grid of shape {} cannot sample {}", ToString(points), ToString(g.shape(image)));
  }
  points.pop_back();
  points.insert(points.begin() + kChannelAxis, 1);
  const Filter filter = ImportFilter(node);
  const bool corners = node.Int("align_corners", 0) != 0;
  const std::string padding = node.Choice("padding_mode", {"zeros", "border", "reflection"});
  Outside outside = padding == "zeros" ? Outside::kZeros : Outside::kEdge;
  if (padding == "reflection")
    outside = corners ? Outside::kMirroredAtCentre : Outside::kMirroredAtBorder;
  std::vector<AxisTaps> taps;
  for (int axis = 2; axis < g.rank(image); ++axis) {
    const auto extent = static_cast<double>(g.shape(image)[axis]);
    // A point's coordinates start with that of the last axis.
    const ValueId component = g.Sliced(grid, count + 1, g.rank(image) - 1 - axis, 1);
    const Formula shifted = g.In(g.Reshaped(component, points)) + 1;
    const Formula pixel = corners ? shifted / 2 * (extent - 1) : (shifted * extent - 1) / 2;
    taps.push_back(TapsAround(g, image, axis, pixel, filter, outside));
  }
  return Interpolated(g, g.In(image), taps);
}

Results ImportAffineGrid(NodeImporter& node, GraphBuilder& g) {
  const ValueId theta = node.input(0);
  const Shape image = node.Ints("size", 1);
  const int count = static_cast<int>(image.size()) - 2;
  if (count < 2 || count > 3 || g.shape(theta) != Shape{image[kBatchAxis], count, count + 1}) {
    Refuse("theta of shape {} does not suit an image of {}", ToString(g.shape(theta)),
           ToString(image));
  }
  Require(CheckShape(image));
  const bool corners = node.Int("align_corners", 0) != 0;
  Shape column_shape(image.size(), 1);
  column_shape.front() = image[kBatchAxis];
  column_shape.back() = count;
  const auto column = [&](int index) {
    return g.In(g.Reshaped(g.Sliced(theta, 2, index, 1), column_shape));
  };
  Formula point = column(count);
  for (int axis = 1; axis <= count; ++axis) {
    const int64_t extent = image[axis + 1];
    const Formula pixel = g.In(g.Positions(extent, axis, count + 2, g.dtype(theta)));
    const auto length = static_cast<double>(extent);
    const Formula unit = corners ? pixel / std::max(length - 1, 1.0) : (pixel + 0.5) / length;
    point = point + column(count - axis) * g.In(g.Map(unit * 2 - 1));
  }
  return g.Map(point);
}

struct RoiSampling {
  ValueId boxes;
  float scale;
  bool half_pixel;
  int64_t samples;
};

// The taps of all samples in each of `bins` along one axis.
AxisTaps BinTaps(GraphBuilder& g, ValueId image, int axis, int64_t bins, const RoiSampling& how) {
  const auto edge = [&](int64_t corner) {
    const ValueId column = g.Sliced(how.boxes, 1, 2 * corner + (axis == kHeightAxis ? 1 : 0), 1);
    return g.In(g.Reshaped(column, {g.size(column), 1, 1, 1})) * how.scale -
           (how.half_pixel ? 0.5 : 0);
  };
  const Formula start = edge(0);
  const Formula length = edge(1) - start;
  const Formula bin =
      (how.half_pixel ? length : Max(length.Like(1), length)) / static_cast<double>(bins);
  const Formula bin_start = start + g.In(g.Positions(bins, axis, kImageRank, start.dtype)) * bin;
  const auto extent = static_cast<double>(g.shape(image)[axis]);
  AxisTaps all = {kImageRank - 1 - axis, {}};
  for (int64_t sample = 0; sample < how.samples; ++sample) {
    const Formula x = g.In(g.Map(bin_start + bin * (static_cast<double>(sample) + 0.5) /
                                                 static_cast<double>(how.samples)));
    // A sample up to one pixel outside the image moves onto its edge.
    const ValueId near = g.Map(Equal(x, Clip(x, x.Like(-1), x.Like(extent))));
    const Formula moved = Clip(x, x.Like(0), x.Like(extent - 1));
    for (const Tap& tap : TapsAround(g, image, axis, moved, Filter::kLinear, Outside::kEdge).taps) {
      all.taps.push_back({tap.position, tap.weight, near});
    }
  }
  return all;
}

Results ImportRoiAlign(NodeImporter& node, GraphBuilder& g) {
  const ValueId image = node.input(0);
  const int64_t count = g.size(node.input(2));
  if (g.rank(image) != kImageRank || g.shape(node.input(1)) != Shape{count, 4}) {
    Refuse("{} are not {} boxes in an image {}", ToString(g.shape(node.input(1))), count,
           ToString(g.shape(image)));
  }
  const RoiSampling how = {
      node.input(1), node.Float("spatial_scale", 1),
      node.opset() >= 16 && node.Choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel",
      node.Int("sampling_ratio", 0)};
  if (how.samples < 1 || how.samples > kMostSamples)
    Refuse("sampling_ratio {} is not from 1 to {}", how.samples, kMostSamples);
  const std::vector<AxisTaps> taps = {
      BinTaps(g, image, kHeightAxis, node.Int("output_height", 1), how),
      BinTaps(g, image, kWidthAxis, node.Int("output_width", 1), how)};
  const ValueId batches =
      g.CheckedPositions(g.Reshaped(node.input(2), {count, 1, 1, 1}), g.shape(image)[kBatchAxis]);
  const Formula source = At(g.In(image), kImageRank - 1, g.In(batches));
  // ONNX takes the maximum over the weighted corners, not over the samples.
  if (node.Choice("mode", {"avg", "max"}) == "max")
    return Interpolated(g, source, taps, Formula::Op::kMax);
  return g.Map(g.In(Interpolated(g, source, taps)) /
               static_cast<double>(how.samples * how.samples));
}

// Samples the input under every tap, which leaves a matrix product.
Results ImportDeformConv(NodeImporter& node, GraphBuilder& g) {
  const Shape input = g.shape(node.input(0));
  const Shape filters = g.shape(node.input(1));
  CheckImage(g.type(node.input(0)));
  const int64_t groups = node.Int("group", 1);
  const int64_t offset_groups = node.Int("offset_group", 1);
  const int64_t channels = input[kChannelAxis];
  if (filters.size() != input.size() || groups < 1 || offset_groups < 1 || channels % groups != 0 ||
      channels % offset_groups != 0 || filters[0] % groups != 0 ||
      filters[1] != channels / groups || channels == 0) {
    Refuse("weights {} in {} groups and {} offset groups do not suit an input {}",
           ToString(filters), groups, offset_groups, ToString(input));
  }
  const Shape kernel(filters.begin() + 2, filters.end());
  if (node.Take<Shape>("kernel_shape").value_or(kernel) != kernel)
    Refuse("kernel_shape is not that of the weights");
  const std::vector<Window> windows = ImportPaddedWindows(node, input, kernel);
  const int64_t tap_count = ElementCount(kernel);
  const auto count = static_cast<int>(windows.size());

  // The axes are batch, offset group, channel, tap, and then the spatial ones.
  constexpr int kTapAxis = 3;
  Shape spread = {input[kBatchAxis], offset_groups, channels / offset_groups, 1};
  spread.insert(spread.end(), input.begin() + 2, input.end());
  const ValueId image = g.Reshaped(node.input(0), spread);
  Shape points = {input[kBatchAxis], offset_groups, 1, tap_count};
  Shape output = {input[kBatchAxis], filters[0]};
  for (const Window& window : windows) {
    points.push_back(window.output());
    output.push_back(window.output());
  }
  Require(CheckShape(points));
  Require(CheckShape(output));
  Shape offsets_shape = output;
  offsets_shape[kChannelAxis] = offset_groups * tap_count * count;
  if (g.shape(node.input(2)) != offsets_shape)
    Refuse("the offsets are {}, not {}", ToString(g.shape(node.input(2))), ToString(offsets_shape));
  std::vector<AxisTaps> taps;
  Formula tap = g.In(g.Positions(tap_count, kTapAxis, g.rank(image), DType::kInt32));
  for (int i = count; i-- > 0;) {
    const Window& window = windows[i];
    const int axis = kTapAxis + 1 + i;
    const Formula outer = g.In(g.Map(tap / static_cast<double>(window.kernel)));
    const Formula position = g.In(g.Positions(window.output(), axis, g.rank(image), DType::kInt32));
    const ValueId plain =
        g.Map(Cast(window.Source(position, tap - outer * static_cast<double>(window.kernel)),
                   DType::kFloat32));
    const ValueId offset = g.Reshaped(
        g.Sliced(node.input(2), kChannelAxis, i, offset_groups * tap_count, count), points);
    taps.push_back(
        TapsAround(g, image, axis, g.In(plain) + g.In(offset), Filter::kLinear, Outside::kZeros));
    tap = outer;
  }
  ValueId samples = Interpolated(g, g.In(image), taps);
  if (node.has_input(4)) samples = g.Map(g.In(samples) * g.In(g.Reshaped(node.input(4), points)));
  const int64_t depth = channels / groups * tap_count;
  const ValueId columns = g.Reshaped(samples, {input[kBatchAxis], groups, depth,
                                               ElementCount({output.begin() + 2, output.end()})});
  const ValueId y = g.Reshaped(
      MatMul(g, g.Reshaped(node.input(1), {groups, filters[0] / groups, depth}), columns), output);
  return node.has_input(3) ? g.Map(g.In(y) + g.In(PerChannel(g, node.input(3), output))) : y;
}

}  // namespace

std::vector<OnnxOperator> SamplingOperators() {
  return {{"AffineGrid", 2, 2, ImportAffineGrid, "The shape is fixed"},
          {"DeformConv", 3, 5, ImportDeformConv, kWindowLimits},
          {"GridSample", 2, 2, ImportGridSample,
           "Up to three spatial axes. Only `nearest` for whole numbers and bool"},
          {"RoiAlign", 3, 3, ImportRoiAlign, "`sampling_ratio` from 1 to 16"}};
}

}  // namespace hone
