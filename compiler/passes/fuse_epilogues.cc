#include <algorithm>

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
  if (stage.epilogue.size() > kMaxFormulaSize || !MayHold(stage, stage.epilogue))
    return std::nullopt;
  DropUnusedInputs(merged);
  return merged;
}

// The merged node takes the reader's place, where all of its inputs are ready.
bool AbsorbOneProducer(Graph& graph, Uses& uses, int position) {
  Node& node = graph.nodes[position];
  std::vector<ValueId> inputs = node.inputs;
  // Of two convs that meet in an add, the later one takes it, so nothing moves far.
  std::ranges::sort(inputs, std::greater(), [&](ValueId value) { return uses.producer[value]; });
  for (const ValueId input : inputs) {
    const int source = uses.producer[input];
    if (source == Uses::kOutside || uses.readers[input].size() != 1 ||
        graph.shape(input) != graph.shape(node.outputs[0])) {
      continue;
    }
    std::optional<Node> merged = Merge(graph.nodes[source], node);
    if (!merged) continue;
    for (const ValueId inherited : graph.nodes[source].inputs) {
      std::vector<int>& readers = uses.readers[inherited];
      std::erase_if(readers, [&](int reader) { return reader == source || reader == position; });
      readers.push_back(position);
    }
    node = *std::move(merged);
    return true;
  }
  return false;
}

}  // namespace

void FuseEpilogues(Graph& graph) {
  Uses uses(graph);
  for (int position = 0; position < std::ssize(graph.nodes); ++position) {
    const Stage* stage = graph.nodes[position].stage();
    if (stage == nullptr || !stage->elementwise()) continue;
    while (AbsorbOneProducer(graph, uses, position)) {
    }
  }
}

}  // namespace hone
