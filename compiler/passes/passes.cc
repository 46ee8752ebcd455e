#include "compiler/passes/passes.h"

#include <array>

namespace hone {
namespace {

struct Pass {
  const char* name;
  void (*run)(Graph&);
};

constexpr std::array<Pass, 17> kPasses = {{
    // Before folding, which would give each reader of a transposed weight a copy of its own.
    {"merge-duplicates", MergeDuplicates},
    // Both before folding, which would turn quantised weights into floats.
    {"move-codes", MoveCodes},
    {"use-integer-convs", UseIntegerConvs},
    // Early, because it turns a batch norm's four tensors into one scale and one shift.
    {"fold-constants", FoldConstants},
    // After folding, so that the weights that a region reads are constants.
    {"optimize-regions", OptimizeRegions},
    {"inline-scalars", InlineScalars},
    // Before hoisting and fusion, which would give it to the producer and so store floats.
    {"inline-dequantization", InlineDequantization},
    // Brings elementwise nodes, and pads, next to their convs. It makes views of constants.
    {"hoist-over-views", HoistOverViews},
    {"fold-views", FoldConstants},
    {"fold-pads", FoldPads},
    {"trim-padded-taps", TrimPaddedTaps},
    // Before fusion, which would keep the scale as work to do in every run.
    {"fold-batch-norm", FoldBatchNorm},
    // While a conv still ends with its bias, and a pool has no formulas.
    {"pool-before-convs", PoolBeforeConvs},
    {"fuse-epilogues", FuseEpilogues},
    // After epilogues: those run once, while a prologue runs once for each reader.
    {"fuse-prologues", FusePrologues},
    // While the formulas are still ONNX's own, which makes a table exact.
    {"tabulate-activations", TabulateActivations},
    {"fold-requantization", FoldRequantization},
}};

}  // namespace

void Optimize(Graph& graph, const PassObserver& observe) {
  if (observe) observe("import", graph);
  RemoveDeadCode(graph);
  for (const Pass& pass : kPasses) {
    pass.run(graph);
    RemoveDeadCode(graph);
    if (observe) observe(pass.name, graph);
  }
}

Formula Transplant(const Formula& formula, const Node& from, Node& to) {
  return formula.Renumbered([&](int index) { return to.InputIndex(from.inputs[index]); });
}

bool TakesFormulas(const Stage& stage) {
  return stage.windowed() || std::holds_alternative<Reduce>(stage.anchor);
}

std::vector<size_t> ReaderCounts(const Uses& uses) {
  std::vector<size_t> counts(uses.readers.size());
  std::ranges::transform(uses.readers, counts.begin(), std::ranges::size);
  return counts;
}

void DropUnusedInputs(Node& node) {
  const Node old = node;
  node.inputs.clear();
  for (Stage& stage : std::get<Compute>(node.op).stages) {
    stage.prologue = Transplant(stage.prologue, old, node);
    if (stage.weights >= 0) stage.weights = node.InputIndex(old.inputs[stage.weights]);
    stage.epilogue = Transplant(stage.epilogue, old, node);
  }
}

}  // namespace hone
