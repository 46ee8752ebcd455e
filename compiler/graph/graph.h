// The graph IR: static shapes, nodes in execution order, and each value written once.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/graph/stage.h"
#include "compiler/graph/tensor.h"

namespace hone {

using ValueId = int;

struct Value {
  std::string name;
  TensorType type;
  std::optional<Tensor> constant = std::nullopt;
};

// All arithmetic. Passes fuse nodes by composing their formulas; the last stage gives the output.
struct Compute {
  std::vector<Stage> stages;
};

// The new shape is that of the output.
struct Reshape {};

struct Transpose {
  Shape permutation;
};

struct Concat {
  int axis;
};

// Every `step`th position of an axis from `start`, as many as the output has.
struct Slice {
  int axis;
  int64_t start;
  int64_t step;
};

// Fails the run unless its input, one bool, is true. It has no outputs.
struct Assert {
  std::string message;

  // What the run then reports. The name comes last, where a long one may be cut short.
  std::string Complaint(const std::string& layer) const {
    return message + ", in layer '" + layer + "'";
  }
};

// Runs its first region if its first input, one bool, is true, and otherwise its second.
struct If {};

// Runs its region while its first input, one bool, is true. The region's first `carried` outputs
// take the place of as many inputs for the next turn, and in the end are the node's. The second of
// them counts the turns. Each further output is a row [1, N] of a table that the node gives; the
// rows of turns that were not taken may hold anything.
struct Loop {
  int carried;
};

using Op = std::variant<Compute, Reshape, Transpose, Concat, Slice, Assert, Routine, If, Loop>;

struct Graph;

struct Node {
  std::string name;
  Op op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // The bodies of a control-flow node. Each has the node's inputs, and sees nothing else outside.
  std::vector<std::shared_ptr<const Graph>> regions = {};

  // The stage of a Compute node that has exactly one, or null.
  const Stage* stage() const;
  Stage* stage();
  // The position of `value` among the inputs, where it is added if absent.
  int InputIndex(ValueId value);
};

// Of a value's axis whose extent depends on the data. The value's shape has the upper bound, and
// the positions from `count` on may hold anything.
struct Length {
  int axis;
  ValueId count;  // An int64 scalar.
};

struct Output {
  std::string name;
  ValueId value;
  std::optional<Length> length = std::nullopt;
};

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<Output> outputs;

  ValueId AddValue(Value value);
  ValueId AddConstant(std::string name, Tensor tensor);
  // Appends a node with one output, and returns that.
  ValueId AddNode(const std::string& name, Op op, std::vector<ValueId> node_inputs,
                  TensorType type);

  const Shape& shape(ValueId value) const { return values[value].type.shape; }
};

// Who writes and reads each value, by position in Graph::nodes.
struct Uses {
  explicit Uses(const Graph& graph);

  static constexpr int kOutside = -1;  // No producer, or the caller as a reader.
  std::vector<int> producer;
  std::vector<std::vector<int>> readers;  // Each reader once.
};

std::string ToString(const Graph& graph);

}  // namespace hone
