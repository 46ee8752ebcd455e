#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <string_view>

#include "compiler/onnx/normalize.h"
#include "compiler/onnx/subgraphs.h"

namespace hone {
namespace {

// Stands for the node that gives an input or a weight.
constexpr int kGiven = -1;

struct Use {
  std::string_view tensor;
  // Null if it is a graph's output.
  const onnx::NodeProto* reader;
};

struct Edge {
  std::string_view tensor;
  int writer;
};

struct Visit {
  int node;
  size_t edges_taken = 0;
};

// `path` ends with the visit whose last edge leads back to `first`.
Status CycleError(const NodeProtos& nodes, const std::vector<std::vector<Edge>>& edges,
                  const std::vector<Visit>& path, int first) {
  constexpr size_t kMostShown = 8;
  std::vector<std::string_view> tensors;
  for (auto visit = std::ranges::find(path, first, &Visit::node); visit != path.end(); ++visit) {
    tensors.push_back(edges[visit->node][visit->edges_taken - 1].tensor);
  }
  const size_t hidden = tensors.size() - std::min(tensors.size(), kMostShown);
  tensors.resize(tensors.size() - hidden);
  return BadInput("the graph has a cycle: {} depends on its own output, through '{}'{}",
                  Describe(nodes[first]), fmt::join(tensors, "', '"),
                  hidden > 0 ? fmt::format(" and {} more", hidden) : "");
}

// Depth first, on a stack of its own, since a chain may be as long as the graph.
Status Reorder(NodeProtos& nodes, const std::vector<std::vector<Edge>>& edges) {
  enum class State : uint8_t { kNew, kOnPath, kPlaced };
  std::vector<State> states(nodes.size(), State::kNew);
  std::vector<onnx::NodeProto*> order;
  std::vector<Visit> path;
  for (int start = 0; start < nodes.size(); ++start) {
    if (states[start] == State::kNew) path.push_back({start});
    while (!path.empty()) {
      Visit& visit = path.back();
      states[visit.node] = State::kOnPath;
      if (visit.edges_taken == edges[visit.node].size()) {
        states[visit.node] = State::kPlaced;
        order.push_back(&nodes[visit.node]);
        path.pop_back();
        continue;
      }
      const int writer = edges[visit.node][visit.edges_taken++].writer;
      if (states[writer] == State::kOnPath) return CycleError(nodes, edges, path, writer);
      if (states[writer] == State::kNew) path.push_back({writer});
    }
  }
  std::copy(order.begin(), order.end(), nodes.pointer_begin());
  return OkStatus();
}

// Returns what `graph` reads from the graphs around it.
StatusOr<std::vector<Use>> Sort(onnx::GraphProto& graph, int depth) {
  if (depth > kMaxGraphDepth) {
    return BadInput("its subgraphs are nested deeper than the limit of {}", kMaxGraphDepth);
  }
  NodeProtos& nodes = *graph.mutable_node();
  absl::flat_hash_map<std::string_view, int> writers;
  for (const std::string* name : GivenNames(graph)) writers.emplace(*name, kGiven);
  for (int index = 0; index < nodes.size(); ++index) {
    for (const std::string& name : nodes[index].output()) {
      if (!name.empty() && !writers.emplace(name, index).second) {
        return BadInput("{}: tensor '{}' is defined twice", Describe(nodes[index]), name);
      }
    }
  }

  std::vector<Use> captured;
  std::vector<std::vector<Edge>> edges(nodes.size());
  for (int index = 0; index < nodes.size(); ++index) {
    const auto read = [&](const Use& use) {
      const auto found = writers.find(use.tensor);
      if (found == writers.end()) {
        captured.push_back(use);
      } else if (found->second != kGiven) {
        edges[index].push_back({use.tensor, found->second});
      }
    };
    for (const std::string& name : nodes[index].input()) {
      if (!name.empty()) read({name, &nodes[index]});
    }
    for (onnx::GraphProto* subgraph : SubgraphsOf(nodes[index])) {
      HONE_ASSIGN_OR_RETURN(const std::vector<Use> uses, Sort(*subgraph, depth + 1));
      std::ranges::for_each(uses, read);
    }
  }
  for (const onnx::ValueInfoProto& output : graph.output()) {
    if (!writers.contains(output.name())) captured.push_back({output.name(), nullptr});
  }
  HONE_RETURN_IF_ERROR(Reorder(nodes, edges));
  return captured;
}

}  // namespace

Status SortNodes(onnx::GraphProto& root) {
  HONE_ASSIGN_OR_RETURN(const std::vector<Use> missing, Sort(root, 0));
  if (missing.empty()) return OkStatus();
  return BadInput("{}: tensor '{}' is missing: it is not an input, a weight or a node's output",
                  missing[0].reader != nullptr ? Describe(*missing[0].reader) : "a graph's output",
                  missing[0].tensor);
}

}  // namespace hone
