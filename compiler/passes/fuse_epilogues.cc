#include <algorithm>
#include <set>

#include "compiler/passes/passes.h"

namespace hone {
namespace {

// `reader` with `producer` computed inside it, or nothing if the two cannot be one kernel.
std::optional<Node> Merge(const Node& producer, const Node& reader) {
  const Stage* source = producer.stage();
  const Stage& own = *reader.stage();
  if (source == nullptr) return std::nullopt;
  const ValueId between = producer.outputs[0];
  std::vector<int> pinned = own.elementwise() ? own.epilogue.LookupInputs() : own.prologue.Inputs();
  if (own.weights >= 0) pinned.push_back(own.weights);
  const auto is_between = [&](int index) { return reader.inputs[index] == between; };
  if ((!own.elementwise() && !source->elementwise()) || std::ranges::any_of(pinned, is_between))
    return {};
  if (!source->elementwise() && !TakesFormulas(*source)) return {};

  Node merged = reader;
  Stage& stage = *merged.stage();
  if (!source->elementwise()) {
    merged.name = producer.name;
    stage = *source;
    stage.prologue = Transplant(source->prologue, producer, merged);
    if (source->weights >= 0) stage.weights = merged.InputIndex(producer.inputs[source->weights]);
  }
  const Formula inner = Transplant(source->epilogue, producer, merged);
  stage.epilogue = own.epilogue.Substitute(
      [&](const Formula& input) { return is_between(input.index) ? inner : input; });
  if (stage.epilogue.size() > kMaxFormulaSize || !stage.Admits(stage.epilogue)) return std::nullopt;
  DropUnusedInputs(merged);
  return merged;
}

// The merged node takes the reader's place, where all of its inputs are ready.
bool AbsorbOneProducer(Graph& graph, const Uses& uses, std::vector<size_t>& readers, int position) {
  Node& node = graph.nodes[position];
  std::vector<ValueId> inputs = node.inputs;
  // Of two convs that meet in an add, the later one takes it, so nothing moves far.
  std::ranges::sort(inputs, std::greater(), [&](ValueId value) { return uses.producer[value]; });
  for (const ValueId input : inputs) {
    const int source = uses.producer[input];
    if (source == Uses::kOutside || readers[input] != 1 ||
        graph.shape(input) != graph.shape(node.outputs[0])) {
      continue;
    }
    std::optional<Node> merged = Merge(graph.nodes[source], node);
    if (!merged) continue;
    const std::vector<ValueId>& passed = graph.nodes[source].inputs;
    for (const ValueId inherited : std::set(passed.begin(), passed.end())) {
      if (std::ranges::count(node.inputs, inherited) > 0) --readers[inherited];
    }
    node = *std::move(merged);
    return true;
  }
  return false;
}

}  // namespace

void FuseEpilogues(Graph& graph) {
  const Uses uses(graph);
  std::vector<size_t> readers = ReaderCounts(uses);
  for (int position = 0; position < std::ssize(graph.nodes); ++position) {
    const Stage* stage = graph.nodes[position].stage();
    if (stage == nullptr || !stage->elementwise()) continue;
    while (AbsorbOneProducer(graph, uses, readers, position)) {
    }
  }
}

}  // namespace hone
