#include <algorithm>
#include <cmath>

#include "compiler/passes/passes.h"

namespace hone {
namespace {

using Channels = std::vector<double>;

// A conv's output as result * scale + shift, channel by channel.
struct Affine {
  Channels scale;
  Channels shift;
};

// The value for each channel of `output`, if `value` is a finite constant that varies no other way.
std::optional<Channels> ChannelValues(const Value& value, const Shape& output) {
  if (!value.constant || value.type.shape.size() > output.size()) return std::nullopt;
  const Shape shape = WithRank(value.type.shape, output.size());
  if (ElementCount(shape) != shape[kChannelAxis]) return std::nullopt;
  Channels values = value.constant->ToDoubles();
  if (!std::ranges::all_of(values, [](double x) { return std::isfinite(x); })) return std::nullopt;
  values.resize(output[kChannelAxis], values[0]);
  return values;
}

// Applies `formula` to `affine` if it adds a per-channel constant to `x` or multiplies it by one.
bool Absorb(const Graph& graph, const Node& node, const Formula& x, bool may_scale,
            Affine& affine) {
  const Formula& formula = node.stage()->epilogue;
  if (formula.op != Formula::Op::kAdd && formula.op != Formula::Op::kMul) return false;
  const bool x_first = formula.arguments[0] == x;
  const Formula& other = formula.arguments[x_first ? 1 : 0];
  if (formula.arguments[x_first ? 0 : 1] != x || (formula.op == Formula::Op::kMul && !may_scale))
    return false;
  std::optional<Channels> values;
  if (other.op == Formula::Op::kInput) {
    values = ChannelValues(graph.values[node.inputs[other.index]], graph.shape(node.outputs[0]));
  } else if (other.op == Formula::Op::kLiteral && std::isfinite(other.literal)) {
    values = Channels(affine.scale.size(), other.literal);
  }
  if (!values) return false;
  for (size_t channel = 0; channel < values->size(); ++channel) {
    if (formula.op == Formula::Op::kAdd) {
      affine.shift[channel] += (*values)[channel];
    } else {
      affine.scale[channel] *= (*values)[channel];
      affine.shift[channel] *= (*values)[channel];
    }
  }
  return true;
}

Tensor ScaleFilters(const Tensor& weights, const Channels& scale) {
  std::string bytes = weights.bytes();
  auto* values = reinterpret_cast<float*>(bytes.data());
  const size_t filter_size = weights.values<float>().size() / scale.size();
  for (const double factor : scale) {
    for (size_t left = filter_size; left > 0; --left, ++values) {
      *values = static_cast<float>(*values * factor);
    }
  }
  return {weights.type(), std::move(bytes)};
}

void FoldInto(Graph& graph, const Uses& uses, Node& conv, const Tensor& weights) {
  const Shape shape = graph.shape(conv.outputs[0]);
  Affine affine = {Channels(shape[kChannelAxis], 1), Channels(shape[kChannelAxis], 0)};
  Stage& stage = *conv.stage();
  // Weights that many steps share, as in an unrolled recurrent layer, must stay one copy.
  constexpr size_t kMostCopies = 8;
  const ValueId old_weights = conv.inputs[stage.weights];
  const bool may_scale = uses.readers[old_weights].size() <= kMostCopies;
  if (stage.epilogue != Formula::Result() &&
      !Absorb(graph, conv, Formula::Result(), may_scale, affine))
    return;

  ValueId output = conv.outputs[0];
  while (uses.readers[output].size() == 1 && uses.readers[output][0] != Uses::kOutside) {
    Node& next = graph.nodes[uses.readers[output][0]];
    if (next.stage() == nullptr || !next.stage()->elementwise() ||
        graph.shape(next.outputs[0]) != shape ||
        !Absorb(graph, next, Formula::Input(next.InputIndex(output)), may_scale, affine)) {
      break;
    }
    output = std::exchange(next.outputs, {})[0];
  }
  if (output == conv.outputs[0]) return;

  Shape bias_shape(shape.size() - 1, 1);
  bias_shape[0] = shape[kChannelAxis];
  if (std::ranges::any_of(affine.scale, [](double factor) { return factor != 1; })) {
    stage.weights =
        conv.InputIndex(graph.AddConstant(conv.name, ScaleFilters(weights, affine.scale)));
  }
  const ValueId bias = graph.AddConstant(
      conv.name, Tensor::FromDoubles({DType::kFloat32, bias_shape}, affine.shift));
  stage.epilogue = Formula::Result() + Formula::Input(conv.InputIndex(bias));
  conv.outputs = {output};
  DropUnusedInputs(conv);
  // Freed at once, so that the model is never in memory twice.
  if (uses.readers[old_weights].size() == 1 && std::ranges::count(conv.inputs, old_weights) == 0) {
    graph.values[old_weights].constant.reset();
  }
}

}  // namespace

void FoldBatchNorm(Graph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    if (node.stage() == nullptr || node.stage()->weights < 0 || node.stage()->integer()) continue;
    const std::optional<Tensor> weights = graph.values[node.inputs[node.stage()->weights]].constant;
    if (weights) FoldInto(graph, uses, node, *weights);
  }
}

}  // namespace hone
