// Conv and ConvTranspose, with up to three spatial axes, as 2-D convs.
#include "base/numbers.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/window.h"

namespace hone {
namespace {

struct Convolution {
  ValueId input;
  ValueId weights;
  std::optional<ValueId> bias;
  int64_t groups;
  std::vector<Window> windows = {};
};

// Along the last two axes, or the only one.
ValueId Planar(GraphBuilder& g, const Convolution& c) {
  const Shape input = g.shape(c.input);
  const Window height = c.windows.size() > 1 ? c.windows.rbegin()[1] : Window{};
  return EmitConv(g,
                  {input[0], input[1], g.shape(c.weights)[0], c.groups, height, c.windows.back()},
                  c.input, c.weights, c.bias);
}

// Each output plane is an image of a batch. The planes under its taps are stacked as channels or,
// where that would break up groups, convolved one by one and added.
ValueId Volumetric(GraphBuilder& g, const Convolution& c) {
  constexpr int kDepthAxis = 2;
  constexpr int64_t kMostTaps = 1024;
  const Window& depth = c.windows[0];
  if (depth.kernel > kMostTaps) Refuse("a 3-D kernel is limited to a depth of {}", kMostTaps);
  const ValueId padded = g.Padded(c.input, kDepthAxis, depth.pad_begin, depth.pad_end);
  std::vector<ValueId> planes;
  std::vector<ValueId> taps;
  for (int64_t tap = 0; tap < depth.kernel; ++tap) {
    planes.push_back(
        g.Sliced(padded, kDepthAxis, tap * depth.dilation, depth.output(), depth.stride));
    taps.push_back(g.Sliced(c.weights, kDepthAxis, tap, 1));
  }
  if (c.groups == 1) {
    planes = {g.Joined(planes, kChannelAxis)};
    taps = {g.Joined(taps, kChannelAxis)};
  }
  ValueId sum = 0;
  for (size_t tap = 0; tap < taps.size(); ++tap) {
    const ValueId term = Planar(g, {DepthIntoBatch(g, planes[tap]), DepthIntoBatch(g, taps[tap]),
                                    tap == 0 ? c.bias : std::nullopt, c.groups, c.windows});
    sum = tap == 0 ? term : g.Map(g.In(term) + g.In(sum));
  }
  return DepthFromBatch(g, sum, g.shape(c.input)[kBatchAxis]);
}

ValueId Convolve(GraphBuilder& g, const Convolution& c) {
  for (const Window& window : c.windows) Require(window.Check());
  return c.windows.size() == 3 ? Volumetric(g, c) : Planar(g, c);
}

// All but the windows, and the kernel's shape.
std::pair<Convolution, Shape> ImportOperands(NodeImporter& node, GraphBuilder& g, bool transposed) {
  const Convolution c = {node.input(0), node.input(1),
                         node.has_input(2) ? std::optional(node.input(2)) : std::nullopt,
                         node.Int("group", 1)};
  CheckImage({g.is_centered(c.input) ? DType::kFloat32 : g.dtype(c.input), g.shape(c.input)});
  const Shape input = g.shape(c.input);
  const Shape weights = g.shape(c.weights);
  if (weights.size() != input.size() || ElementCount(weights) == 0) {
    Refuse("weights {} do not fit an input of {}", ToString(weights), ToString(input));
  }
  if (c.groups < 1 || weights[0] % c.groups != 0) {
    Refuse("weights {} do not form {} groups", ToString(weights), c.groups);
  }
  if (const int64_t taken = transposed ? weights[0] : weights[1] * c.groups; taken != input[1]) {
    Refuse("the input {} has {} channels, but the weights {} take {}", ToString(input), input[1],
           ToString(weights), taken);
  }
  const Shape kernel(weights.begin() + 2, weights.end());
  if (node.Take<Shape>("kernel_shape").value_or(kernel) != kernel) {
    Refuse("kernel_shape disagrees with weights of shape {}", ToString(weights));
  }
  return {c, kernel};
}

Results ImportConv(NodeImporter& node, GraphBuilder& g) {
  auto [c, kernel] = ImportOperands(node, g, false);
  c.windows = ImportPaddedWindows(node, g.shape(c.input), kernel);
  return Convolve(g, c);
}

// A transposed conv's windows, whose pads are what is cropped from its full output, or if
// negative added.
std::vector<Window> ImportCrops(NodeImporter& node, const Shape& input, const Shape& kernel) {
  std::vector<Window> windows = ImportWindows(node, input, kernel);
  const std::string auto_pad = ImportAutoPad(node, windows);
  const Shape extra = node.Take<Shape>("output_padding").value_or(Shape(windows.size()));
  Shape wanted = node.Take<Shape>("output_shape").value_or(Shape{});
  if (wanted.size() == input.size()) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (extra.size() != windows.size() || (!wanted.empty() && wanted.size() != windows.size())) {
    Refuse("output_padding or output_shape does not fit an input of {}", ToString(input));
  }
  Require(CheckShape(extra));
  Require(CheckShape(wanted));
  for (size_t axis = 0; axis < windows.size(); ++axis) {
    Window& window = windows[axis];
    const int64_t full = (window.input - 1) * window.stride + window.span() + extra[axis];
    if (!wanted.empty() || auto_pad.starts_with("SAME")) {
      const int64_t total = full - (wanted.empty() ? window.input * window.stride : wanted[axis]);
      SplitPadding(auto_pad, std::max<int64_t>(total, 0), window);
      if (!wanted.empty()) window.pad_end += std::min<int64_t>(total, 0);
    }
    if (window.pad_begin + window.pad_end >= full) Refuse("its pads leave no output");
    window.pad_end -= extra[axis];
  }
  return windows;
}

// `value` with its axes from `axis` on as `extents`.
ValueId WithTail(GraphBuilder& g, ValueId value, int axis, const Shape& extents) {
  Shape shape = g.shape(value);
  shape.resize(axis);
  shape.insert(shape.end(), extents.begin(), extents.end());
  return g.Reshaped(value, shape);
}

// Spreads one axis of a kernel by its dilation, with zeros up to `length` taps.
ValueId Spread(GraphBuilder& g, ValueId weights, int axis, const Window& window, int64_t length) {
  Shape shape = g.shape(weights);
  shape.insert(shape.begin() + axis + 1, 1);
  const ValueId spaced = g.Padded(g.Reshaped(weights, shape), axis + 1, 0, window.dilation - 1);
  shape.erase(shape.begin() + axis + 1);
  shape[axis] *= window.dilation;
  return g.Padded(g.Reshaped(spaced, shape), axis, 0, length - shape[axis]);
}

// Outputs that are a stride apart use the same taps. So each such phase is a plain conv of stride
// 1; all phases are one conv, with that many times the filters; and a view interleaves them.
Results ImportConvTranspose(NodeImporter& node, GraphBuilder& g) {
  auto [c, kernel] = ImportOperands(node, g, true);
  const Shape input = g.shape(c.input);
  const std::vector<Window> crops = ImportCrops(node, input, kernel);
  const int64_t channels = input[1] / c.groups;
  const int64_t filters = g.shape(c.weights)[1];
  Shape strides;
  Shape taps_and_phases;
  Shape first_rows;
  for (int axis = 2; const Window& crop : crops) {
    const bool strided = crop.stride > 1;
    const int64_t taps = strided ? CeilDiv(crop.span(), crop.stride) : crop.kernel;
    if (strided) c.weights = Spread(g, c.weights, axis, crop, taps * crop.stride);
    Window window = {crop.input, taps, 1, strided ? 1 : crop.dilation};
    // Rows of phases that the crop takes whole are not computed.
    const int64_t reach = window.span() - 1;
    const int64_t last = (crop.input - 1) * crop.stride + crop.span() - crop.pad_end - 1;
    first_rows.push_back(std::min(crop.pad_begin / crop.stride, reach));
    window.pad_begin = reach - first_rows.back();
    window.pad_end = std::max<int64_t>(0, last / crop.stride + 1 - crop.input);
    c.windows.push_back(window);
    strides.push_back(crop.stride);
    taps_and_phases.insert(taps_and_phases.end(), {taps, crop.stride});
    ++axis;
  }

  // From [C, F, taps, phases, ...] to [G, phases..., F, C/G, taps...], with the taps reversed.
  const int axes = static_cast<int>(crops.size());
  ValueId weights = WithTail(g, c.weights, 2, taps_and_phases);
  Shape order = {0, 1};

  Shape taps;
  for (int axis = 0; axis < axes; ++axis) {
    taps.push_back(c.windows[axis].kernel);
    weights = g.Sliced(weights, 2 + 2 * axis, taps.back() - 1, taps.back(), -1);
    order.insert(order.begin() + 1 + axis, 3 + 2 * axis);
    order.push_back(2 + 2 * axis);
  }
  weights = g.Transposed(weights, order);
  const int64_t phases = ElementCount(strides);
  weights = g.Reshaped(weights, {c.groups, channels, phases * filters, ElementCount(taps)});
  weights = g.Reshaped(g.Transposed(weights, {0, 2, 1, 3}),
                       {c.groups * phases * filters, channels, ElementCount(taps)});
  c.weights = WithTail(g, weights, 2, taps);
  if (c.bias) {
    const ValueId each = g.Reshaped(*c.bias, {c.groups, 1, filters});
    c.bias =
        g.Reshaped(g.Map(g.In(each), {c.groups, phases, filters}), {c.groups * phases * filters});
  }

  // From [N, G, phases..., F, rows...] to [N, G*F, rows*phases...]. N and G share an axis on the
  // way.
  const ValueId phased = Convolve(g, c);
  Shape shape = strides;
  shape.insert(shape.begin(), input[0] * c.groups);
  shape.push_back(filters);
  order = {0, axes + 1};
  Shape merged = {input[0], c.groups * filters};
  for (int axis = 0; axis < axes; ++axis) {
    shape.push_back(c.windows[axis].output());
    order.insert(order.end(), {axes + 2 + axis, 1 + axis});
    merged.push_back(shape.back() * strides[axis]);
  }
  ValueId result = g.Reshaped(g.Transposed(g.Reshaped(phased, shape), order), merged);
  for (int axis = 0; axis < axes; ++axis) {
    const Window& crop = crops[axis];
    result = g.Sliced(result, 2 + axis, crop.pad_begin - first_rows[axis] * crop.stride,
                      (crop.input - 1) * crop.stride + crop.span() - crop.pad_begin - crop.pad_end);
  }
  return result;
}

}  // namespace

std::vector<OnnxOperator> ConvOperators() {
  return {{"Conv", 2, 3, ImportConv, kWindowLimits},
          {"ConvTranspose", 2, 3, ImportConvTranspose, kWindowLimits}};
}

}  // namespace hone
