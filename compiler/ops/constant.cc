// Operators whose results are known when compiling.
#include <algorithm>
#include <cmath>

#include "compiler/ops/operators.h"

namespace hone {
namespace {

Results ImportConstant(NodeImporter& node, GraphBuilder& g) {
  if (auto value = node.Take<Tensor>("value")) return g.Constant(*value);
  if (auto value = node.Take<int64_t>("value_int")) return g.Reshaped(g.Wholes({*value}), {});
  if (auto values = node.Take<Shape>("value_ints")) return g.Wholes(*values);
  if (auto value = node.Take<float>("value_float")) return g.Fill({}, *value, DType::kFloat32);
  if (auto values = node.Take<std::vector<float>>("value_floats")) {
    return g.Constant(Tensor::Of(DType::kFloat32, {std::ssize(*values)}, *values));
  }
  Refuse("only numeric values are supported");
}

Results ImportConstantOfShape(NodeImporter& node, GraphBuilder& g) {
  const std::optional<Tensor> value = node.Take<Tensor>("value");
  const Shape shape = node.Ints("input", 0);
  if (!value) return g.Fill(shape, 0, DType::kFloat32);
  return g.Map(g.In(g.Reshaped(g.Constant(*value), {})), shape);
}

Results ImportShape(NodeImporter& node, GraphBuilder& g) {
  const int64_t rank = g.rank(node.input(0));
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position(node.Int("start", 0));
  const int64_t end = std::max(start, position(node.Int("end", rank)));
  return g.Sliced(g.Extents(node.input(0)), 0, start, end - start);
}

Results ImportSize(NodeImporter& node, GraphBuilder& g) {
  return g.Reshaped(g.Wholes({g.size(node.input(0))}), {});
}

Results ImportRange(NodeImporter& node, GraphBuilder& g) {
  node.Int("stash_type", 1);  // float16 is always computed in float32.
  const double start = node.FixedScalar("start", 0);
  const double count =
      std::ceil((node.FixedScalar("limit", 1) - start) / node.FixedScalar("delta", 2));
  if (!std::isfinite(count) || count > kMaxElements)
    Refuse("a range of {} elements is too long", count);
  const ValueId steps =
      g.Positions(static_cast<int64_t>(std::max(count, 0.0)), 0, 1, g.dtype(node.input(0)));
  return g.Map(g.In(steps) * g.In(g.Reshaped(node.input(2), {})) +
               g.In(g.Reshaped(node.input(0), {})));
}

Results ImportEyeLike(NodeImporter& node, GraphBuilder& g) {
  const TensorType type = g.type(node.input(0));
  if (type.shape.size() != 2) Refuse("the input {} is not a matrix", ToString(type.shape));
  const Formula diagonal =
      g.In(g.Positions(type.shape[1], 1, 2)) - g.In(g.Positions(type.shape[0], 0, 2));
  return g.Map(Cast(Equal(diagonal, g.In(g.Wholes({node.Int("k", 0)}))),
                    ComputedType(node.Int("dtype", static_cast<int>(type.dtype)))));
}

}  // namespace

std::vector<OnnxOperator> ConstantOperators() {
  return {{"Constant", 0, 0, ImportConstant}, {"ConstantOfShape", 1, 1, ImportConstantOfShape},
          {"EyeLike", 1, 1, ImportEyeLike},   {"Range", 3, 3, ImportRange},
          {"Shape", 1, 1, ImportShape},       {"Size", 1, 1, ImportSize}};
}

}  // namespace hone
