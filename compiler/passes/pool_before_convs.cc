#include <algorithm>

#include "compiler/passes/passes.h"

namespace hone {
namespace {

// Whether it treats every pixel alike, and is linear but for a bias.
bool CommutesWithMeans(const Graph& graph, const Node& node) {
  const Stage* stage = node.stage();
  const Conv* conv = stage == nullptr ? nullptr : std::get_if<Conv>(&stage->anchor);
  if (conv == nullptr || !conv->pointwise() || stage->prologue.op != Formula::Op::kInput)
    return false;
  const std::vector<int> biases = stage->epilogue.Inputs();
  if (biases.empty()) return stage->epilogue == Formula::Result();
  const Shape shape =
      AsImage(WithRank(graph.shape(node.inputs[biases[0]]), graph.shape(node.outputs[0]).size()));
  return stage->epilogue == Formula::Result() + Formula::Input(biases[0]) &&
         shape[kHeightAxis] * shape[kWidthAxis] == 1;
}

// A mean that counted padding would shrink the bias.
bool IsPlainMean(const Stage& stage) {
  const Pool* pool = std::get_if<Pool>(&stage.anchor);
  if (pool == nullptr || pool->kind == Pool::Kind::kMax || stage.prologue != Formula::Input(0) ||
      stage.epilogue != Formula::Result())
    return false;
  const bool padded = pool->height.TouchesPadding() || pool->width.TouchesPadding();
  const bool may_be_empty = pool->height.dilation * pool->width.dilation > 1;
  return !padded || (pool->kind == Pool::Kind::kAverage && !may_be_empty);
}

// The conv has fewer pixels, but the pool may have more channels.
bool SavesWork(const Conv& conv, const Pool& pool) {
  constexpr double kMulAddsPerTap = 6;
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const double before = real(pool.height.input * pool.width.input);
  const double after = real(pool.height.output() * pool.width.output());
  return (before - after) * real(conv.group_channels() * conv.filters) >
         kMulAddsPerTap * after * real(pool.height.kernel * pool.width.kernel) *
             real(std::max<int64_t>(0, conv.channels - conv.filters));
}

}  // namespace

void PoolBeforeConvs(Graph& graph) {
  const Uses uses(graph);
  for (Node& second : graph.nodes) {
    if (second.stage() == nullptr || !IsPlainMean(*second.stage())) continue;
    const ValueId between = second.inputs[0];
    if (uses.producer[between] == Uses::kOutside || uses.readers[between].size() != 1) continue;
    Node& first = graph.nodes[uses.producer[between]];
    if (!CommutesWithMeans(graph, first) ||
        !SavesWork(std::get<Conv>(first.stage()->anchor), std::get<Pool>(second.stage()->anchor)))
      continue;

    std::swap(first, second);
    std::swap(first.outputs, second.outputs);
    Pool& pool = std::get<Pool>(first.stage()->anchor);
    Conv& conv = std::get<Conv>(second.stage()->anchor);
    pool.channels = conv.channels;
    conv.height.input = pool.height.output();
    conv.width.input = pool.width.output();
    Shape& shape = graph.values[between].type.shape;
    shape = FromImage(OutputImage(pool), shape.size());
    first.inputs = {second.inputs[second.stage()->prologue.index]};
    second.stage()->prologue = Formula::Input(second.InputIndex(between));
    DropUnusedInputs(second);
  }
}

}  // namespace hone
