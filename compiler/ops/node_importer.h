// What an operator's importer sees of an ONNX node. ONNX operators become a few graph ops, so one
// importer gives an operator its shapes, its reference and its kernels.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "compiler/graph/graph.h"

namespace hone {

// std::monostate stands for the kinds of attribute that no operator reads.
using Attribute =
    std::variant<std::monostate, int64_t, float, std::string, Shape, std::vector<float>, Tensor>;

class NodeImporter {
 public:
  static constexpr ValueId kAbsent = -1;

  NodeImporter(Graph& graph, std::string name, int opset, std::vector<ValueId> inputs,
               std::map<std::string, Attribute> attributes)
      : graph_(graph),
        name_(std::move(name)),
        opset_(opset),
        inputs_(std::move(inputs)),
        attributes_(std::move(attributes)) {}

  int opset() const { return opset_; }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index] != kAbsent; }
  ValueId input(size_t index) const { return inputs_[index]; }
  TensorType type(ValueId value) const { return graph_.values[value].type; }
  Shape shape(ValueId value) const { return graph_.shape(value); }
  std::optional<Tensor> constant(ValueId value) const { return graph_.values[value].constant; }

  // Reading an attribute uses it up. One that is left over, or has another type, is an error.
  template <typename T>
  std::optional<T> Take(const std::string& name) {
    const auto found = attributes_.find(name);
    if (found == attributes_.end() || !std::holds_alternative<T>(found->second)) return {};
    return std::get<T>(std::move(attributes_.extract(found).mapped()));
  }
  int64_t Int(const std::string& name, int64_t absent) {
    return Take<int64_t>(name).value_or(absent);
  }
  float Float(const std::string& name, float absent) { return Take<float>(name).value_or(absent); }
  Status CheckAttributesUsed() const;

  // A list that was attribute `name` before `input_since`, and is a constant input from then on.
  // Empty if it is not given.
  StatusOr<Shape> Ints(const std::string& name, size_t index, int input_since);

  ValueId Constant(Tensor tensor) { return graph_.AddConstant(name_, std::move(tensor)); }
  StatusOr<ValueId> Emit(Op op, std::vector<ValueId> inputs, const Shape& shape);
  StatusOr<ValueId> Elementwise(Formula formula, std::vector<ValueId> inputs);
  StatusOr<ValueId> Reshaped(ValueId value, const Shape& shape);
  // Reshapes [C] so that it broadcasts along the channels of a tensor of shape `image`.
  StatusOr<ValueId> PerChannel(ValueId value, const Shape& image);

 private:
  Graph& graph_;
  std::string name_;
  int opset_;
  std::vector<ValueId> inputs_;
  std::map<std::string, Attribute> attributes_;
};

// Counts a negative axis from the end.
StatusOr<int> NormalizeAxis(int64_t axis, size_t rank);

struct OnnxOperator {
  const char* name;
  size_t min_inputs;
  size_t max_inputs;
  // Returns the node's first output. A model that reads any other is refused.
  StatusOr<ValueId> (*import)(NodeImporter& node);
};

inline constexpr size_t kAnyNumber = SIZE_MAX;

std::vector<OnnxOperator> ConvOperators();
std::vector<OnnxOperator> ElementwiseOperators();
std::vector<OnnxOperator> PoolOperators();
std::vector<OnnxOperator> ShapeOperators();

// Null if hone does not have the operator.
const OnnxOperator* FindOperator(const std::string& name);

}  // namespace hone
