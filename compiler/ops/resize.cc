// Resize and Upsample, as lookups through tables that are one axis long.
#include <algorithm>
#include <cmath>

#include "compiler/ops/interpolation.h"
#include "compiler/ops/operators.h"

namespace hone {
namespace {

constexpr int64_t kMostTaps = 4096;
constexpr int64_t kLargestTable = int64_t{1} << 22;

// The defaults are the meaning of Upsample, and of Resize in opset 10.
struct Method {
  std::string mode;
  std::string coordinates = "asymmetric";
  // Empty rounds down when enlarging, and up when shrinking.
  std::string rounding = {};
  float cubic_a = 0;
  bool exclude_outside = false;
  bool antialias = false;
  float outside_value = 0;

  bool crops() const { return coordinates == "tf_crop_and_resize"; }
};

struct ResizedAxis {
  int axis;
  int64_t input;
  int64_t output = 0;
  float scale = 1;
  float crop_start = 0;
  float crop_end = 1;

  bool unchanged() const {
    return input == output && scale == 1 && crop_start == 0 && crop_end == 1;
  }
};

// In float32 and in ONNX Runtime's order, because the last bit decides which pixel is nearest.
float SourceOf(const Method& method, const ResizedAxis& axis, int64_t position) {
  const auto x = static_cast<float>(position);
  const auto last_input = static_cast<float>(axis.input - 1);
  const auto last_output = static_cast<float>(axis.output - 1);
  const std::string& name = method.coordinates;
  if (name == "asymmetric") return x / axis.scale;
  if (name == "tf_half_pixel_for_nn") return (x + 0.5F) / axis.scale;
  if (method.crops()) {
    if (axis.output == 1) return 0.5F * (axis.crop_start + axis.crop_end) * last_input;
    return axis.crop_start * last_input +
           x * (axis.crop_end - axis.crop_start) * last_input / last_output;
  }
  if (name == "half_pixel_symmetric") {
    const auto input = static_cast<float>(axis.input);
    const float offset = input / 2 * (1 - static_cast<float>(axis.output) / (axis.scale * input));
    return static_cast<float>(offset + (x + 0.5) / axis.scale - 0.5);
  }
  if (name != "half_pixel" && axis.output == 1) return 0;
  if (name == "align_corners") return x * last_input / last_output;
  return (x + 0.5F) / axis.scale - 0.5F;
}

bool IsInside(const ResizedAxis& axis, double source) {
  return source >= 0 && source <= static_cast<double>(axis.input - 1);
}

// Where each output position reads. One that a crop leaves outside is overwritten later.
std::vector<double> Sources(const Method& method, const ResizedAxis& axis) {
  std::vector<double> sources(axis.output);
  for (int64_t position = 0; position < axis.output; ++position) {
    const double source = SourceOf(method, axis, position);
    sources[position] = method.crops() && !IsInside(axis, source) ? 0 : source;
  }
  return sources;
}

ValueId Table(GraphBuilder& g, ValueId x, const ResizedAxis& axis, DType dtype,
              const std::vector<double>& values) {
  Shape shape(g.rank(x), 1);
  shape[axis.axis] = axis.output;
  return g.Constant(Tensor::FromDoubles({dtype, shape}, values));
}

double Nearest(const Method& method, const ResizedAxis& axis, double source) {
  // As in ONNX Runtime, a half that float32 just missed is still a tie.
  constexpr double kSlack = 1e-6;
  if (method.rounding == "round_prefer_floor") return std::ceil(source - 0.5 - kSlack);
  if (method.rounding == "round_prefer_ceil") return std::floor(source + 0.5 + kSlack);
  const bool up = method.rounding.empty() ? axis.scale < 1 : method.rounding == "ceil";
  return up ? std::ceil(source) : std::floor(source);
}

AxisTaps NearestTap(GraphBuilder& g, ValueId x, const Method& method, const ResizedAxis& axis) {
  std::vector<double> positions = Sources(method, axis);
  for (double& position : positions) position = Nearest(method, axis, position);
  return {g.rank(x) - 1 - axis.axis, {{Table(g, x, axis, DType::kInt32, positions)}}};
}

double Weight(const Method& method, double distance) {
  if (method.mode != "cubic") return std::max(1 - distance, 0.0);
  if (distance <= 1) return NearCubic(distance, method.cubic_a);
  return distance < 2 ? FarCubic(distance, method.cubic_a) : 0;
}

// A lookup moves a position outside the axis to its end, which repeats the edge.
AxisTaps FilterTaps(GraphBuilder& g, ValueId x, const Method& method, const ResizedAxis& axis) {
  const double narrowing = method.antialias ? std::min(axis.scale, 1.0F) : 1;
  const double reach = std::ceil((method.mode == "cubic" ? 2 : 1) / narrowing);
  if (2 * reach > static_cast<double>(std::min(kMostTaps, kLargestTable / axis.output))) {
    Refuse("{} outputs of {} taps each are over the limit", axis.output, 2 * reach);
  }
  const std::vector<double> sources = Sources(method, axis);
  const auto count = static_cast<size_t>(2 * reach);
  std::vector positions(count, sources);
  std::vector weights(count, sources);
  for (size_t at = 0; at < sources.size(); ++at) {
    double total = 0;
    for (size_t tap = 0; tap < count; ++tap) {
      const double position = std::floor(sources[at]) - reach + 1 + static_cast<double>(tap);
      const bool excluded = method.exclude_outside && !IsInside(axis, position);
      positions[tap][at] = position;
      weights[tap][at] =
          excluded ? 0 : Weight(method, std::abs(position - sources[at]) * narrowing);
      total += weights[tap][at];
    }
    for (std::vector<double>& tap : weights) tap[at] /= total;
  }
  AxisTaps result = {g.rank(x) - 1 - axis.axis, {}};
  for (size_t tap = 0; tap < count; ++tap) {
    if (std::ranges::count(weights[tap], 0.0) == axis.output) continue;
    result.taps.push_back({Table(g, x, axis, DType::kInt32, positions[tap]),
                           Table(g, x, axis, g.dtype(x), weights[tap])});
  }
  return result;
}

ValueId Filtered(GraphBuilder& g, ValueId x, const Method& method, std::vector<ResizedAxis> axes) {
  // The pass that shrinks most goes first. Among equals, the last pass reads whole rows.
  std::ranges::sort(axes, {},
                    [](const ResizedAxis& axis) { return std::pair(axis.scale, -axis.axis); });
  std::vector<AxisTaps> taps;
  taps.reserve(axes.size());
  for (const ResizedAxis& axis : axes) taps.push_back(FilterTaps(g, x, method, axis));
  // Two passes save two lookups an output, which pays only if what lies between them is small.
  if (axes.size() == 2 && taps[0].taps.size() * taps[1].taps.size() <= 4 && axes[1].scale <= 2) {
    return Interpolated(g, g.In(x), taps);
  }
  for (const AxisTaps& pass : taps) x = Interpolated(g, g.In(x), {&pass, 1});
  return x;
}

ValueId FilteredWholes(GraphBuilder& g, ValueId x, const Method& method,
                       const std::vector<ResizedAxis>& axes) {
  const DType dtype = g.dtype(x);
  if (dtype != DType::kUint8 && dtype != DType::kInt8 && dtype != DType::kInt32) {
    Refuse("mode '{}' is not supported for {}", method.mode, Name(dtype));
  }
  const DType real = dtype == DType::kInt32 ? DType::kFloat64 : DType::kFloat32;
  const Formula y = g.In(Filtered(g, g.Map(Cast(g.In(x), real)), method, axes));
  const double range = std::ldexp(1, 8 * SizeOf(dtype));
  const double lowest = dtype == DType::kUint8 ? 0 : -range / 2;
  return g.Map(Cast(Clip(Round(y), y.Like(lowest), y.Like(lowest + range - 1)), dtype));
}

ValueId FilledOutsideCrop(GraphBuilder& g, ValueId y, const Method& method,
                          const ResizedAxis& axis) {
  std::vector<double> inside(axis.output);
  for (int64_t at = 0; at < axis.output; ++at)
    inside[at] = IsInside(axis, SourceOf(method, axis, at));
  if (std::ranges::count(inside, 0.0) == 0) return y;
  const Formula keep = g.In(Table(g, y, axis, DType::kBool, inside));
  return g.Map(Select(keep, g.In(y), g.In(y).Like(method.outside_value)));
}

ValueId Resized(GraphBuilder& g, ValueId x, const Method& method, std::vector<ResizedAxis> axes) {
  Shape shape = g.shape(x);
  for (const ResizedAxis& axis : axes) shape[axis.axis] = axis.output;
  Require(CheckShape(shape));
  if (ElementCount(shape) == 0) return g.Fill(shape, 0, g.dtype(x));
  if (g.size(x) == 0) Refuse("an empty tensor cannot grow to {}", ToString(shape));
  // As ONNX Runtime does, whatever the scales.
  if (shape == g.shape(x) && !method.crops()) return x;
  std::erase_if(axes, [](const ResizedAxis& axis) { return axis.unchanged(); });
  for (const ResizedAxis& axis : axes) {
    if (axis.output > kLargestTable)
      Refuse("an axis of {} is over the limit of {}", axis.output, kLargestTable);
  }
  ValueId y = x;
  if (method.mode == "nearest") {
    std::vector<AxisTaps> taps;
    taps.reserve(axes.size());
    for (const ResizedAxis& axis : axes) taps.push_back(NearestTap(g, x, method, axis));
    y = Interpolated(g, g.In(x), taps);
  } else {
    y = IsFloat(g.dtype(x)) ? Filtered(g, x, method, axes) : FilteredWholes(g, x, method, axes);
  }
  if (!method.crops()) return y;
  for (const ResizedAxis& axis : axes) y = FilledOutsideCrop(g, y, method, axis);
  return y;
}

// All axes, if `listed` is empty.
std::vector<ResizedAxis> AxesOf(const Shape& shape, const Shape& listed = {}) {
  std::vector<ResizedAxis> axes;
  for (const int64_t axis :
       listed.empty() ? Iota(shape.size()) : NormalizeAxes(listed, shape.size())) {
    axes.push_back({static_cast<int>(axis), shape[axis]});
  }
  return axes;
}

// A fixed input with `wanted` values.
std::vector<double> Values(NodeImporter& node, GraphBuilder& g, const char* name, size_t index,
                           size_t wanted) {
  const auto given = static_cast<size_t>(g.size(node.input(index)));
  if (given != wanted) Refuse("'{}' has {} values, not {}", name, given, wanted);
  return node.Fixed(name, index).ToDoubles();
}

int64_t Extent(float extent) {
  if (extent >= 0 && extent <= kMaxElements) return static_cast<int64_t>(extent);
  Refuse("an axis of {} is out of range", extent);
}

void SetScales(std::vector<ResizedAxis>& axes, const std::vector<double>& scales) {
  if (scales.size() != axes.size())
    Refuse("'scales' has {} values, not {}", scales.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& axis = axes[i];
    axis.scale = static_cast<float>(scales[i]);
    if (!(axis.scale > 0)) Refuse("a scale of {} is not above zero", axis.scale);
    axis.output =
        axis.scale == 1 ? axis.input : Extent(axis.scale * static_cast<float>(axis.input));
  }
}

void SetSizes(std::vector<ResizedAxis>& axes, const std::vector<double>& sizes,
              const std::string& policy) {
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& axis = axes[i];
    axis.output = Truncate(sizes[i]);
    if (axis.output != axis.input)
      axis.scale = static_cast<float>(axis.output) / static_cast<float>(axis.input);
  }
  if (policy == "stretch") return;
  const auto [least, most] = std::ranges::minmax(axes, {}, &ResizedAxis::scale);
  for (ResizedAxis& axis : axes) {
    axis.scale = policy == "not_larger" ? least.scale : most.scale;
    axis.output = Extent(std::round(axis.scale * static_cast<float>(axis.input)));
  }
}

Results ImportUpsample(NodeImporter& node, GraphBuilder& g) {
  // Files of opset 7 may still use the older name.
  const Method method = {node.Choice("mode", {"nearest", "linear", "bilinear"})};
  std::vector<ResizedAxis> axes = AxesOf(g.shape(node.input(0)));
  if (node.opset() < 9) {
    const auto scales = node.Need<std::vector<float>>("scales");
    SetScales(axes, {scales.begin(), scales.end()});
  } else {
    SetScales(axes, Values(node, g, "scales", 1, axes.size()));
  }
  return Resized(g, node.input(0), method, axes);
}

Method ImportMethod(NodeImporter& node) {
  Method method = {
      node.Choice("mode", {"nearest", "linear", "cubic"}),
      node.Choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
      node.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      node.Float("cubic_coeff_a", -0.75F),
      node.Int("exclude_outside", 0) != 0,
      node.Int("antialias", 0) != 0,
      node.Float("extrapolation_value", 0)};
  if (method.antialias && method.mode == "nearest") Refuse("antialias needs mode linear or cubic");
  return method;
}

Results ImportResize(NodeImporter& node, GraphBuilder& g) {
  if (node.opset() < 11) return ImportUpsample(node, g);
  const Method method = ImportMethod(node);
  const std::string policy =
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  std::vector<ResizedAxis> axes =
      AxesOf(g.shape(node.input(0)), node.Take<Shape>("axes").value_or(Shape{}));
  const auto given = [&](size_t index) {
    return node.has_input(index) && g.size(node.input(index)) > 0;
  };
  if (given(2) == given(3)) Refuse("exactly one of 'scales' and 'sizes' must be given");
  if (given(2)) {
    SetScales(axes, Values(node, g, "scales", 2, axes.size()));
  } else {
    SetSizes(axes, Values(node, g, "sizes", 3, axes.size()), policy);
  }
  if (method.crops() && given(1)) {
    const std::vector<double> roi = Values(node, g, "roi", 1, 2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i].crop_start = static_cast<float>(roi[i]);
      axes[i].crop_end = static_cast<float>(roi[axes.size() + i]);
    }
  }
  return Resized(g, node.input(0), method, axes);
}

}  // namespace

std::vector<OnnxOperator> ResizeOperators() {
  return {
      {"Resize", 1, 4, ImportResize,
       "Scales, sizes and roi are fixed. Only `nearest` for int64 and bool"},
      {"Upsample", 1, 2, ImportUpsample, "Scales are fixed. Only `nearest` for int64 and bool"}};
}

}  // namespace hone
