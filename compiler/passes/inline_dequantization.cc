#include <algorithm>

#include "compiler/graph/quantization.h"
#include "compiler/passes/passes.h"

namespace hone {
namespace {

// A mean of codes is dequantised once, and not at each tap. Padding that counts must still be zero.
void InlineInMean(const Graph& graph, const Coded& coded, ValueId scale, Node& reader) {
  Stage& stage = *reader.stage();
  const auto in = [&](ValueId value) {
    return Cast(Formula::Input(reader.InputIndex(value), graph.values[value].type.dtype),
                DType::kFloat32);
  };
  const Pool& pool = std::get<Pool>(stage.anchor);
  const bool counts_padding = pool.kind == Pool::Kind::kAverageWithPadding &&
                              (pool.height.TouchesPadding() || pool.width.TouchesPadding());
  stage.prologue = in(coded.value);
  Formula mean = Formula::Result();
  Formula& shifted = counts_padding ? stage.prologue : mean;
  shifted = shifted - in(coded.zero);
  stage.epilogue = stage.epilogue.WithResult(mean * in(scale));
}

void Inline(const Graph& graph, const Node& source, const Coded& coded, Node& reader) {
  Stage& stage = *reader.stage();
  const int index = reader.InputIndex(source.outputs[0]);
  if (stage.weights >= 0 || std::ranges::count(stage.epilogue.LookupInputs(), index) > 0) return;
  const auto* pool = std::get_if<Pool>(&stage.anchor);
  if (pool != nullptr && pool->kind != Pool::Kind::kMax &&
      stage.prologue == Formula::Input(index) && coded.scale && graph.shape(*coded.scale).empty() &&
      graph.shape(coded.zero).empty()) {
    InlineInMean(graph, coded, *coded.scale, reader);
  } else {
    const Formula inner = Transplant(source.stage()->epilogue, source, reader);
    Formula& formula = stage.elementwise() ? stage.epilogue : stage.prologue;
    const Formula longer = formula.Substitute(
        [&](const Formula& input) { return input.index == index ? inner : input; });
    if (longer.size() <= kMaxFormulaSize) formula = longer;
  }
  DropUnusedInputs(reader);
}

}  // namespace

void InlineDequantization(Graph& graph) {
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    const std::optional<Coded> coded = AsDequantization(node);
    if (!coded || graph.shape(coded->value) != graph.shape(node.outputs[0])) continue;
    for (const int reader : uses.readers[node.outputs[0]]) {
      if (reader != Uses::kOutside && graph.nodes[reader].stage() != nullptr)
        Inline(graph, node, *coded, graph.nodes[reader]);
    }
  }
}

}  // namespace hone
