#include "compiler/reference/interpreter.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/overloaded.h"
#include "compiler/reference/routine_reference.h"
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

using Tensors = std::vector<Tensor>;

StatusOr<Tensors> Repeat(const Graph& graph, const Node& node, int carried, Tensors state) {
  std::vector<std::string> tables(node.outputs.size());
  while (state[0].Whole(0) != 0) {
    HONE_ASSIGN_OR_RETURN(const Tensors results, Interpret(*node.regions[0], state));
    std::copy_n(results.begin(), carried, state.begin());
    for (size_t index = carried; index < results.size(); ++index)
      tables[index] += results[index].bytes();
  }
  state.erase(state.begin() + carried, state.end());
  for (size_t index = carried; index < tables.size(); ++index) {
    const TensorType& type = graph.values[node.outputs[index]].type;
    tables[index].resize(type.bytes());
    state.emplace_back(type, std::move(tables[index]));
  }
  return state;
}

StatusOr<Tensors> Run(const Graph& graph, const Node& node, const Tensors& inputs) {
  if (const auto* check = std::get_if<Assert>(&node.op)) {
    if (inputs[0].Whole(0) == 0) return BadInput("{}", check->Complaint(node.name));
    return Tensors();
  }
  if (const auto* loop = std::get_if<Loop>(&node.op))
    return Repeat(graph, node, loop->carried, inputs);
  if (std::holds_alternative<If>(node.op))
    return Interpret(*node.regions[inputs[0].Whole(0) != 0 ? 0 : 1], inputs);
  return Tensors{Evaluate(node, inputs, graph.values[node.outputs[0]].type)};
}

}  // namespace

Tensor Evaluate(const Node& node, const std::vector<Tensor>& inputs, const TensorType& type) {
  return std::visit(
      Overloaded{
          [&](const Compute&) {
            HONE_CHECK(node.stage() != nullptr);
            return StageReference(*node.stage(), inputs, type.shape).All();
          },
          [&](const Reshape&) { return inputs[0].Reshaped(type.shape); },
          [&](const Transpose& transpose) {
            return inputs[0].Gathered(
                type.shape, Permuted(DenseStrides(inputs[0].shape()), transpose.permutation));
          },
          [&](const Slice& slice) {
            Shape strides = DenseStrides(inputs[0].shape());
            const int64_t stride =
                std::exchange(strides[slice.axis], strides[slice.axis] * slice.step);
            return inputs[0].Gathered(type.shape, strides, slice.start * stride);
          },
          [&](const Routine& routine) { return RoutineReference(routine, inputs, type); },
          [](const auto&) -> Tensor { CheckFailed("a node with one output", __FILE__, __LINE__); },
          [&](const Concat& concat) { return Concatenate(inputs, concat.axis, type); }},
      node.op);
}

StatusOr<Tensors> Interpret(const Graph& graph, const Tensors& inputs) {
  HONE_CHECK(inputs.size() == graph.inputs.size());
  std::vector<std::optional<Tensor>> known(graph.values.size());
  const auto read = [&](ValueId value) {
    const std::optional<Tensor>& tensor =
        known[value] ? known[value] : graph.values[value].constant;
    HONE_CHECK(tensor.has_value());
    return *tensor;
  };
  for (size_t index = 0; index < inputs.size(); ++index) {
    HONE_CHECK(inputs[index].type() == graph.values[graph.inputs[index]].type);
    known[graph.inputs[index]] = inputs[index];
  }
  const Uses uses(graph);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (!node.outputs.empty() && graph.values[node.outputs[0]].constant) continue;
    Tensors operands;
    std::ranges::transform(node.inputs, std::back_inserter(operands), read);
    HONE_ASSIGN_OR_RETURN(const Tensors results, Run(graph, node, operands));
    for (size_t output = 0; output < results.size(); ++output)
      known[node.outputs[output]] = results[output];
    for (const ValueId input : node.inputs) {
      if (uses.readers[input].back() == index) known[input].reset();
    }
  }
  Tensors outputs;
  for (const Output& output : graph.outputs) {
    Tensor& tensor = outputs.emplace_back(read(output.value));
    if (!output.length) continue;
    Shape real = tensor.shape();
    real[output.length->axis] = read(output.length->count).Whole(0);
    tensor = tensor.Gathered(real, DenseStrides(tensor.shape()));
  }
  return outputs;
}

bool FoldNode(Graph& graph, const Node& node) {
  if (node.outputs.empty() || !node.regions.empty()) return false;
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
  if (const auto* routine = std::get_if<Routine>(&node.op)) {
    // Each candidate of a suppression may meet every box that is kept.
    const bool pairs = routine->kind == Routine::Kind::kSuppress;
    const int64_t each = pairs ? graph.shape(node.inputs[0])[1] : 1;
    return outputs * each + ElementCount(graph.shape(node.inputs[pairs ? 1 : 0]));
  }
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
