#include <algorithm>

#include "compiler/graph/quantization.h"
#include "compiler/passes/passes.h"
#include "compiler/reference/stage_reference.h"

namespace hone {
namespace {

using enum Formula::Op;

// The first rounding of the conv's result, or null.
const Formula* FirstCodes(const Formula& formula) {
  for (const Formula& argument : formula.arguments) {
    if (const Formula* inner = FirstCodes(argument)) return inner;
  }
  return formula.op == kSaturate && formula.Uses(kResult) ? &formula : nullptr;
}

Formula Replaced(Formula formula, const Formula& part, const Formula& replacement) {
  if (formula == part) return replacement;
  for (Formula& argument : formula.arguments) argument = Replaced(argument, part, replacement);
  return formula;
}

// A multiply-add and bounds cost less than a lookup.
bool IsCurved(const Formula& formula, const Formula& x) {
  const auto varies = [&](const Formula& each) { return each.Contains(x); };
  if (!varies(formula)) return false;
  const bool function = formula.op >= kSqrt && formula.op <= kAtan;
  return function || std::ranges::count_if(formula.arguments, varies) > 1 ||
         std::ranges::any_of(formula.arguments,
                             [&](const Formula& each) { return IsCurved(each, x); });
}

// Replaces the largest part of `formula` that makes codes from nothing but `codes`.
void Tabulate(Graph& graph, Node& node, const Formula& codes, Formula& formula) {
  const Formula x = Formula::Input(static_cast<int>(node.inputs.size()), DType::kUint8);
  const Formula function = Replaced(formula, codes, x);
  const auto is_scalar = [&](int index) {
    if (index == x.index) return true;
    const Value& value = graph.values[node.inputs[index]];
    return value.constant && ElementCount(value.type.shape) == 1;
  };
  if (formula.op != kSaturate || formula.dtype != DType::kUint8 || function.Uses(kResult) ||
      !std::ranges::all_of(function.Inputs(), is_scalar) || !IsCurved(function, x)) {
    for (Formula& argument : formula.arguments) Tabulate(graph, node, codes, argument);
    return;
  }
  const Tensor all = Tensor::FromWholes({DType::kUint8, {kTableSize}}, Iota(kTableSize));
  std::vector<Tensor> inputs;
  const Formula own = function.Renumbered([&](int index) {
    inputs.push_back(index == x.index
                         ? all
                         : graph.values[node.inputs[index]].constant.value_or(all).Reshaped({}));
    return static_cast<int>(inputs.size()) - 1;
  });
  const Tensor table = StageReference(Stage::Elementwise(own), inputs, all.shape()).All();
  // A part that the formula has twice needs only one table.
  const auto known = std::ranges::find_if(node.inputs, [&](ValueId input) {
    const std::optional<Tensor>& other = graph.values[input].constant;
    return other && other->type() == table.type() && other->bytes() == table.bytes();
  });
  const int index =
      node.InputIndex(known != node.inputs.end() ? *known : graph.AddConstant(node.name, table));
  formula = Formula::Apply(kTable, {Formula::Input(index, DType::kUint8), codes});
}

}  // namespace

void TabulateActivations(Graph& graph) {
  for (Node& node : graph.nodes) {
    Stage* stage = node.stage();
    const Formula* codes =
        stage != nullptr && stage->integer() ? FirstCodes(stage->epilogue) : nullptr;
    if (codes == nullptr || codes->dtype != DType::kUint8) continue;
    Tabulate(graph, node, Formula(*codes), stage->epilogue);
    DropUnusedInputs(node);
  }
}

}  // namespace hone
