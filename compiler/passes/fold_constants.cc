#include <set>

#include "compiler/passes/passes.h"
#include "compiler/reference/interpreter.h"

namespace hone {

void FoldConstants(Graph& graph) {
  // A small file can describe huge constants. Past this much work, they are computed in each run.
  constexpr int64_t kFreeWork = int64_t{1} << 22;
  constexpr int64_t kWorkPerByte = 4;
  int64_t budget = kFreeWork;
  for (const Value& value : graph.values)
    budget += value.constant ? kWorkPerByte * value.type.bytes() : 0;

  std::vector<size_t> unfolded_readers = ReaderCounts(Uses(graph));
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    const int64_t work = std::holds_alternative<Reshape>(node.op) ? 0 : FoldingWork(graph, node);
    if (work > budget || !FoldNode(graph, node)) {
      kept.push_back(std::move(node));
      continue;
    }
    budget -= work;
    // Freed at once, so that the model is never in memory twice.
    for (const ValueId input : std::set(node.inputs.begin(), node.inputs.end())) {
      if (--unfolded_readers[input] == 0) graph.values[input].constant.reset();
    }
  }
  graph.nodes = std::move(kept);
}

}  // namespace hone
