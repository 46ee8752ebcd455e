#include "compiler/passes/passes.h"

#include <array>

namespace hone {
namespace {

struct Pass {
  const char* name;
  void (*run)(Graph&);
};

constexpr std::array<Pass, 5> kPasses = {{
    // First, because it turns a batch norm's four tensors into one scale and one shift.
    {"fold-constants", FoldConstants},
    {"trim-padded-taps", TrimPaddedTaps},
    // Before fusion, which would keep the scale as work to do in every run.
    {"fold-batch-norm", FoldBatchNorm},
    {"fuse-epilogues", FuseEpilogues},
    // After epilogues: those run once, while a prologue runs once for each reader.
    {"fuse-prologues", FusePrologues},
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
  return formula.Substitute(
      [&](int index) { return Formula::Input(to.InputIndex(from.inputs[index])); });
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
