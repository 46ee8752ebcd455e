#include "compiler/graph/quantization.h"

#include <algorithm>

namespace hone {
namespace {

Formula AsFloat(const Formula& x) { return Cast(x, DType::kFloat32); }

void CollectLeaves(const Formula& formula, std::vector<Formula>& leaves) {
  if (formula.op == Formula::Op::kInput) leaves.push_back(formula);
  for (const Formula& argument : formula.arguments) CollectLeaves(argument, leaves);
}

std::vector<Formula> Leaves(const Formula& formula) {
  std::vector<Formula> leaves;
  CollectLeaves(formula, leaves);
  return leaves;
}

const Formula* ElementwiseFormula(const Node& node) {
  const Stage* stage = node.stage();
  return stage != nullptr && stage->elementwise() ? &stage->epilogue : nullptr;
}

}  // namespace

Formula Quantized(const Formula& x, const Formula& scale, const Formula& zero) {
  return Saturate(Round(x / scale) + AsFloat(zero), zero.dtype);
}

Formula Dequantized(const Formula& codes, const Formula& scale, const Formula& zero) {
  return (AsFloat(codes) - AsFloat(zero)) * scale;
}

Formula Centered(const Formula& codes, const Formula& zero) {
  return Cast(codes, DType::kInt32) - Cast(zero, DType::kInt32);
}

std::optional<Coded> AsQuantization(const Node& node) {
  const Formula* formula = ElementwiseFormula(node);
  if (formula == nullptr || formula->op != Formula::Op::kSaturate) return std::nullopt;
  const std::vector<Formula> in = Leaves(*formula);
  if (in.size() != 3 || *formula != Quantized(in[0], in[1], in[2])) return std::nullopt;
  return Coded{node.inputs[in[0].index], node.inputs[in[2].index], node.inputs[in[1].index]};
}

std::optional<Coded> AsDequantization(const Node& node) {
  const Formula* formula = ElementwiseFormula(node);
  if (formula == nullptr) return std::nullopt;
  const std::vector<Formula> in = Leaves(*formula);
  if (in.size() < 2 || !IsCode(in[0].dtype) || in[1].dtype != in[0].dtype) return std::nullopt;
  Coded coded = {node.inputs[in[0].index], node.inputs[in[1].index], std::nullopt};
  if (in.size() == 2)
    return *formula == Centered(in[0], in[1]) ? std::optional(coded) : std::nullopt;
  coded.scale = node.inputs[in[2].index];
  return *formula == Dequantized(in[0], in[2], in[1]) ? std::optional(coded) : std::nullopt;
}

Formula ConvCodes::Prologue() const {
  const Formula x = Formula::Input(codes, DType::kUint8);
  return zero < 0 ? Cast(x, DType::kInt32) : Centered(x, Formula::Input(zero, DType::kUint8));
}

std::optional<ConvCodes> CodesOf(const Stage& stage) {
  if (!stage.integer()) return std::nullopt;
  const std::vector<Formula> in = Leaves(stage.prologue);
  if (in.empty()) return std::nullopt;
  const ConvCodes found = {in[0].index, in.size() > 1 ? in[1].index : -1};
  return stage.prologue == found.Prologue() ? std::optional(found) : std::nullopt;
}

bool IsRequantization(const Formula& formula) {
  using enum Formula::Op;
  const bool allowed = formula.op == kCast
                           ? !IsFloat(formula.arguments[0].dtype)
                           : formula.op == kRound || formula.op == kSaturate ||
                                 formula.op == kShiftRight || formula.op == kTable ||
                                 Formula{formula.op}.IsSmooth();
  const bool number = formula.dtype == DType::kFloat32 ||
                      (!IsFloat(formula.dtype) && formula.dtype != DType::kBool);
  return allowed && number && std::ranges::all_of(formula.arguments, IsRequantization);
}

Formula Nudged(const Formula& formula, double steps) {
  Formula result = formula;
  for (Formula& argument : result.arguments) argument = Nudged(argument, steps);
  if (formula.op == Formula::Op::kRound || formula.op == Formula::Op::kSaturate)
    result.arguments[0] = result.arguments[0] + steps;
  return result;
}

std::optional<Graph> Nudged(const Graph& graph, double steps) {
  Graph result = graph;
  bool changed = false;
  for (Node& node : result.nodes) {
    for (std::shared_ptr<const Graph>& region : node.regions) {
      std::optional<Graph> inner = Nudged(*region, steps);
      changed = changed || inner;
      if (inner) region = std::make_shared<const Graph>(*std::move(inner));
    }
    const std::optional<Coded> coded = AsQuantization(node);
    if (!coded || graph.values[coded->value].constant) continue;
    node.stage()->epilogue = Nudged(node.stage()->epilogue, steps);
    changed = true;
  }
  return changed ? std::optional(std::move(result)) : std::nullopt;
}

}  // namespace hone
