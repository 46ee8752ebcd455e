#include "compiler/passes/passes.h"

namespace hone {

void OptimizeRegions(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.regions.empty()) continue;
    const auto* loop = std::get_if<Loop>(&node.op);
    const int first_captured = loop != nullptr ? loop->carried : 1;
    const auto fixed = [&](ValueId input) { return graph.values[input].constant.has_value(); };
    for (std::shared_ptr<const Graph>& shared : node.regions) {
      Graph region = *shared;
      region.inputs.resize(first_captured);
      for (size_t index = first_captured; index < node.inputs.size(); ++index) {
        region.values[shared->inputs[index]].constant = graph.values[node.inputs[index]].constant;
        if (!fixed(node.inputs[index])) region.inputs.push_back(shared->inputs[index]);
      }
      shared.reset();
      Optimize(region);
      shared = std::make_shared<Graph>(std::move(region));
    }
    node.inputs.erase(
        std::remove_if(node.inputs.begin() + first_captured, node.inputs.end(), fixed),
        node.inputs.end());
  }
}

}  // namespace hone
