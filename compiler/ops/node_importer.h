// What an operator's importer sees of an ONNX node. ONNX operators become a few graph ops, so one
// importer gives an operator its shapes, its reference and its kernels.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ops/graph_builder.h"

namespace hone {

// std::monostate stands for the kinds of attribute that no operator reads.
using Attribute = std::variant<std::monostate, int64_t, float, std::string, Shape,
                               std::vector<float>, Tensor, std::vector<std::string>>;

struct OnnxOperator;
struct Results;

// A graph that a node has as an attribute.
struct Subgraph {
  // As declared, with 0 for an open extent. There is one for each output.
  std::vector<Shape> output_shapes;
  // Builds its nodes on these inputs, anew at each call, and returns its outputs.
  std::function<Results(const std::vector<ValueId>& inputs)> import;
};

class NodeImporter {
 public:
  static constexpr ValueId kAbsent = -1;

  // `named_outputs` says which of the node's outputs have names.
  NodeImporter(GraphBuilder& graph, int opset, std::vector<ValueId> inputs,
               std::vector<bool> named_outputs, std::map<std::string, Attribute> attributes,
               std::map<std::string, Subgraph> subgraphs = {})
      : graph_(graph),
        opset_(opset),
        inputs_(std::move(inputs)),
        named_outputs_(std::move(named_outputs)),
        attributes_(std::move(attributes)),
        subgraphs_(std::move(subgraphs)) {}

  int opset() const { return opset_; }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index] != kAbsent; }
  // Refuses a node that lacks it.
  ValueId input(size_t index) const;
  void Replace(size_t index, ValueId value) { inputs_.at(index) = value; }
  Formula In(size_t index) const { return graph_.In(input(index)); }
  size_t output_count() const { return named_outputs_.size(); }
  bool has_output(size_t index) const { return index < output_count() && named_outputs_[index]; }

  // Reading an attribute uses it up. One that is left over, or has another type, is an error.
  template <typename T>
  std::optional<T> Take(const std::string& name) {
    const auto found = attributes_.find(name);
    if (found == attributes_.end() || !std::holds_alternative<T>(found->second)) return {};
    return std::get<T>(std::move(attributes_.extract(found).mapped()));
  }
  template <typename T>
  T Need(const std::string& name) {
    std::optional<T> value = Take<T>(name);
    if (!value) Refuse("attribute '{}' is missing, or has the wrong type", name);
    return *std::move(value);
  }
  int64_t Int(const std::string& name, int64_t absent) {
    return Take<int64_t>(name).value_or(absent);
  }
  // The same, but leaves it unused.
  int64_t Peek(const std::string& name, int64_t absent) const {
    return NodeImporter(*this).Int(name, absent);
  }
  Subgraph Graph(const std::string& name);
  float Float(const std::string& name, float absent) { return Take<float>(name).value_or(absent); }
  // One of `choices`. The first is the default.
  std::string Choice(const std::string& name, const std::vector<std::string>& choices);
  // Attribute "axis", among `rank` axes.
  int Axis(int64_t absent, size_t rank);
  void CheckAttributesUsed() const;
  // Imports another operator on other inputs, with this node's attributes.
  Results Delegate(const OnnxOperator& op, std::vector<ValueId> inputs, std::optional<int> opset);

  // Input `index`, which the operator calls `name` and which must follow from constants.
  Tensor Fixed(const std::string& name, size_t index) const;
  // The same for one of a single element.
  double FixedScalar(const std::string& name, size_t index) const;
  // A list that was attribute `name` before `input_since`, and is a fixed input from then on.
  // Empty if it is not given.
  Shape Ints(const std::string& name, size_t index, int input_since = 0);

 private:
  GraphBuilder& graph_;
  int opset_;
  std::vector<ValueId> inputs_;
  std::vector<bool> named_outputs_;
  std::map<std::string, Attribute> attributes_;
  std::map<std::string, Subgraph> subgraphs_;
};

// Counts a negative axis from the end.
int NormalizeAxis(int64_t axis, size_t rank);
// The same for a list, in which none may come twice.
Shape NormalizeAxes(Shape axes, size_t rank);

// The axes and steps of a Slice node that has this many starts and ends.
std::pair<Shape, Shape> SlicedAxes(NodeImporter& node, int rank, size_t starts, size_t ends);

// The type in which a tensor of ONNX's element type `code` is computed.
DType ComputedType(int64_t code);

// Reshapes [C] so that it broadcasts along the channels of a tensor of shape `image`.
ValueId PerChannel(GraphBuilder& g, ValueId value, const Shape& image);

// A node's outputs, in order. A model that reads one past them is refused.
struct Results : std::vector<ValueId> {
  Results() = default;
  Results(ValueId only) : vector{only} {}  // NOLINT(google-explicit-constructor)
  Results(std::initializer_list<ValueId> values) : vector(values) {}
};

struct OnnxOperator {
  const char* name;
  size_t min_inputs;
  size_t max_inputs;
  std::function<Results(NodeImporter& node, GraphBuilder& g)> import;
  // What of the operator's specification is refused, for the manual.
  const char* limits = "";
};

inline constexpr size_t kAnyNumber = SIZE_MAX;

}  // namespace hone
