#include "compiler/program/layout.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/numbers.h"

namespace hone {
namespace {

// Pixels whose distance is a multiple of this share too few cache sets.
constexpr int64_t kAliasingBytes = 1024;

std::optional<Order> WantedOfInput(const Graph& graph, const Node& node, int index,
                                   const std::optional<Order>& of_output) {
  const Shape& shape = graph.shape(node.inputs[index]);
  const TensorType& output = graph.values[node.outputs[0]].type;
  if (std::holds_alternative<Routine>(node.op)) return Iota(shape.size());
  if (shape.size() != output.shape.size() && !std::holds_alternative<Reshape>(node.op))
    return std::nullopt;
  if (const Stage* stage = node.stage(); stage != nullptr && stage->windowed()) {
    if (ReadsAnyLayout(*stage, index)) return std::nullopt;
    if (index != stage->weights) return ChannelsLast(shape.size());
    return shape.size() == 2 ? std::optional(Order{1, 0}) : std::nullopt;
  }
  if (!of_output) return std::nullopt;
  if (const auto* transpose = std::get_if<Transpose>(&node.op))
    return Permuted(transpose->permutation, *of_output);
  if (std::holds_alternative<Reshape>(node.op)) {
    const std::optional<Operand> input = Reshaped(Arrange(output, *of_output), shape);
    return input ? std::optional(MemoryOrder(*input)) : std::nullopt;
  }
  return node.regions.empty() ? of_output : std::nullopt;
}

}  // namespace

Order ChannelsLast(size_t rank) {
  Order order = Iota(rank);
  std::rotate(order.begin() + kChannelAxis, order.begin() + kChannelAxis + 1, order.end());
  return order;
}

Operand Arrange(const TensorType& type, const Order& order, bool spread) {
  Operand operand = {type.dtype, type.shape, Shape(order.size())};
  const int64_t size = SizeOf(type.dtype);
  int64_t stride = 1;
  for (const int64_t axis : std::views::reverse(order)) {
    if (type.shape[axis] == 1) continue;
    operand.strides[axis] = stride;
    stride *= type.shape[axis];
    if (std::exchange(spread, false) && stride * size % kAliasingBytes == 0)
      stride += kCacheLineBytes / size;
  }
  return operand;
}

std::optional<Operand> Reshaped(const Operand& operand, const Shape& shape) {
  const std::optional<Shape> strides = ReshapedStrides(operand.shape, operand.strides, shape);
  return strides ? std::optional(Operand{operand.dtype, shape, *strides}) : std::nullopt;
}

Operand Transposed(const Operand& operand, const Shape& permutation) {
  return {operand.dtype, Permuted(operand.shape, permutation),
          Permuted(operand.strides, permutation)};
}

std::optional<Operand> ViewForward(const Graph& graph, const Node& node, const Operand& input) {
  if (const auto* transpose = std::get_if<Transpose>(&node.op))
    return Transposed(input, transpose->permutation);
  if (std::holds_alternative<Reshape>(node.op))
    return Reshaped(input, graph.shape(node.outputs[0]));
  return std::nullopt;
}

std::optional<Operand> ViewBackward(const Graph& graph, const Node& node, const Operand& output) {
  if (const auto* transpose = std::get_if<Transpose>(&node.op))
    return Transposed(output, Inverse(transpose->permutation));
  if (std::holds_alternative<Reshape>(node.op))
    return Reshaped(output, graph.shape(node.inputs[0]));
  return std::nullopt;
}

std::optional<Shape> CommonSplit(const Shape& a, const Shape& b) {
  std::set<int64_t> cuts;
  for (const Shape* shape : {&a, &b}) {
    for (int64_t outer = 1; const int64_t extent : *shape) cuts.insert(outer *= extent);
  }
  cuts.erase(1);
  Shape split;
  for (int64_t outer = 1; const int64_t cut : cuts) {
    if (cut % outer != 0) return std::nullopt;
    split.push_back(cut / std::exchange(outer, cut));
  }
  return split.size() <= kMaxRank ? std::optional(split) : std::nullopt;
}

bool ReadsAnyLayout(const Stage& stage, int input) {
  const auto* conv = std::get_if<Conv>(&stage.anchor);
  return conv != nullptr && conv->few_channels() &&
         std::ranges::count(stage.prologue.Inputs(), input) > 0;
}

Orders WantedOrders(const Graph& graph, const Orders& of_outputs) {
  std::vector<std::optional<Order>> wanted(graph.values.size());
  for (size_t index = 0; const Output& output : graph.outputs)
    wanted[output.value] =
        of_outputs.empty() ? Iota(graph.shape(output.value).size()) : of_outputs[index++];
  // Backwards, so that the first reader has the last word.
  for (const Node& node : std::views::reverse(graph.nodes)) {
    for (int index = 0; !node.outputs.empty() && index < std::ssize(node.inputs); ++index) {
      std::optional<Order> order = WantedOfInput(graph, node, index, wanted[node.outputs[0]]);
      if (order) wanted[node.inputs[index]] = std::move(order);
    }
  }
  return wanted;
}

}  // namespace hone
