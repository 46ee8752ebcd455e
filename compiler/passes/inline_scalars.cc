#include <cmath>

#include "compiler/graph/quantization.h"
#include "compiler/passes/passes.h"

namespace hone {

void InlineScalars(Graph& graph) {
  for (Node& node : graph.nodes) {
    Stage* stage = node.stage();
    if (stage == nullptr || !stage->elementwise() || stage->epilogue.Uses(Formula::Op::kAt))
      continue;
    // No task may depend on the value of a scale.
    if (AsQuantization(node) || AsDequantization(node)) continue;
    stage->epilogue = stage->epilogue.Substitute([&](const Formula& input) {
      // The bias of a single filter has more axes. It is a weight, which no task may depend on.
      const std::optional<Tensor>& constant = graph.values[node.inputs[input.index]].constant;
      if (!constant || (!constant->shape().empty() && constant->shape() != Shape{1})) return input;
      const bool exact = input.dtype != DType::kInt64 || std::abs(constant->Real(0)) < 0x1p53;
      return exact ? input.Like(constant->Real(0)) : input;
    });
    DropUnusedInputs(node);
  }
}

}  // namespace hone
