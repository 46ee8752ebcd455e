// The arithmetic of views, and the memory order that each value's readers would like.
#pragma once

#include <optional>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/program/workload.h"

namespace hone {

// Axes from outermost to innermost.
using Order = Shape;

Order ChannelsLast(size_t rank);

// With `spread`, a pitch that would crowd few cache sets grows by a line.
Operand Arrange(const TensorType& type, const Order& order, bool spread = false);

// The operand's elements under another shape or order of axes, if strides can show them so.
std::optional<Operand> Reshaped(const Operand& operand, const Shape& shape);
Operand Transposed(const Operand& operand, const Shape& permutation);

// A Reshape's or Transpose's output from its input, and the reverse. Nothing for other nodes.
std::optional<Operand> ViewForward(const Graph& graph, const Node& node, const Operand& input);
std::optional<Operand> ViewBackward(const Graph& graph, const Node& node, const Operand& output);

// The shape that splits both `a` and `b` and merges none of their axes, if there is one.
std::optional<Shape> CommonSplit(const Shape& a, const Shape& b);

// A conv reads an image of few channels at full speed, however it lies.
bool ReadsAnyLayout(const Stage& stage, int input);

using Orders = std::vector<std::optional<Order>>;

// For each value, the order in which its readers would need no copy, if they care. `of_outputs`
// says so for those outside a region. Without it, they want row-major order.
Orders WantedOrders(const Graph& graph, const Orders& of_outputs = {});

}  // namespace hone
