#pragma once

#include "compiler/ops/graph_builder.h"

namespace hone {

// NumPy's matmul, as a conv.
ValueId MatMul(GraphBuilder& g, ValueId a, ValueId b);

// `value` with its last two axes swapped.
ValueId MatrixTransposed(GraphBuilder& g, ValueId value);

}  // namespace hone
