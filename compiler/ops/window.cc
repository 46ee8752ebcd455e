#include "compiler/ops/window.h"

#include <algorithm>

#include "base/numbers.h"

namespace hone {

void CheckImage(const TensorType& input) {
  if (input.dtype != DType::kFloat32 || input.shape.size() < 3 || input.shape.size() > 5 ||
      input.bytes() == 0) {
    Refuse("an input of {} is not supported; it must be float32, with one to three spatial axes",
           ToString(input));
  }
}

std::vector<Window> ImportWindows(NodeImporter& node, const Shape& input, const Shape& kernel) {
  const size_t axes = input.size() - 2;
  const Shape strides = node.Take<Shape>("strides").value_or(Shape(axes, 1));
  const Shape dilations = node.Take<Shape>("dilations").value_or(Shape(axes, 1));
  const Shape pads = node.Take<Shape>("pads").value_or(Shape(2 * axes, 0));
  if (kernel.size() != axes || strides.size() != axes || dilations.size() != axes ||
      pads.size() != 2 * axes) {
    Refuse("kernel {}, strides {}, dilations {} and pads {} do not fit an input of {}",
           ToString(kernel), ToString(strides), ToString(dilations), ToString(pads),
           ToString(input));
  }
  std::vector<Window> windows;
  for (size_t axis = 0; axis < axes; ++axis) {
    windows.push_back({input[2 + axis], kernel[axis], strides[axis], dilations[axis], pads[axis],
                       pads[axes + axis]});
    Require(windows.back().CheckParameters());
  }
  return windows;
}

std::string ImportAutoPad(NodeImporter& node, const std::vector<Window>& windows) {
  std::string mode = node.Choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
  const auto padded = [](const Window& window) {
    return window.pad_begin != 0 || window.pad_end != 0;
  };
  if (mode == "VALID" && std::ranges::any_of(windows, padded)) Refuse("pads and auto_pad disagree");
  return mode;
}

void SplitPadding(const std::string& auto_pad, int64_t total, Window& window) {
  const int64_t half = total / 2;
  const Window given = window;
  window.pad_begin = auto_pad == "SAME_UPPER" ? half : total - half;
  window.pad_end = total - window.pad_begin;
  // Some converters write both.
  if (auto_pad.starts_with("SAME") && given.pad_begin + given.pad_end != 0 && given != window)
    Refuse("pads and auto_pad disagree");
}

std::vector<Window> ImportPaddedWindows(NodeImporter& node, const Shape& input, const Shape& kernel,
                                        bool ceil_mode) {
  std::vector<Window> windows = ImportWindows(node, input, kernel);
  const std::string auto_pad = ImportAutoPad(node, windows);
  for (Window& window : windows) {
    window.ceil_mode = ceil_mode;
    if (auto_pad.starts_with("SAME")) {
      const int64_t reach =
          (CeilDiv(window.input, window.stride) - 1) * window.stride + window.span();
      SplitPadding(auto_pad, std::max<int64_t>(0, reach - window.input), window);
    }
    Require(window.Check());
  }
  return windows;
}

ValueId EmitConv(GraphBuilder& g, const Conv& conv, ValueId input, ValueId weights,
                 std::optional<ValueId> bias) {
  Require(CheckAnchor(conv));
  const Shape shape = FromImage(OutputImage(conv), g.rank(input));
  std::vector<ValueId> inputs = {input, weights};
  if (bias) inputs.push_back(PerChannel(g, *bias, shape));
  if (g.is_centered(input) && g.is_centered(weights) && !bias) {
    constexpr DType kSum = DType::kInt32;
    return g.Emit(Compute{{Stage{conv, Formula::Input(0, kSum), 1, Formula::Result(kSum), kSum}}},
                  inputs, {kSum, shape});
  }
  for (const ValueId value : inputs) {
    if (g.dtype(value) != DType::kFloat32)
      Refuse("an input of type {} is not supported", Name(g.dtype(value)));
  }
  const Formula epilogue = bias ? Formula::Result() + Formula::Input(2) : Formula::Result();
  return g.Emit(Compute{{Stage{conv, Formula::Input(0), 1, epilogue}}}, inputs,
                {DType::kFloat32, shape});
}

ValueId DepthIntoBatch(GraphBuilder& g, ValueId volume) {
  const Shape s = g.shape(volume);
  return g.Reshaped(g.Transposed(volume, {0, 2, 1, 3, 4}), {s[0] * s[2], s[1], s[3], s[4]});
}

ValueId DepthFromBatch(GraphBuilder& g, ValueId images, int64_t batch) {
  const Shape s = g.shape(images);
  return g.Transposed(g.Reshaped(images, {batch, s[0] / batch, s[1], s[2], s[3]}), {0, 2, 1, 3, 4});
}

}  // namespace hone
