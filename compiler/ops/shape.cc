// Operators that move data or compute shapes, and do no arithmetic.
#include <algorithm>
#include <numeric>

#include "compiler/ops/node_importer.h"

namespace hone {
namespace {

StatusOr<ValueId> ImportIdentity(NodeImporter& node) { return node.input(0); }

StatusOr<ValueId> ImportDropout(NodeImporter& node) {
  node.Float("ratio", 0);
  node.Int("seed", 0);
  bool training = node.opset() < 7 && node.Int("is_test", 0) == 0;
  if (node.has_input(2)) {
    const std::optional<Tensor> mode = node.constant(node.input(2));
    training = !mode || mode->ToDoubles() != std::vector<double>{0};
  }
  if (training) return BadInput("training mode is not supported; export the model for inference");
  return node.input(0);
}

StatusOr<ValueId> ImportConstant(NodeImporter& node) {
  if (auto value = node.Take<Tensor>("value")) return node.Constant(*value);
  if (auto value = node.Take<int64_t>("value_int")) {
    return node.Constant(Tensor::Of(DType::kInt64, {}, Shape{*value}));
  }
  if (auto values = node.Take<Shape>("value_ints")) {
    return node.Constant(Tensor::Of(DType::kInt64, {std::ssize(*values)}, *values));
  }
  if (auto value = node.Take<float>("value_float")) {
    return node.Constant(Tensor::Of(DType::kFloat32, {}, std::vector{*value}));
  }
  if (auto values = node.Take<std::vector<float>>("value_floats")) {
    return node.Constant(Tensor::Of(DType::kFloat32, {std::ssize(*values)}, *values));
  }
  return BadInput("only dense numeric values are supported");
}

StatusOr<ValueId> ImportReshape(NodeImporter& node) {
  const Shape input = node.shape(node.input(0));
  HONE_ASSIGN_OR_RETURN(const Shape given, node.Ints("shape", 1, 5));
  const bool zero_copies = node.Int("allowzero", 0) == 0;
  Shape shape = given;
  for (size_t axis = 0; zero_copies && axis < std::min(shape.size(), input.size()); ++axis) {
    if (shape[axis] == 0) shape[axis] = input[axis];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    HONE_RETURN_IF_ERROR(CheckShape(shape));
    const int64_t known = ElementCount(shape);
    if (known == 0 || ElementCount(input) % known != 0) {
      return BadInput("cannot reshape {} to {}", ToString(input), ToString(given));
    }
    *open = ElementCount(input) / known;
  }
  return node.Reshaped(node.input(0), shape);
}

StatusOr<ValueId> ImportFlatten(NodeImporter& node) {
  const Shape input = node.shape(node.input(0));
  int64_t axis = node.Int("axis", 1);
  if (axis != std::ssize(input)) {
    HONE_ASSIGN_OR_RETURN(axis, NormalizeAxis(axis, input.size()));
  }
  return node.Reshaped(node.input(0), {ElementCount(Shape(input.begin(), input.begin() + axis)),
                                       ElementCount(Shape(input.begin() + axis, input.end()))});
}

// Which of `rank` axes are among `axes`.
StatusOr<std::vector<bool>> MarkAxes(const Shape& axes, size_t rank) {
  std::vector<bool> marked(rank);
  for (const int64_t given : axes) {
    HONE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(given, rank));
    if (marked[axis]) return BadInput("axis {} is given twice", axis);
    marked[axis] = true;
  }
  return marked;
}

StatusOr<ValueId> ImportSqueeze(NodeImporter& node) {
  const Shape input = node.shape(node.input(0));
  HONE_ASSIGN_OR_RETURN(const Shape axes, node.Ints("axes", 1, 13));
  HONE_ASSIGN_OR_RETURN(const std::vector<bool> dropped, MarkAxes(axes, input.size()));
  Shape shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (axes.empty() ? input[axis] != 1 : !dropped[axis]) shape.push_back(input[axis]);
  }
  return node.Reshaped(node.input(0), shape);
}

StatusOr<ValueId> ImportUnsqueeze(NodeImporter& node) {
  const Shape input = node.shape(node.input(0));
  HONE_ASSIGN_OR_RETURN(const Shape axes, node.Ints("axes", 1, 13));
  HONE_ASSIGN_OR_RETURN(const std::vector<bool> added, MarkAxes(axes, input.size() + axes.size()));
  Shape shape;
  auto next = input.begin();
  for (const bool is_new : added) shape.push_back(is_new ? 1 : *next++);
  return node.Reshaped(node.input(0), shape);
}

StatusOr<ValueId> ImportTranspose(NodeImporter& node) {
  const Shape input = node.shape(node.input(0));
  Shape reversed(input.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Shape permutation = node.Take<Shape>("perm").value_or(reversed);
  if (!std::ranges::is_permutation(permutation, reversed)) {
    return BadInput("perm {} does not permute the axes of {}", ToString(permutation),
                    ToString(input));
  }
  Shape shape;
  for (const int64_t axis : permutation) shape.push_back(input[axis]);
  return node.Emit(Transpose{permutation}, {node.input(0)}, shape);
}

StatusOr<ValueId> ImportConcat(NodeImporter& node) {
  Shape shape = node.shape(node.input(0));
  const std::optional<int64_t> given = node.Take<int64_t>("axis");
  if (!given) return BadInput("attribute 'axis' is missing");
  HONE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(*given, shape.size()));
  int64_t extent = 0;
  for (const ValueId input : node.inputs()) {
    const Shape part = node.shape(input);
    if (part.size() == shape.size()) shape[axis] = part[axis];
    if (part != shape) {
      return BadInput("cannot join {} and {} on axis {}", ToString(node.shape(node.input(0))),
                      ToString(part), axis);
    }
    extent += part[axis];
  }
  shape[axis] = extent;
  return node.Emit(Concat{axis}, node.inputs(), shape);
}

StatusOr<ValueId> ImportShape(NodeImporter& node) {
  const Shape input = node.shape(node.input(0));
  const int64_t rank = std::ssize(input);
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position(node.Int("start", 0));
  const int64_t end = std::max(start, position(node.Int("end", rank)));
  return node.Constant(
      Tensor::Of(DType::kInt64, {end - start}, Shape(input.begin() + start, input.begin() + end)));
}

// Exporters pick extents out of a Shape with it.
StatusOr<ValueId> ImportGather(NodeImporter& node) {
  const std::optional<Tensor> data = node.constant(node.input(0));
  const std::optional<Tensor> indices = node.constant(node.input(1));
  if (!data || !indices || data->shape().size() != 1 || indices->type().dtype != DType::kInt64) {
    return BadInput("only a constant list with constant int64 indices is supported");
  }
  HONE_RETURN_IF_ERROR(NormalizeAxis(node.Int("axis", 0), 1).status());
  const int64_t length = data->shape()[0];
  const int64_t size = SizeOf(data->type().dtype);
  std::string bytes;
  for (const int64_t index : indices->values<int64_t>()) {
    if (index < -length || index >= length) return BadInput("index {} is out of range", index);
    bytes.append(data->bytes(), (index < 0 ? index + length : index) * size, size);
  }
  return node.Constant(Tensor({data->type().dtype, indices->shape()}, std::move(bytes)));
}

}  // namespace

std::vector<OnnxOperator> ShapeOperators() {
  return {{"Concat", 1, kAnyNumber, ImportConcat}, {"Constant", 0, 0, ImportConstant},
          {"Dropout", 1, 3, ImportDropout},        {"Flatten", 1, 1, ImportFlatten},
          {"Gather", 2, 2, ImportGather},          {"Identity", 1, 1, ImportIdentity},
          {"Reshape", 2, 2, ImportReshape},        {"Shape", 1, 1, ImportShape},
          {"Squeeze", 1, 2, ImportSqueeze},        {"Transpose", 1, 1, ImportTranspose},
          {"Unsqueeze", 1, 2, ImportUnsqueeze}};
}

}  // namespace hone
