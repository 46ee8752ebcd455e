#include "compiler/ops/node_importer.h"

#include <algorithm>

#include "compiler/reference/interpreter.h"

namespace hone {

Status NodeImporter::CheckAttributesUsed() const {
  if (attributes_.empty()) return OkStatus();
  return BadInput("attribute '{}' is not supported, or has the wrong type for opset {}",
                  attributes_.begin()->first, opset_);
}

StatusOr<Shape> NodeImporter::Ints(const std::string& name, size_t index, int input_since) {
  if (opset_ < input_since) {
    if (has_input(index)) return BadInput("'{}' is an attribute in opset {}", name, opset_);
    return Take<Shape>(name).value_or(Shape{});
  }
  if (!has_input(index)) return Shape{};
  const std::optional<Tensor> tensor = constant(input(index));
  if (!tensor || tensor->type().dtype != DType::kInt64) {
    return BadInput("'{}' is only supported as an int64 constant", name);
  }
  return Shape(tensor->values<int64_t>().begin(), tensor->values<int64_t>().end());
}

StatusOr<ValueId> NodeImporter::Emit(Op op, std::vector<ValueId> inputs, const Shape& shape) {
  HONE_RETURN_IF_ERROR(CheckShape(shape));
  const bool arithmetic = std::holds_alternative<Compute>(op);
  const DType dtype = arithmetic ? DType::kFloat32 : type(inputs[0]).dtype;
  for (const ValueId value : inputs) {
    if (type(value).dtype != dtype) {
      return BadInput("an input of type {} is not supported here; it must be {}",
                      Name(type(value).dtype), Name(dtype));
    }
  }
  const ValueId output = graph_.AddNode(name_, std::move(op), std::move(inputs), {dtype, shape});
  // Later nodes need the values of shapes. Folding floats is a pass, which the reference skips.
  if (dtype != DType::kFloat32 && FoldNode(graph_, graph_.nodes.back())) graph_.nodes.pop_back();
  return output;
}

StatusOr<ValueId> NodeImporter::Elementwise(Formula formula, std::vector<ValueId> inputs) {
  Shape result;
  for (const ValueId value : inputs) {
    HONE_ASSIGN_OR_RETURN(result, Broadcast(result, shape(value)));
  }
  return Emit(Compute{{Stage::Elementwise(std::move(formula))}}, std::move(inputs), result);
}

StatusOr<ValueId> NodeImporter::Reshaped(ValueId value, const Shape& shape) {
  HONE_RETURN_IF_ERROR(CheckShape(shape));
  if (shape == graph_.shape(value)) return value;
  if (ElementCount(shape) != ElementCount(graph_.shape(value))) {
    return BadInput("cannot reshape {} to {}", ToString(graph_.shape(value)), ToString(shape));
  }
  if (const std::optional<Tensor> tensor = constant(value))
    return Constant(tensor->Reshaped(shape));
  return Emit(Reshape{}, {value}, shape);
}

StatusOr<ValueId> NodeImporter::PerChannel(ValueId value, const Shape& image) {
  if (image.size() < 2 || shape(value) != Shape{image[kChannelAxis]}) {
    return BadInput("a tensor of shape {} does not have one value for each channel of {}",
                    ToString(shape(value)), ToString(image));
  }
  Shape result(image.size() - 1, 1);
  result[0] = image[kChannelAxis];
  return Reshaped(value, result);
}

StatusOr<int> NormalizeAxis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) return BadInput("there is no axis {} among {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

const OnnxOperator* FindOperator(const std::string& name) {
  static const auto kOperators = [] {
    std::map<std::string, OnnxOperator> all;
    for (const auto family : {ConvOperators, ElementwiseOperators, PoolOperators, ShapeOperators}) {
      for (const OnnxOperator& op : family()) all.emplace(op.name, op);
    }
    return all;
  }();
  const auto found = kOperators.find(name);
  return found == kOperators.end() ? nullptr : &found->second;
}

}  // namespace hone
