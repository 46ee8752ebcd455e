// Gated units: an activation of the first input, times the second.
#include "compiler/ops/operators.h"

namespace hone {
namespace {

// The unit has the attributes of its `activation`.
OnnxOperator Gated(const char* name, const char* activation) {
  const auto import = [=](NodeImporter& node, GraphBuilder& g) -> Results {
    const Shape gate = g.shape(node.input(0));
    const Shape value = g.shape(node.input(1));
    if (gate != value) Refuse("the shapes {} and {} differ", ToString(gate), ToString(value));
    return g.Map(g.In(FindOperator(activation)->import(node, g)[0]) * node.In(1));
  };
  return {name, 2, 2, import};
}

}  // namespace

std::vector<OnnxOperator> GatedOperators() {
  return {Gated("GeGLU", "Gelu"), Gated("SwiGLU", "Swish")};
}

}  // namespace hone
