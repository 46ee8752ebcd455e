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
                   return StageReference(*node.stage(), inputs, type.shape).All();
                 },
                 [&](const Reshape&) { return inputs[0].Reshaped(type.shape); },
                 [&](const Transpose& transpose) {
                   return inputs[0].Gathered(type.shape, Permuted(DenseStrides(inputs[0].shape()),
                                                                  transpose.permutation));
                 },
                 [&](const Slice& slice) {
                   Shape strides = DenseStrides(inputs[0].shape());
                   const int64_t stride =
                       std::exchange(strides[slice.axis], strides[slice.axis] * slice.step);
                   return inputs[0].Gathered(type.shape, strides, slice.start * stride);
                 },
                 [&](const Assert&) { return inputs[0]; },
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
    HONE_CHECK(folded || graph.nodes[index].outputs.empty());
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
  if (node.outputs.empty()) return false;
  if (graph.values[node.outputs[0]].constant) return true;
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

int64_t FoldingWork(const Graph& graph, const Node& node) {
  int64_t outputs = 0;
  for (const ValueId output : node.outputs) outputs += ElementCount(graph.shape(output));
  const Stage* stage = node.stage();
  if (stage == nullptr) return outputs;
  const auto terms = [](const auto& op) -> int64_t {
    return std::min(op.height.kernel * op.width.kernel, kMaxElements);
  };
  return ElementCount(InputImage(stage->anchor)) +
         outputs *
             std::visit(Overloaded{[&](const Conv& op) { return terms(op) * op.group_channels(); },
                                   [&](const Pool& op) { return terms(op); },
                                   [](const auto&) { return int64_t{1}; }},
                        stage->anchor);
}

Difference Compare(const Tensor& actual, const Tensor& expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.shape() != expected.shape()) return {kInfinity, kInfinity};
  if (!IsFloat(expected.type().dtype)) {
    return actual.ToWholes() == expected.ToWholes() ? Difference{}
                                                    : Difference{kInfinity, kInfinity};
  }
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
