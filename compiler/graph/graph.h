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
};

using Op = std::variant<Compute, Reshape, Transpose, Concat, Slice, Assert>;

struct Graph;

struct Node {
  std::string name;
  Op op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  // The bodies of a control-flow node. They see the outside only through the node's inputs.
  std::vector<std::shared_ptr<const Graph>> regions = {};

  // The stage of a Compute node that has exactly one, or null.
  const Stage* stage() const;
  Stage* stage();
  // The position of `value` among the inputs, where it is added if absent.
  int InputIndex(ValueId value);
};

struct Output {
  std::string name;
  ValueId value;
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
