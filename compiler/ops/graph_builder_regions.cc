// A body is built in the graph around it, so that it sees that graph's values and constants. Its
// nodes are then cut out and numbered anew.
#include <algorithm>
#include <set>

#include "compiler/ops/graph_builder.h"

namespace hone {
namespace {

void AddCaptured(const Graph& graph, const Body& body, std::set<ValueId>& captured) {
  std::set<ValueId> own(body.parameters.begin(), body.parameters.end());
  const auto read = [&](ValueId value) {
    if (!own.contains(value) && !graph.values[value].constant) captured.insert(value);
  };
  for (const Node& node : body.nodes) {
    std::ranges::for_each(node.inputs, read);
    own.insert(node.outputs.begin(), node.outputs.end());
  }
  std::ranges::for_each(body.results, read);
}

Graph RegionOf(const Graph& graph, Body body, const std::set<ValueId>& captured) {
  Graph region;
  std::map<ValueId, ValueId> ids;
  const auto renumbered = [&](ValueId value) {
    const auto [entry, added] = ids.try_emplace(value);
    if (added) entry->second = region.AddValue(graph.values[value]);
    return entry->second;
  };
  body.parameters.insert(body.parameters.end(), captured.begin(), captured.end());
  std::ranges::transform(body.parameters, std::back_inserter(region.inputs), renumbered);
  for (Node& node : body.nodes) {
    std::ranges::transform(node.inputs, node.inputs.begin(), renumbered);
    std::ranges::transform(node.outputs, node.outputs.begin(), renumbered);
  }
  region.nodes = std::move(body.nodes);
  for (const ValueId result : body.results)
    region.outputs.push_back({graph.values[result].name, renumbered(result)});
  return region;
}

}  // namespace

ValueId GraphBuilder::Parameter(const TensorType& type, std::optional<Interval> interval) {
  Require(CheckShape(type.shape));
  const ValueId value = graph_.AddValue({name_, type});
  if (interval) intervals_[value] = {*interval};
  return value;
}

Status GraphBuilder::Record(Body& body, const std::function<void()>& build) {
  const std::string name = name_;
  const auto mark = std::ssize(graph_.nodes);
  Status status = Attempt(build);
  for (auto node = graph_.nodes.begin() + mark; node != graph_.nodes.end(); ++node) {
    for (const ValueId output : node->outputs) pending_.erase(output);
    if (node->outputs.empty() || !graph_.values[node->outputs[0]].constant)
      body.nodes.push_back(std::move(*node));
  }
  graph_.nodes.resize(mark);
  name_ = name;
  return status;
}

std::vector<ValueId> GraphBuilder::EmitRegions(Op op, std::vector<ValueId> inputs,
                                               std::vector<Body> bodies,
                                               const std::vector<TensorType>& types) {
  std::set<ValueId> captured;
  for (const Body& body : bodies) AddCaptured(graph_, body, captured);
  Node node = {name_, std::move(op), std::move(inputs), {}};
  node.inputs.insert(node.inputs.end(), captured.begin(), captured.end());
  for (const TensorType& output : types) node.outputs.push_back(Parameter(output));
  for (Body& body : bodies)
    node.regions.push_back(std::make_shared<Graph>(RegionOf(graph_, std::move(body), captured)));
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

ValueId GraphBuilder::Sequence(std::vector<ValueId> items) {
  const ValueId value = Parameter({});
  sequences_[value] = std::move(items);
  return value;
}

const std::vector<ValueId>* GraphBuilder::items(ValueId value) const {
  const auto found = sequences_.find(value);
  return found == sequences_.end() ? nullptr : &found->second;
}

}  // namespace hone
