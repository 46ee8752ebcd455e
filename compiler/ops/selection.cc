// Operators that pick elements by their values.
#include <algorithm>

#include "compiler/ops/gather.h"
#include "compiler/ops/operators.h"

namespace hone {
namespace {

using Kind = Routine::Kind;

ValueId ScalarInput(const NodeImporter& node, GraphBuilder& g, size_t index, DType dtype,
                    const char* name) {
  if (g.size(node.input(index)) != 1 || g.dtype(node.input(index)) != dtype)
    Refuse("'{}' must be one {}", name, Name(dtype));
  return g.Reshaped(node.input(index), {});
}

Formula Between(const Formula& low, const Formula& x, const Formula& high) {
  return Not(Or(Less(x, low), Less(high, x)));
}

Results ImportTopK(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  if (g.dtype(x) == DType::kBool) Refuse("bools have no order");
  const int axis = node.Axis(-1, g.rank(x));
  const Kind kind = node.Int("largest", 1) != 0 ? Kind::kLargest : Kind::kSmallest;
  node.Int("sorted", 1);  // A sorted result does for both.
  const ValueId k = node.opset() < 10 ? g.Whole(node.Need<int64_t>("k"))
                                      : ScalarInput(node, g, 1, DType::kInt64, "K");
  const ValueId extent = g.Extent(x, axis);
  g.Expect(g.Map(Between(g.In(k).Like(0), g.In(k), g.In(extent))),
           "K is negative, or more than the axis has");

  Shape shape = g.shape(x);
  Shape lines = {ElementCount(Shape(shape.begin(), shape.begin() + axis)), shape[axis],
                 ElementCount(Shape(shape.begin() + axis + 1, shape.end()))};
  const ValueId whole = g.Unbounded(x);
  const ValueId values = g.Reshaped(whole, lines);
  lines[1] = shape[axis] = std::clamp<int64_t>(g.intervals(k)[0].high, 0, shape[axis]);
  const ValueId positions =
      g.Reshaped(g.Emit(Routine{kind}, {values, extent}, {DType::kInt64, lines}), shape);
  Results results = {GatherElements(g, whole, axis, positions), positions};
  const std::optional<Length> length = g.length(x);
  for (ValueId& result : results) {
    result = g.Bounded(result, axis, k);
    if (length && length->axis != axis) result = g.Bounded(result, length->axis, length->count);
  }
  return results;
}

// Each box as its low corner and its high one.
ValueId Corners(GraphBuilder& g, ValueId boxes, bool centred) {
  const Formula first = g.In(g.Sliced(boxes, 2, 0, 2));
  const Formula second = g.In(g.Sliced(boxes, 2, 2, 2));
  return g.Joined({g.Map(centred ? first - second * 0.5 : Min(first, second)),
                   g.Map(centred ? first + second * 0.5 : Max(first, second))},
                  2);
}

Results ImportNonMaxSuppression(NodeImporter& node, GraphBuilder& g) {
  const ValueId boxes = node.input(0);
  const ValueId scores = node.input(1);
  const Shape shape = g.shape(scores);
  if (shape.size() != 3 || g.type(boxes) != TensorType{DType::kFloat32, {shape[0], shape[2], 4}} ||
      g.dtype(scores) != DType::kFloat32) {
    Refuse("boxes {} and scores {} do not fit each other", ToString(g.type(boxes)),
           ToString(g.type(scores)));
  }
  if ((g.length(boxes) && !g.count(boxes, 1)) || (g.length(scores) && !g.count(scores, 2)))
    RefuseLength();
  const int64_t format = node.Int("center_point_box", 0);
  if (format != 0 && format != 1) Refuse("center_point_box must be 0 or 1");
  const auto given = [&](size_t index) {
    return node.has_input(index) && g.size(node.input(index)) > 0;
  };
  const ValueId most =
      given(2) ? ScalarInput(node, g, 2, DType::kInt64, "max_output_boxes_per_class") : g.Whole(0);
  const Formula overlap = g.In(given(3) ? ScalarInput(node, g, 3, DType::kFloat32, "iou_threshold")
                                        : g.Fill({}, 0, DType::kFloat32));
  const ValueId count = g.Extent(boxes, 1);
  g.Expect(g.Map(Between(overlap.Like(0), overlap, overlap.Like(1))),
           "iou_threshold is not from 0 to 1");
  g.Expect(g.Map(Equal(g.In(count), g.In(g.Extent(scores, 2)))),
           "boxes and scores differ in length");

  const int64_t rows =
      shape[0] * shape[1] * std::clamp<int64_t>(g.intervals(most)[0].high, 0, shape[2]);
  if (rows == 0) return g.Fill({0, 3}, 0, DType::kInt64);
  std::vector<ValueId> inputs = {Corners(g, g.Unbounded(boxes), format == 1), g.Unbounded(scores),
                                 count, most, overlap.index};
  if (given(4)) inputs.push_back(ScalarInput(node, g, 4, DType::kFloat32, "score_threshold"));
  const ValueId table = g.Emit(Routine{Kind::kSuppress}, inputs, {DType::kInt64, {rows + 1, 3}});
  // The last row stays within the bound, so that the table can be a model's output without a copy.
  return g.Bounded(table, 0, g.Sliced(g.Sliced(table, 0, rows, 1), 1, 2, 1));
}

// The row-major positions, as int32, at which `flags` is true.
ValueId TruePositions(GraphBuilder& g, ValueId flags) {
  const int64_t size = g.size(flags);
  if (size == 0) return g.Wholes({}, DType::kInt32);
  const ValueId flat = g.Reshaped(g.Masked(flags, g.Fill({}, 0, DType::kBool)), {size});
  const ValueId order = g.Emit(Routine{Kind::kCompact}, {flat}, {DType::kInt32, {size + 1}});
  return g.Bounded(g.Sliced(order, 0, 0, size), 0, g.Sliced(order, 0, size, 1));
}

Results ImportNonZero(NodeImporter& node, GraphBuilder& g) {
  const Shape shape = g.shape(node.input(0));
  const ValueId flat = TruePositions(g, g.Map(Cast(node.In(0), DType::kBool)));
  const ValueId row = g.Reshaped(flat, {1, g.size(flat)});
  if (shape.empty() || g.size(flat) == 0) {
    return g.Map(Cast(g.In(row), DType::kInt64), {std::max<int64_t>(std::ssize(shape), 1), 1});
  }
  std::vector<ValueId> rows(shape.size());
  Formula rest = g.In(row);
  for (size_t axis = shape.size(); axis-- > 0;) {
    const auto extent = static_cast<double>(shape[axis]);
    const Formula outer = axis > 0 ? g.In(g.Map(rest / extent)) : rest.Like(0);
    rows[axis] = g.Map(Cast(rest - outer * extent, DType::kInt64));
    rest = outer;
  }
  return g.Joined(rows, 0);
}

Results ImportCompress(NodeImporter& node, GraphBuilder& g) {
  ValueId data = node.input(0);
  const ValueId condition = node.input(1);
  if (g.rank(condition) != 1 || g.dtype(condition) != DType::kBool)
    Refuse("the condition must be a list of bools");
  const std::optional<int64_t> given = node.Take<int64_t>("axis");
  if (!given) data = g.Reshaped(data, {g.size(data)});
  const int axis = NormalizeAxis(given.value_or(0), g.rank(data));
  const ValueId shared = g.Map(Min(g.In(g.Extent(condition, 0)), g.In(g.Extent(data, axis))));
  const ValueId positions = TruePositions(g, g.Bounded(g.Unbounded(condition), 0, shared));
  return Gather(g, g.count(data, axis) ? g.Unbounded(data) : data, axis, positions);
}

}  // namespace

std::vector<OnnxOperator> SelectionOperators() {
  return {{"Compress", 2, 2, ImportCompress},
          {"NonMaxSuppression", 2, 5, ImportNonMaxSuppression},
          {"NonZero", 1, 1, ImportNonZero},
          {"TopK", 1, 2, ImportTopK}};
}

}  // namespace hone
