#include "compiler/ops/window.h"

#include <algorithm>

#include "base/numbers.h"

namespace hone {
namespace {

Status ApplyAutoPad(const std::string& mode, Window& window) {
  if (mode == "NOTSET" || mode.empty()) return OkStatus();
  if (window.pad_begin != 0 || window.pad_end != 0) {
    return BadInput("pads and auto_pad cannot both be given");
  }
  if (mode == "VALID") return OkStatus();
  if (mode != "SAME_UPPER" && mode != "SAME_LOWER") {
    return BadInput("auto_pad '{}' is not known", mode);
  }
  HONE_RETURN_IF_ERROR(window.CheckParameters());
  const int64_t output = CeilDiv(window.input, window.stride);
  const int64_t total =
      std::max<int64_t>(0, (output - 1) * window.stride + window.span() - window.input);
  window.pad_begin = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
  window.pad_end = total - window.pad_begin;
  return OkStatus();
}

}  // namespace

Status CheckSpatial(const Shape& input) {
  if (input.size() == 3 || input.size() == 4) return OkStatus();
  return BadInput("an input of shape {} is not supported; it must have one or two spatial axes",
                  ToString(input));
}

StatusOr<std::array<Window, 2>> ImportWindows(NodeImporter& node, const Shape& input,
                                              const Shape& kernel, bool ceil_mode) {
  HONE_RETURN_IF_ERROR(CheckSpatial(input));
  const size_t axes = input.size() - 2;
  const Shape strides = node.Take<Shape>("strides").value_or(Shape(axes, 1));
  const Shape dilations = node.Take<Shape>("dilations").value_or(Shape(axes, 1));
  const Shape pads = node.Take<Shape>("pads").value_or(Shape(2 * axes, 0));
  const std::string auto_pad = node.Take<std::string>("auto_pad").value_or("NOTSET");
  if (kernel.size() != axes || strides.size() != axes || dilations.size() != axes ||
      pads.size() != 2 * axes) {
    return BadInput("kernel {}, strides {}, dilations {} and pads {} do not fit an input of {}",
                    ToString(kernel), ToString(strides), ToString(dilations), ToString(pads),
                    ToString(input));
  }
  std::array<Window, 2> windows;
  for (size_t axis = 0; axis < axes; ++axis) {
    Window& window = windows[2 - axes + axis];
    window = {input[2 + axis], kernel[axis],      strides[axis], dilations[axis],
              pads[axis],      pads[axes + axis], ceil_mode};
    HONE_RETURN_IF_ERROR(ApplyAutoPad(auto_pad, window));
  }
  return windows;
}

}  // namespace hone
