#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace hone {

void MergeDuplicates(Graph& graph) {
  Rewriter rewriter(graph);
  rewriter.Run([&](const Node& node) { return rewriter.Keep(node); });
}

}  // namespace hone
