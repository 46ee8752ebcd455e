#include <algorithm>

#include "compiler/graph/quantization.h"
#include "compiler/passes/linear_form.h"
#include "compiler/passes/passes.h"

namespace hone {
namespace {

// Whether what it rounds comes from sums or from other codes. A model's own floats are quantised
// just as ONNX says, whatever the zero point.
bool Requantizes(const Graph& graph, const Node& node, const Formula& saturation) {
  const Formula& sum = saturation.arguments[0];
  const Formula& rounded =
      sum.arguments.empty() || sum.arguments[0].op != Formula::Op::kRound ? sum : sum.arguments[0];
  return rounded.Uses(Formula::Op::kResult) ||
         std::ranges::any_of(rounded.Inputs(), [&](int index) {
           const Value& value = graph.values[node.inputs[index]];
           return IsCode(value.type.dtype) && !value.constant;
         });
}

}  // namespace

void FoldRequantization(Graph& graph) {
  for (Node& node : graph.nodes) {
    Stage* stage = node.stage();
    if (stage == nullptr) continue;
    Formula& codes = stage->epilogue;
    if (codes.op != Formula::Op::kTable &&
        (codes.op != Formula::Op::kSaturate || !Requantizes(graph, node, codes)))
      continue;
    Linearizer linearizer(graph, node);
    if (Formula folded = linearizer.Folded(codes); folded.size() <= kMaxFormulaSize)
      codes = std::move(folded);
    if (std::holds_alternative<Pool>(stage->anchor))
      stage->prologue = linearizer.Write(linearizer.Read(stage->prologue));
    DropUnusedInputs(node);
  }
}

}  // namespace hone
