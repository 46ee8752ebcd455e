#include "compiler/ops/reduce.h"

#include <algorithm>
#include <cmath>

#include "compiler/ops/operators.h"
#include "compiler/ops/pool.h"

namespace hone {
namespace {

using Kind = Reduce::Kind;

Shape WithoutAxes(const Shape& shape, const Shape& axes) {
  Shape result;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::count(axes, axis) == 0) result.push_back(shape[axis]);
  }
  return result;
}

ValueId KeptOrDropped(NodeImporter& node, GraphBuilder& g, ValueId reduced, const Shape& axes) {
  if (node.Int("keepdims", 1) != 0) return reduced;
  return g.Reshaped(reduced, WithoutAxes(g.shape(reduced), axes));
}

// One input and its axes, which may hold no values.
struct Reduction {
  GraphBuilder& g;
  ValueId input;
  Shape axes;

  Formula x() const { return g.In(input); }
  Formula Of(Kind kind, const Formula& term) const {
    if (g.size(input) > 0) return g.In(g.Reduced(kind, term, axes));
    Shape shape = g.shape(input);
    for (const int64_t axis : axes) shape[axis] = 1;
    return g.In(g.Map(g.In(g.Neutral(kind, term.dtype)), shape));
  }
  Formula Sum(const Formula& term) const { return Of(Kind::kSum, term); }
};

// Roots and logarithms of whole numbers are taken in float64.
Formula Real(const Formula& x) { return IsFloat(x.dtype) ? x : Cast(x, DType::kFloat64); }

Formula Mean(const Reduction& r) {
  GraphBuilder& g = r.g;
  if (g.size(r.input) == 0) return r.Sum(r.x()) / 0;
  if (g.dtype(r.input) == DType::kFloat32 && g.rank(r.input) == kImageRank &&
      std::ranges::is_permutation(r.axes, Shape{kHeightAxis, kWidthAxis})) {
    return g.In(GlobalPool(g, r.input, Pool::Kind::kAverage));
  }
  return g.In(g.Mean(IsFloat(r.x().dtype) ? r.x() : Cast(r.x(), DType::kInt64), r.axes));
}

Formula LogSumExp(const Reduction& r) {
  const Formula x = Real(r.x());
  const Formula most = r.Of(Kind::kMax, x);
  const Formula shift = r.g.In(r.g.Map(Select(Less(Abs(most), x.Like(HUGE_VAL)), most, x.Like(0))));
  return Logarithm(r.Sum(Exp(x - shift))) + shift;
}

OnnxOperator ReduceOperator(const char* name, Formula (*result)(const Reduction&),
                            int axes_input_since = 18) {
  const auto import = [=](NodeImporter& node, GraphBuilder& g) -> Results {
    const ValueId x = node.input(0);
    Shape axes = NormalizeAxes(node.Ints("axes", 1, axes_input_since), g.rank(x));
    const bool none_if_empty =
        node.opset() >= axes_input_since && node.Int("noop_with_empty_axes", 0) != 0;
    if (axes.empty() && !none_if_empty) axes = Iota(g.rank(x));
    return KeptOrDropped(node, g, g.Map(Cast(result({g, x, axes}), g.dtype(x))), axes);
  };
  return {name, 1, 2, import, "The axes are fixed"};
}

template <Kind kKind>
Formula Plain(const Reduction& r) {
  return r.Of(kKind, r.x());
}

template <Kind kKind>
Results ImportArgExtreme(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  const int axis = node.Axis(0, g.rank(x));
  if (g.shape(x)[axis] == 0) Refuse("axis {} is empty", axis);
  const ValueId position =
      ExtremePosition(g, kKind, x, {axis}, node.Int("select_last_index", 0) != 0);
  return KeptOrDropped(node, g, g.Map(Cast(g.In(position), DType::kInt64)), {axis});
}

}  // namespace

Shape AxesFrom(int first, int rank) {
  const Shape all = Iota(rank);
  return {all.begin() + first, all.end()};
}

ValueId PositionsAmong(GraphBuilder& g, ValueId x, const Shape& axes) {
  Shape shape(g.rank(x), 1);
  for (const int64_t axis : axes) shape[axis] = g.shape(x)[axis];
  return g.Reshaped(g.Positions(ElementCount(shape), 0, 1, DType::kInt32), shape);
}

ValueId ExtremePosition(GraphBuilder& g, Kind kind, ValueId x, const Shape& axes, bool last) {
  ValueId positions = PositionsAmong(g, x, axes);
  if (const std::optional<Length> length = g.length(x); length && axes == Shape{length->axis}) {
    g.Expect(g.Map(Less(g.In(g.Whole(0)), g.In(length->count))), "the axis is empty");
    positions = g.Bounded(positions, length->axis, length->count);
  }
  const Formula value = g.In(x);
  Formula found = Equal(value, g.In(g.Reduced(kind, value, axes)));
  if (IsFloat(value.dtype)) found = Or(found, Not(Equal(value, value)));
  const Formula loser = g.In(positions).Like(last ? 0 : static_cast<double>(g.size(positions) - 1));
  return g.Reduced(last ? Kind::kMax : Kind::kMin, Select(found, g.In(positions), loser), axes);
}

std::vector<OnnxOperator> ReduceOperators() {
  return {
      {"ArgMax", 1, 1, ImportArgExtreme<Kind::kMax>},
      {"ArgMin", 1, 1, ImportArgExtreme<Kind::kMin>},
      ReduceOperator("ReduceL1", [](const Reduction& r) { return r.Sum(Abs(r.x())); }),
      ReduceOperator("ReduceL2",
                     [](const Reduction& r) { return Sqrt(r.Sum(Real(r.x()) * Real(r.x()))); }),
      ReduceOperator("ReduceLogSum",
                     [](const Reduction& r) { return Logarithm(r.Sum(Real(r.x()))); }),
      ReduceOperator("ReduceLogSumExp", LogSumExp),
      ReduceOperator("ReduceMax", Plain<Kind::kMax>),
      ReduceOperator("ReduceMean", Mean),
      ReduceOperator("ReduceMin", Plain<Kind::kMin>),
      ReduceOperator("ReduceProd", Plain<Kind::kProduct>),
      ReduceOperator("ReduceSum", Plain<Kind::kSum>, 13),
      ReduceOperator("ReduceSumSquare", [](const Reduction& r) { return r.Sum(r.x() * r.x()); }),
  };
}

}  // namespace hone
