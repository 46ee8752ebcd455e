#include <algorithm>

#include "compiler/passes/passes.h"

namespace hone {
namespace {

bool IsZeros(const Value& value) {
  return value.constant && value.constant->bytes().find_first_not_of('\0') == std::string::npos;
}

// The window along `axis` of the stage's input, if zeros there are the same as its own padding.
Window* PaddableWindow(Stage& stage, int axis, size_t rank) {
  const auto along = [&](auto& op) {
    return axis + 1 == static_cast<int>(rank) ? &op.width : &op.height;
  };
  if (axis <= kChannelAxis) return nullptr;
  if (auto* conv = std::get_if<Conv>(&stage.anchor)) return along(*conv);
  auto* pool = std::get_if<Pool>(&stage.anchor);
  if (pool == nullptr || pool->kind == Pool::Kind::kMax || along(*pool)->ceil_mode) return nullptr;
  const bool unpadded = !pool->height.TouchesPadding() && !pool->width.TouchesPadding();
  return pool->kind == Pool::Kind::kAverageWithPadding || unpadded ? along(*pool) : nullptr;
}

// Takes the zeros that a Concat has put around the node's input into its window.
bool AbsorbPad(const Graph& graph, const Uses& uses, Node& node) {
  Stage& stage = *node.stage();
  const int producer = uses.producer[node.inputs[stage.prologue.index]];
  const Node* pad = producer == Uses::kOutside ? nullptr : &graph.nodes[producer];
  const auto* concat = pad != nullptr ? std::get_if<Concat>(&pad->op) : nullptr;
  if (concat == nullptr) return false;
  const auto is_data = [&](ValueId part) { return !IsZeros(graph.values[part]); };
  Window* window = PaddableWindow(stage, concat->axis, graph.shape(pad->outputs[0]).size());
  if (window == nullptr || std::ranges::count_if(pad->inputs, is_data) != 1) return false;

  const auto data = std::ranges::find_if(pad->inputs, is_data);
  Window wider = *window;
  for (auto part = pad->inputs.begin(); part != pad->inputs.end(); ++part) {
    if (part != data)
      (part < data ? wider.pad_begin : wider.pad_end) += graph.shape(*part)[concat->axis];
  }
  wider.input = graph.shape(*data)[concat->axis];
  if (!wider.Check().ok()) return false;
  *window = wider;
  if (auto* pool = std::get_if<Pool>(&stage.anchor)) pool->kind = Pool::Kind::kAverageWithPadding;
  stage.prologue = Formula::Input(node.InputIndex(*data));
  DropUnusedInputs(node);
  return true;
}

}  // namespace

void FoldPads(Graph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    if (node.stage() == nullptr || !node.stage()->windowed() ||
        node.stage()->prologue.op != Formula::Op::kInput)
      continue;
    while (AbsorbPad(graph, uses, node)) {
    }
  }
}

}  // namespace hone
