// Activations are written without Select wherever they are continuous, so that they fuse into
// convs.
#include <limits>
#include <numbers>

#include "compiler/ops/elementwise.h"
#include "compiler/ops/operators.h"

namespace hone {
namespace {

using F = const Formula&;

OnnxOperator Activation(const char* name, Formula (*function)(NodeImporter&, F)) {
  return {name, 1, 1,
          [=](NodeImporter& node, GraphBuilder& g) { return g.Map(function(node, node.In(0))); }};
}

Formula Negative(F x) { return Min(x.Like(0), x); }

Formula Leaky(F x, F slope) { return Relu(x) + Negative(x) * slope; }

Formula Elu(F x, float alpha) { return Relu(x) + (Exp(Negative(x)) - 1) * alpha; }

Formula Selu(NodeImporter& node, F x) {
  return Elu(x, node.Float("alpha", 1.67326319F)) * node.Float("gamma", 1.05070102F);
}

Formula Celu(NodeImporter& node, F x) {
  const float alpha = node.Float("alpha", 1);
  return Relu(x) + Negative((Exp(x / alpha) - 1) * alpha);
}

Formula Gelu(NodeImporter& node, F x) {
  if (node.Choice("approximate", {"none", "tanh"}) == "none") {
    return x * (Erf(x * (std::numbers::sqrt2 / 2)) * 0.5 + 0.5);
  }
  // (1 + tanh(y)) / 2 is the sigmoid of 2y.
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * Sigmoid(x * (x * x * (0.044715 * kScale) + kScale));
}

Formula Shrink(NodeImporter& node, F x) {
  const Formula real = IsFloat(x.dtype) ? x : Cast(x, DType::kFloat64);
  const float bias = node.Float("bias", 0);
  const float limit = node.Float("lambd", 0.5F);
  return Cast(Select(Less(real, real.Like(-limit)), real + bias,
                     Select(Less(real.Like(limit), real), real - bias, real.Like(0))),
              x.dtype);
}

Results ImportPRelu(NodeImporter& node, GraphBuilder& g) {
  const Shape shape = g.shape(node.input(0));
  ValueId slope = node.input(1);
  if (node.opset() < 7 && g.rank(slope) == 1 && g.size(slope) > 1)
    slope = PerChannel(g, slope, shape);
  const ValueId result = g.Map(Leaky(node.In(0), g.In(slope)));
  if (g.shape(result) != shape) {
    Refuse("a slope of shape {} does not broadcast to {}", ToString(g.shape(slope)),
           ToString(shape));
  }
  return result;
}

Results ImportClip(NodeImporter& node, GraphBuilder& g) {
  const auto bound = [&](const char* name, size_t index, float absent) -> std::optional<Formula> {
    if (!node.has_input(index)) {
      if (g.dtype(node.input(0)) != DType::kFloat32 && node.opset() >= 11) return std::nullopt;
      return node.In(0).Like(node.opset() < 11 ? node.Float(name, absent) : absent);
    }
    if (g.size(node.input(index)) != 1) Refuse("'{}' must be a scalar", name);
    return g.In(g.Reshaped(node.input(index), {}));
  };
  Formula x = node.In(0);
  if (const auto low = bound("min", 1, std::numeric_limits<float>::lowest())) x = Max(*low, x);
  if (const auto high = bound("max", 2, std::numeric_limits<float>::max())) x = Min(*high, x);
  return g.Map(x);
}

}  // namespace

std::vector<OnnxOperator> ActivationOperators() {
  using N = NodeImporter&;
  return {
      Unary("Relu", Relu),
      Unary("Sigmoid", Sigmoid),
      Unary("Tanh", Tanh),
      Unary("HardSwish", HardSwish),
      Unary("Softplus", Softplus),
      Unary("Softsign", [](F x) { return x / (Abs(x) + 1); }),
      Unary("Mish", [](F x) { return x * Tanh(Softplus(x)); }),
      Activation("LeakyRelu",
                 [](N node, F x) { return Leaky(x, x.Like(node.Float("alpha", 0.01F))); }),
      Activation("HardSigmoid",
                 [](N node, F x) {
                   return HardSigmoid(x, node.Float("alpha", 0.2F), node.Float("beta", 0.5F));
                 }),
      Activation("Elu", [](N node, F x) { return Elu(x, node.Float("alpha", 1)); }),
      Activation("Selu", Selu),
      Activation("Celu", Celu),
      Activation("Gelu", Gelu),
      Activation("Swish", [](N node, F x) { return x * Sigmoid(x * node.Float("alpha", 1)); }),
      Activation("ThresholdedRelu",
                 [](N node, F x) {
                   return Select(Less(x.Like(node.Float("alpha", 1)), x), x, x.Like(0));
                 }),
      Activation("Shrink", Shrink),
      {"PRelu", 2, 2, ImportPRelu},
      {"Clip", 1, 3, ImportClip},
  };
}

}  // namespace hone
