#include "compiler/passes/passes.h"
#include "compiler/reference/interpreter.h"

namespace hone {

void FoldConstants(Graph& graph) {
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    if (!FoldNode(graph, node)) kept.push_back(std::move(node));
  }
  graph.nodes = std::move(kept);
}

}  // namespace hone
