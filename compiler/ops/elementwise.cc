#include <limits>

#include "compiler/ops/node_importer.h"

namespace hone {
namespace {

Formula In(int index) { return Formula::Input(index); }

Formula Leaky(const Formula& x, const Formula& slope) {
  return Relu(x) + Formula::Apply(Formula::Op::kMin, {Formula::Literal(0), x}) * slope;
}

// Folds the inputs from the left, so it serves Sum too.
template <Formula::Op kOp>
StatusOr<ValueId> ImportArithmetic(NodeImporter& node) {
  ValueId result = node.input(0);
  for (size_t index = 1; index < node.inputs().size(); ++index) {
    HONE_ASSIGN_OR_RETURN(
        result, node.Elementwise(Formula::Apply(kOp, {In(0), In(1)}), {result, node.input(index)}));
  }
  return result;
}

template <Formula (*kFunction)(const Formula&)>
StatusOr<ValueId> ImportUnary(NodeImporter& node) {
  return node.Elementwise(kFunction(In(0)), {node.input(0)});
}

StatusOr<ValueId> ImportLeakyRelu(NodeImporter& node) {
  return node.Elementwise(Leaky(In(0), Formula::Literal(node.Float("alpha", 0.01F))),
                          {node.input(0)});
}

StatusOr<ValueId> ImportHardSigmoid(NodeImporter& node) {
  return node.Elementwise(HardSigmoid(In(0), node.Float("alpha", 0.2F), node.Float("beta", 0.5F)),
                          {node.input(0)});
}

StatusOr<ValueId> ImportClip(NodeImporter& node) {
  std::vector<ValueId> inputs = {node.input(0)};
  const auto bound = [&](const char* name, size_t index, float absent) -> StatusOr<Formula> {
    if (!node.has_input(index)) {
      return Formula::Literal(node.opset() < 11 ? node.Float(name, absent) : absent);
    }
    const ValueId value = node.input(index);
    if (ElementCount(node.shape(value)) != 1) return BadInput("'{}' must be a scalar", name);
    if (const std::optional<Tensor> constant = node.constant(value)) {
      return Formula::Literal(static_cast<float>(constant->ToDoubles()[0]));
    }
    HONE_ASSIGN_OR_RETURN(inputs.emplace_back(), node.Reshaped(value, {}));
    return In(static_cast<int>(inputs.size()) - 1);
  };
  HONE_ASSIGN_OR_RETURN(const Formula low, bound("min", 1, std::numeric_limits<float>::lowest()));
  HONE_ASSIGN_OR_RETURN(const Formula high, bound("max", 2, std::numeric_limits<float>::max()));
  return node.Elementwise(Clip(In(0), low, high), inputs);
}

// x * scale + shift as separate nodes, which the passes treat like any other per-channel constants.
StatusOr<ValueId> ImportBatchNorm(NodeImporter& node) {
  node.Float("momentum", 0);  // Concerns only training.
  if (node.Int("spatial", 1) != 1) return BadInput("spatial=0 is not supported");
  if (node.Int("training_mode", 0) != 0 || (node.opset() < 7 && node.Int("is_test", 0) == 0)) {
    return BadInput("training mode is not supported; export the model for inference");
  }
  const ValueId x = node.input(0);
  HONE_ASSIGN_OR_RETURN(const ValueId gamma, node.PerChannel(node.input(1), node.shape(x)));
  HONE_ASSIGN_OR_RETURN(const ValueId beta, node.PerChannel(node.input(2), node.shape(x)));
  HONE_ASSIGN_OR_RETURN(const ValueId mean, node.PerChannel(node.input(3), node.shape(x)));
  HONE_ASSIGN_OR_RETURN(const ValueId variance, node.PerChannel(node.input(4), node.shape(x)));
  const Formula deviation =
      Formula::Apply(Formula::Op::kSqrt, {In(1) + Formula::Literal(node.Float("epsilon", 1e-5F))});
  HONE_ASSIGN_OR_RETURN(const ValueId scale,
                        node.Elementwise(In(0) / deviation, {gamma, variance}));
  HONE_ASSIGN_OR_RETURN(const ValueId shift,
                        node.Elementwise(In(0) - In(1) * In(2), {beta, mean, scale}));
  HONE_ASSIGN_OR_RETURN(const ValueId scaled, node.Elementwise(In(0) * In(1), {x, scale}));
  return node.Elementwise(In(0) + In(1), {scaled, shift});
}

}  // namespace

std::vector<OnnxOperator> ElementwiseOperators() {
  using enum Formula::Op;
  return {{"Add", 2, 2, ImportArithmetic<kAdd>},
          {"BatchNormalization", 5, 5, ImportBatchNorm},
          {"Clip", 1, 3, ImportClip},
          {"Div", 2, 2, ImportArithmetic<kDiv>},
          {"HardSigmoid", 1, 1, ImportHardSigmoid},
          {"HardSwish", 1, 1, ImportUnary<HardSwish>},
          {"LeakyRelu", 1, 1, ImportLeakyRelu},
          {"Mul", 2, 2, ImportArithmetic<kMul>},
          {"Relu", 1, 1, ImportUnary<Relu>},
          {"Sigmoid", 1, 1, ImportUnary<Sigmoid>},
          {"Sub", 2, 2, ImportArithmetic<kSub>},
          {"Sum", 1, kAnyNumber, ImportArithmetic<kAdd>}};
}

}  // namespace hone
