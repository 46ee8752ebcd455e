#pragma once

#include "compiler/ops/graph_builder.h"

namespace hone {

// The axes from `first` to the last of `rank`.
Shape AxesFrom(int first, int rank);

// The row-major position among `axes`, in int32, of the first or last maximum or minimum. A NaN
// counts as one. The axes must be neighbours, and are left with an extent of 1.
ValueId ExtremePosition(GraphBuilder& g, Reduce::Kind kind, ValueId x, const Shape& axes,
                        bool last);

// Those positions, in a tensor that broadcasts to `x`.
ValueId PositionsAmong(GraphBuilder& g, ValueId x, const Shape& axes);

}  // namespace hone
