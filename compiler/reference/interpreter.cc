#include "compiler/reference/interpreter.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/overloaded.h"
#include "compiler/reference/stage_reference.h"

namespace hone {
namespace {

Tensor Concatenate(const std::vector<Tensor>& inputs, int axis, const TensorType& type) {
  const int64_t outer = ElementCount(Shape(type.shape.begin(), type.shape.begin() + axis));
  std::string bytes;
  bytes.reserve(type.bytes());
  for (int64_t index = 0; index < outer; ++index) {
    for (const Tensor& input : inputs) {
      const size_t run = input.bytes().size() / outer;
      bytes.append(input.bytes(), index * run, run);
    }
  }
  return {type, std::move(bytes)};
}

Tensor Evaluate(const Node& node, const std::vector<Tensor>& inputs, const TensorType& type) {
  return std::visit(
      Overloaded{[&](const Compute&) {
                   HONE_CHECK(node.stage() != nullptr);
                   return Tensor::FromDoubles(
                       type, StageReference(*node.stage(), inputs, type.shape).All());
                 },
                 [&](const Reshape&) { return inputs[0].Reshaped(type.shape); },
                 [&](const Transpose& transpose) {
                   const Shape dense = DenseStrides(inputs[0].shape());
                   Shape strides;
                   for (const int64_t axis : transpose.permutation) strides.push_back(dense[axis]);
                   return inputs[0].Gathered(type.shape, strides);
                 },
                 [&](const Concat& concat) { return Concatenate(inputs, concat.axis, type); }},
      node.op);
}

}  // namespace

std::vector<Tensor> Interpret(const Graph& graph, const std::vector<Tensor>& inputs) {
  HONE_CHECK(inputs.size() == graph.inputs.size());
  Graph known = graph;
  for (size_t index = 0; index < inputs.size(); ++index) {
    Value& input = known.values[graph.inputs[index]];
    HONE_CHECK(inputs[index].type() == input.type);
    input.constant = inputs[index];
  }
  const Uses uses(graph);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const bool folded = FoldNode(known, graph.nodes[index]);
    HONE_CHECK(folded);
    for (const ValueId input : graph.nodes[index].inputs) {
      if (uses.readers[input].back() == index) known.values[input].constant.reset();
    }
  }
  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Output& output : graph.outputs) {
    const std::optional<Tensor>& value = known.values[output.value].constant;
    HONE_CHECK(value.has_value());
    outputs.push_back(*value);
  }
  return outputs;
}

bool FoldNode(Graph& graph, const Node& node) {
  std::vector<Tensor> inputs;
  for (const ValueId input : node.inputs) {
    const std::optional<Tensor>& constant = graph.values[input].constant;
    if (!constant) return false;
    inputs.push_back(*constant);
  }
  Value& output = graph.values[node.outputs[0]];
  output.constant = Evaluate(node, inputs, output.type);
  return true;
}

Difference Compare(const Tensor& actual, const Tensor& expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.shape() != expected.shape()) return {kInfinity, kInfinity};
  const std::vector<double> got = actual.ToDoubles();
  const std::vector<double> wanted = expected.ToDoubles();
  double error = 0;
  double norm = 0;
  double largest = 0;
  for (size_t index = 0; index < got.size(); ++index) {
    const double gap = std::abs(got[index] - wanted[index]);
    if (!std::isfinite(gap)) {
      if (got[index] == wanted[index]) continue;
      if (std::isnan(got[index]) && std::isnan(wanted[index])) continue;
      return {kInfinity, kInfinity};
    }
    error += gap * gap;
    norm += wanted[index] * wanted[index];
    largest = std::max(largest, gap);
  }
  return {error == 0 ? 0 : std::sqrt(error / norm), largest};
}

}  // namespace hone
