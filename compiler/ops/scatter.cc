// Operators that write updates into a copy of their input.
#include <algorithm>

#include "compiler/ops/gather.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/window.h"

namespace hone {
namespace {

using Kind = Routine::Kind;

// The operands of a scatter routine.
struct Scattering {
  ValueId rows;
  ValueId positions;
  ValueId updates;
};

// Carried out in `dtype`.
Formula Scattered(GraphBuilder& g, Kind kind, const Scattering& s, DType dtype) {
  return g.In(
      g.Emit(Routine{kind},
             {g.Map(Cast(g.In(s.rows), dtype)), s.positions, g.Map(Cast(g.In(s.updates), dtype))},
             {dtype, g.shape(s.rows)}));
}

// Of an element and its updates. Whole numbers round down.
Formula MeanOf(GraphBuilder& g, const Scattering& s) {
  const DType wide = IsFloat(g.dtype(s.rows)) ? DType::kFloat64 : DType::kInt64;
  const Formula sum = Scattered(g, Kind::kScatterAdd, s, wide);
  const Formula terms = Scattered(g, Kind::kScatterAdd,
                                  {g.Fill({g.shape(s.rows)[0], 1}, 1, wide), s.positions,
                                   g.Fill({g.size(s.positions), 1}, 1, wide)},
                                  wide);
  const Formula mean = sum / terms;
  return IsFloat(wide) ? mean : mean - Cast(Less(sum, mean * terms), wide);
}

Formula Updated(GraphBuilder& g, const std::string& reduction, const Scattering& s) {
  const DType dtype = g.dtype(s.rows);
  if (reduction == "none") return Scattered(g, Kind::kScatter, s, dtype);
  if (reduction == "mean") return MeanOf(g, s);
  const std::map<std::string, Kind> kinds = {{"add", Kind::kScatterAdd},
                                             {"mul", Kind::kScatterMul},
                                             {"max", Kind::kScatterMax},
                                             {"min", Kind::kScatterMin}};
  return Scattered(g, kinds.at(reduction), s, dtype == DType::kBool ? DType::kInt32 : dtype);
}

// The data are seen as rows of `width`, and `positions` says which row each update is for.
ValueId Scatter(NodeImporter& node, GraphBuilder& g, ValueId positions, int64_t width) {
  const std::string reduction =
      node.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  const ValueId data = node.input(0);
  const ValueId updates = node.input(2);
  if (g.dtype(updates) != g.dtype(data)) Refuse("the data and the updates differ in type");
  if (g.size(updates) == 0) return data;
  const int64_t count = g.size(positions);
  const ValueId listed = g.Masked(g.Map(Cast(g.In(positions), DType::kInt64)), g.Whole(-1));
  const Scattering s = {g.Reshaped(data, {g.size(data) / width, width}),
                        g.Reshaped(listed, {count}),
                        g.Reshaped(g.Unbounded(updates), {count, width})};
  return g.Reshaped(g.Map(Cast(Updated(g, reduction, s), g.dtype(data))), g.shape(data));
}

// The first `axes` axes of the indices are those of the updates, and only they may be bounded.
void MatchLengths(const NodeImporter& node, GraphBuilder& g, int axes) {
  if (g.length(node.input(0))) RefuseLength();
  for (const size_t input : {1, 2}) {
    const std::optional<Length> length = g.length(node.input(input));
    if (!length) continue;
    if (length->axis >= axes) RefuseLength();
    g.Expect(g.Map(Equal(g.In(length->count), g.In(g.Extent(node.input(3 - input), length->axis)))),
             "the indices and the updates differ in length");
  }
}

Results ImportScatterNd(NodeImporter& node, GraphBuilder& g) {
  const Shape data = g.shape(node.input(0));
  Shape shape = g.shape(node.input(1));
  if (shape.empty() || shape.back() < 1 || shape.back() > std::ssize(data))
    Refuse("indices {} do not fit {}", ToString(shape), ToString(data));
  const auto slice = data.begin() + shape.back();
  shape.pop_back();
  shape.insert(shape.end(), slice, data.end());
  if (shape != g.shape(node.input(2)))
    Refuse("the updates are {}, not {}", ToString(g.shape(node.input(2))), ToString(shape));
  MatchLengths(node, g, g.rank(node.input(1)) - 1);
  return Scatter(node, g, FlatPositions(g, node.input(1), {data.begin(), slice}),
                 ElementCount({slice, data.end()}));
}

Results ImportScatterElements(NodeImporter& node, GraphBuilder& g) {
  const Shape data = g.shape(node.input(0));
  const int rank = g.rank(node.input(0));
  const int axis = node.Axis(0, rank);
  const Shape shape = g.shape(node.input(1));
  bool fits = shape.size() == data.size() && shape == g.shape(node.input(2));
  for (int other = 0; fits && other < rank; ++other)
    fits = other == axis || shape[other] <= data[other];
  if (!fits)
    Refuse("indices {} and updates {} do not fit {}", ToString(shape),
           ToString(g.shape(node.input(2))), ToString(data));
  MatchLengths(node, g, rank);
  const Shape strides = DenseStrides(data);
  const ValueId indices = g.CheckedPositions(node.input(1), data[axis]);
  ValueId flat = g.Map(Cast(g.In(indices), DType::kInt64) * static_cast<double>(strides[axis]));
  for (int other = 0; other < rank; ++other) {
    if (other == axis) continue;
    const ValueId own =
        g.Bounded(g.Positions(shape[other], other, rank), other, g.Extent(indices, other));
    flat = g.Map(g.In(flat) + g.In(own) * static_cast<double>(strides[other]));
  }
  return Scatter(node, g, flat, 1);
}

Results ImportMaxUnpool(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  CheckImage(g.type(x));
  Shape shape = g.shape(x);
  if (g.shape(node.input(1)) != shape) Refuse("the values and the indices differ in shape");
  for (int axis = 2;
       const Window& window : ImportWindows(node, shape, node.Need<Shape>("kernel_shape"))) {
    shape[axis++] =
        (window.input - 1) * window.stride + window.span() - window.pad_begin - window.pad_end;
  }
  Require(CheckShape(shape));
  // The standard counts the indices in the inferred shape, and ONNX Runtime in the given one.
  if (node.has_input(2) && node.Ints("output_shape", 2) != shape) {
    Refuse("an output_shape other than {} is not supported", ToString(shape));
  }
  const int64_t total = ElementCount(shape);
  const ValueId positions =
      g.Map(Cast(g.In(g.CheckedPositions(node.input(1), total)), DType::kInt64));
  const Scattering s = {g.Fill({total, 1}, 0, DType::kFloat32), g.Reshaped(positions, {g.size(x)}),
                        g.Reshaped(x, {g.size(x), 1})};
  return g.Reshaped(g.Map(Updated(g, "none", s)), shape);
}

}  // namespace

std::vector<OnnxOperator> ScatterOperators() {
  return {
      {"MaxUnpool", 2, 3, ImportMaxUnpool, "float32 and float16; output_shape is the inferred one"},
      {"Scatter", 3, 3, ImportScatterElements},
      {"ScatterElements", 3, 3, ImportScatterElements},
      {"ScatterND", 3, 3, ImportScatterNd}};
}

}  // namespace hone
