#pragma once

#include "compiler/ops/graph_builder.h"

namespace hone {

// Pools over all of the axes after the channels, which are left with 1.
ValueId GlobalPool(GraphBuilder& g, ValueId value, Pool::Kind kind);

}  // namespace hone
