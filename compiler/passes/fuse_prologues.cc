#include <algorithm>

#include "compiler/passes/passes.h"

namespace hone {
namespace {

bool IsQuick(const Formula& formula) {
  return formula.op <= Formula::Op::kMin && formula.op != Formula::Op::kDiv &&
         formula.dtype == DType::kFloat32 && std::ranges::all_of(formula.arguments, IsQuick);
}

// Each reader repeats a prologue, and overlapping windows repeat it again, so it must be cheap:
// a few quick operations on one large tensor.
bool IsCheap(const Graph& graph, const Node& node) {
  constexpr int kMaxPrologueSize = 16;
  const Formula& formula = node.stage()->epilogue;
  const auto large = [&](ValueId input) {
    return graph.shape(input) == graph.shape(node.outputs[0]);
  };
  return formula.size() <= kMaxPrologueSize && IsQuick(formula) &&
         std::ranges::count_if(node.inputs, large) == 1;
}

// Whether `value` is what the node's anchor reads, and has no other use there.
bool FeedsOnlyTheAnchor(const Node& node, ValueId value) {
  const Stage* stage = node.stage();
  if (stage == nullptr || !TakesFormulas(*stage) || stage->prologue.op != Formula::Op::kInput)
    return false;
  const auto is_value = [&](int index) { return index >= 0 && node.inputs[index] == value; };
  return is_value(stage->prologue.index) && !is_value(stage->weights) &&
         std::ranges::none_of(stage->epilogue.Inputs(), is_value);
}

}  // namespace

void FusePrologues(Graph& graph) {
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    if (node.stage() == nullptr || !node.stage()->elementwise() || !IsCheap(graph, node)) continue;
    const ValueId value = node.outputs[0];
    const auto can_take_it = [&](int reader) {
      return reader != Uses::kOutside && FeedsOnlyTheAnchor(graph.nodes[reader], value);
    };
    if (!std::ranges::all_of(uses.readers[value], can_take_it)) continue;
    for (const int position : uses.readers[value]) {
      Node& reader = graph.nodes[position];
      reader.stage()->prologue = Transplant(node.stage()->epilogue, node, reader);
      DropUnusedInputs(reader);
    }
  }
}

}  // namespace hone
