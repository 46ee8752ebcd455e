#include "compiler/ops/node_importer.h"

#include <algorithm>

#include "compiler/onnx/tensor_proto.h"

namespace hone {

ValueId NodeImporter::input(size_t index) const {
  if (!has_input(index)) Refuse("input {} is required", index);
  return inputs_[index];
}

std::string NodeImporter::Choice(const std::string& name, const std::vector<std::string>& choices) {
  std::string given = Take<std::string>(name).value_or(choices[0]);
  if (std::ranges::find(choices, given) == choices.end()) {
    Refuse("{} '{}' is not one of {}", name, given, fmt::join(choices, ", "));
  }
  return given;
}

int NodeImporter::Axis(int64_t absent, size_t rank) {
  return NormalizeAxis(Int("axis", absent), rank);
}

Subgraph NodeImporter::Graph(const std::string& name) {
  const auto found = subgraphs_.find(name);
  if (found == subgraphs_.end()) Refuse("attribute '{}' is missing, or is not a graph", name);
  attributes_.erase(name);
  return found->second;
}

void NodeImporter::CheckAttributesUsed() const {
  if (attributes_.empty()) return;
  Refuse("attribute '{}' is not supported, or has the wrong type for opset {}",
         attributes_.begin()->first, opset_);
}

Results NodeImporter::Delegate(const OnnxOperator& op, std::vector<ValueId> inputs,
                               std::optional<int> opset) {
  NodeImporter inner(graph_, opset.value_or(opset_), std::move(inputs), {true},
                     std::move(attributes_));
  Results results = op.import(inner, graph_);
  attributes_ = std::move(inner.attributes_);
  return results;
}

Tensor NodeImporter::Fixed(const std::string& name, size_t index) const {
  std::optional<Tensor> tensor = graph_.constant(input(index));
  if (!tensor)
    Refuse("'{}' depends on the model's input data, and must be known when compiling", name);
  return *std::move(tensor);
}

double NodeImporter::FixedScalar(const std::string& name, size_t index) const {
  if (graph_.size(input(index)) != 1) Refuse("'{}' must be a scalar", name);
  return Fixed(name, index).Real(0);
}

Shape NodeImporter::Ints(const std::string& name, size_t index, int input_since) {
  if (opset_ < input_since) {
    if (has_input(index)) Refuse("'{}' is an attribute in opset {}", name, opset_);
    return Take<Shape>(name).value_or(Shape{});
  }
  if (!has_input(index)) return {};
  if (IsFloat(graph_.dtype(input(index)))) Refuse("'{}' must be whole numbers", name);
  return Fixed(name, index).ToWholes();
}

int NormalizeAxis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) Refuse("there is no axis {} among {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

Shape NormalizeAxes(Shape axes, size_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = NormalizeAxis(axis, rank);
    if (seen[axis]) Refuse("axis {} is given twice", axis);
    seen[axis] = true;
  }
  return axes;
}

std::pair<Shape, Shape> SlicedAxes(NodeImporter& node, int rank, size_t starts, size_t ends) {
  Shape axes = node.Ints("axes", 3, 10);
  Shape steps = node.Ints("steps", 4, 10);
  if (axes.empty()) axes = Iota(starts);
  if (steps.empty()) steps.assign(starts, 1);
  if (ends != starts || axes.size() != starts || steps.size() != starts ||
      std::ranges::count(steps, 0) > 0) {
    Refuse("starts, ends, axes and steps differ in length, or a step is 0");
  }
  return {NormalizeAxes(axes, rank), steps};
}

DType ComputedType(int64_t code) {
  const auto narrow = static_cast<int>(std::clamp<int64_t>(code, -1, INT16_MAX));
  const std::optional<DType> dtype = DTypeFromCode(narrow);
  if (!dtype) Refuse("element type {} is not supported", OnnxTypeName(narrow));
  return dtype == DType::kFloat16 ? DType::kFloat32 : *dtype;
}

ValueId PerChannel(GraphBuilder& g, ValueId value, const Shape& image) {
  if (image.size() < 2 || g.shape(value) != Shape{image[kChannelAxis]}) {
    Refuse("a tensor of shape {} does not have one value for each channel of {}",
           ToString(g.shape(value)), ToString(image));
  }
  Shape result(image.size() - 1, 1);
  result[0] = image[kChannelAxis];
  return g.Reshaped(value, result);
}

}  // namespace hone
