#pragma once

#include <array>

#include "compiler/ops/node_importer.h"

namespace hone {

// Refuses a tensor that is not [N,C,L] or [N,C,H,W].
Status CheckSpatial(const Shape& input);

// Reads the strides, dilations and padding that convs and pools share. Returns height, then width.
StatusOr<std::array<Window, 2>> ImportWindows(NodeImporter& node, const Shape& input,
                                              const Shape& kernel, bool ceil_mode);

}  // namespace hone
