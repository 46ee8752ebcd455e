#pragma once

#include "compiler/ops/graph_builder.h"

namespace hone {

ValueId Softmax(GraphBuilder& g, ValueId x, const Shape& axes);

}  // namespace hone
