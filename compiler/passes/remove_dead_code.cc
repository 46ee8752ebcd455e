#include <algorithm>

#include "compiler/passes/passes.h"

namespace hone {

void RemoveDeadCode(Graph& graph) {
  std::vector<bool> live(graph.values.size());
  const auto needed = [&](const Node& node) {
    return std::holds_alternative<Assert>(node.op) ||
           std::ranges::any_of(node.outputs, [&](ValueId value) { return live[value]; });
  };
  for (const Output& output : graph.outputs) {
    live[output.value] = true;
    if (output.length) live[output.length->count] = true;
  }
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    if (!needed(graph.nodes[index])) continue;
    for (const ValueId input : graph.nodes[index].inputs) live[input] = true;
  }
  std::erase_if(graph.nodes, [&](const Node& node) { return !needed(node); });
  for (size_t value = 0; value < live.size(); ++value) {
    if (!live[value]) graph.values[value].constant.reset();
  }
}

}  // namespace hone
