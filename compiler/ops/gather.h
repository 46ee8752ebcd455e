#pragma once

#include "compiler/ops/graph_builder.h"

namespace hone {

// ONNX's Gather and GatherElements, at positions that are known to be inside the axis.
ValueId Gather(GraphBuilder& g, ValueId data, int axis, ValueId positions);
ValueId GatherElements(GraphBuilder& g, ValueId data, int axis, ValueId positions);

// The row-major position among the axes of `extents` for each tuple along the last axis of
// `indices`, which are a model's, as GatherND and ScatterND take them. That axis is left with 1.
ValueId FlatPositions(GraphBuilder& g, ValueId indices, const Shape& extents);

}  // namespace hone
