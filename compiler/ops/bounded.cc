#include "compiler/ops/bounded.h"

#include <algorithm>
#include <set>

#include "compiler/ops/operators.h"
#include "compiler/ops/slice.h"

namespace hone {
namespace {

// Prepares the node for `plain`, the operator's own importer, or does without it.
using Adapter = Results (*)(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g);

// The longest axis that may come of a shape that is computed in a run.
constexpr int64_t kMostExtent = int64_t{1} << 24;

// For importers that leave all to the builder's primitives, which follow lengths or refuse them.
Results AsItIs(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  return plain.import(node, g);
}

// For operators that treat each position of the bounded axis apart, and leave it where it is.
Results PositionByPosition(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g,
                           int leading_axes) {
  const std::optional<Length> length = g.length(node.input(0));
  const auto bounded = [&](ValueId value) { return g.length(value).has_value(); };
  if (std::any_of(node.inputs().begin() + 1, node.inputs().end(), bounded) ||
      (length && length->axis >= leading_axes))
    RefuseLength();
  node.Replace(0, g.Unbounded(node.input(0)));
  Results results = plain.import(node, g);
  for (ValueId& result : results)
    result = length ? g.Bounded(result, length->axis, length->count) : result;
  return results;
}

Results ImageByImage(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  return PositionByPosition(plain, node, g, 1);
}

Results AdaptMatMul(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  return PositionByPosition(plain, node, g,
                            g.rank(node.input(1)) <= 2 ? g.rank(node.input(0)) - 1 : 0);
}

Results AdaptGemm(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  return PositionByPosition(plain, node, g,
                            node.Peek("transA", 0) == 0 && g.rank(node.input(0)) > 1 ? 1 : 0);
}

Results AdaptGather(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  const ValueId data = node.input(0);
  if (const auto count = g.count(data, NormalizeAxis(node.Peek("axis", 0), g.rank(data)))) {
    node.Replace(1, g.CheckedPositions(node.input(1), g.In(*count), "the real length of its axis"));
    node.Replace(0, g.Unbounded(data));
  }
  return plain.import(node, g);
}

Results AdaptGatherNd(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  const ValueId data = node.input(0);
  const std::optional<Length> length = g.length(data);
  const Shape indices = g.shape(node.input(1));
  const int64_t batch = node.Peek("batch_dims", 0);
  if (length && !indices.empty() && batch >= 0 && length->axis >= batch &&
      length->axis - batch < indices.back()) {
    node.Replace(1, g.CheckedPositions(node.input(1),
                                       g.In(g.Sliced(g.Extents(data), 0, batch, indices.back())),
                                       "the real length of its axis"));
    node.Replace(0, g.Unbounded(data));
  }
  return plain.import(node, g);
}

// The updates go into the data at its bound, once the indices are known to be inside its length.
Results AdaptScatter(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  const ValueId data = node.input(0);
  const ValueId indices = node.input(1);
  const std::optional<Length> length = g.length(data);
  if (!length) return plain.import(node, g);
  const std::string limit = "the real length of its axis";
  if (plain.name == std::string("ScatterND")) {
    const int64_t axes = g.rank(indices) == 0 ? 0 : g.shape(indices).back();
    if (length->axis >= axes) RefuseLength();
    node.Replace(1,
                 g.CheckedPositions(indices, g.In(g.Sliced(g.Extents(data), 0, 0, axes)), limit));
  } else if (NormalizeAxis(node.Peek("axis", 0), g.rank(data)) == length->axis) {
    node.Replace(1, g.CheckedPositions(indices, g.In(length->count), limit));
  } else if (g.rank(indices) == g.rank(data)) {
    g.Expect(g.Map(Not(Less(g.In(length->count), g.In(g.Extent(indices, length->axis))))),
             "the indices are longer than the data");
  }
  node.Replace(0, g.Unbounded(data));
  return g.Bounded(plain.import(node, g)[0], length->axis, length->count);
}

Results AdaptRoiAlign(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  const std::optional<Length> length = g.length(node.input(1));
  const std::optional<Length> other = g.length(node.input(2));
  if (g.length(node.input(0)) || length.has_value() != other.has_value()) RefuseLength();
  if (!length || !other) return plain.import(node, g);
  if (length->axis != 0 || other->axis != 0) RefuseLength();
  g.Expect(g.Map(Equal(g.In(length->count), g.In(other->count))),
           "the boxes and their batch indices differ in length");
  for (const size_t input : {1, 2}) {
    node.Replace(input, g.Masked(node.input(input), g.Fill({}, 0, g.dtype(node.input(input)))));
  }
  return g.Bounded(plain.import(node, g)[0], 0, length->count);
}

Results AdaptSize(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  if (!g.length(node.input(0))) return plain.import(node, g);
  return g.Reshaped(g.Reduced(Reduce::Kind::kProduct, g.In(g.Extents(node.input(0))), {0}), {});
}

Results AdaptSqueeze(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  if (const std::optional<Length> length = g.length(x)) {
    const Shape axes = NormalizeAxes(NodeImporter(node).Ints("axes", 1, 13), g.rank(x));
    if (std::ranges::count(axes, length->axis) > 0) node.Replace(0, g.Settled(x, 1));
    if (axes.empty())
      g.Expect(g.Map(Not(Equal(g.In(length->count), g.In(g.Whole(1))))),
               "a length of 1 would change the rank; name the axes to squeeze");
  }
  return plain.import(node, g);
}

ValueId Element(GraphBuilder& g, ValueId list, int64_t index) {
  return g.Map(Cast(g.In(g.Reshaped(g.Sliced(list, 0, index, 1), {})), DType::kInt64));
}

bool IsShortList(const GraphBuilder& g, ValueId value) {
  return g.rank(value) == 1 && HasIntervals(g.type(value)) && !g.length(value);
}

// A shape of which one extent is known only in a run.
struct OpenShape {
  Shape bounds;
  Length length;
};

std::optional<OpenShape> ReadOpenShape(GraphBuilder& g, ValueId list) {
  if (g.is_static(list) || !IsShortList(g, list)) return std::nullopt;
  const Intervals extents = g.intervals(list);
  const auto open = std::ranges::find(extents, false, &Interval::fixed);
  if (std::ranges::count(extents, false, &Interval::fixed) != 1 || open->high > kMostExtent)
    return std::nullopt;
  const auto axis = static_cast<int>(open - extents.begin());
  OpenShape shape = {{}, {axis, Element(g, list, axis)}};
  for (const Interval& extent : extents) shape.bounds.push_back(extent.high);
  g.Expect(g.Map(Less(g.In(g.Whole(-1)), g.In(shape.length.count))), "an extent is negative");
  return shape;
}

Results AdaptConstantOfShape(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  const std::optional<OpenShape> shape = ReadOpenShape(g, node.input(0));
  if (!shape) return plain.import(node, g);
  node.Replace(0, g.Wholes(shape->bounds));
  return g.Bounded(plain.import(node, g)[0], shape->length.axis, shape->length.count);
}

Results AdaptExpand(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  const std::optional<OpenShape> shape = ReadOpenShape(g, node.input(1));
  if (!shape) return plain.import(node, g);
  const ValueId frame =
      g.Bounded(g.Fill(shape->bounds, 1, DType::kBool), shape->length.axis, shape->length.count);
  return g.Map(Select(g.In(frame), node.In(0), node.In(0)));
}

// How many steps it takes to cover `span`.
ValueId StepsOver(GraphBuilder& g, const Formula& span, int64_t step) {
  const Formula size = g.In(g.Whole(std::abs(step)));
  return g.Map((Max(span.Like(0), span) + (size - 1)) / size);
}

Results AdaptRange(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  const DType dtype = g.dtype(node.input(0));
  if (IsFloat(dtype) || (g.is_static(node.input(0)) && g.is_static(node.input(1))))
    return plain.import(node, g);
  const int64_t step = Truncate(node.FixedScalar("delta", 2));
  const auto wide = [&](size_t index) {
    return Cast(g.In(g.Reshaped(node.input(index), {})), DType::kInt64);
  };
  if (step == 0 || step == INT64_MIN) Refuse("delta cannot be {}", step);
  const ValueId count = StepsOver(g, step > 0 ? wide(1) - wide(0) : wide(0) - wide(1), step);
  const int64_t bound = g.intervals(count)[0].high;
  if (bound > kMostExtent) return plain.import(node, g);
  return g.Bounded(g.Map(Cast(g.In(g.Positions(bound, 0, 1)) * wide(2) + wide(0), dtype)), 0,
                   count);
}

// The entry that stands for the bounded axis is one computed in the run, a 0 in its place, or -1.
Results AdaptReshape(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  const std::optional<Length> length = g.length(x);
  if (!length) return plain.import(node, g);
  const ValueId list = node.input(1);
  if (!IsShortList(g, list)) RefuseLength();
  const Intervals given = g.intervals(list);
  const int64_t bound = g.shape(x)[length->axis];
  const int64_t inferred = std::ranges::find(given, Interval{-1, -1}) - given.begin();
  const int64_t computed = std::ranges::find(given, false, &Interval::fixed) - given.begin();
  const int64_t rank = std::ssize(given);
  if (std::ranges::count(given, false, &Interval::fixed) > 1) RefuseLength();
  Shape shape;
  for (const Interval& extent : given)
    shape.push_back(extent.fixed() ? extent.low : (inferred < rank ? bound : -1));
  const bool copied = length->axis < rank && shape[length->axis] == 0;
  const int64_t open = computed < rank ? computed : (copied ? length->axis : inferred);
  if (open == rank) {
    Require(CheckShape(shape));
    if (ElementCount(shape) == 0) RefuseLength();
    node.Replace(0, g.Settled(x, ElementCount(shape) / (g.size(x) / bound)));
    return plain.import(node, g);
  }
  node.Replace(1, g.Wholes(shape));
  const ValueId result = plain.import(node, g)[0];
  const std::optional<ValueId> count = g.count(result, static_cast<int>(open));
  if (!count) RefuseLength();
  if (computed < rank)
    g.Expect(g.Map(Equal(g.In(*count), g.In(Element(g, list, computed)))),
             "the input's length does not fit the new shape");
  return result;
}

ValueId SliceAxis(GraphBuilder& g, ValueId value, int axis, ValueId start, ValueId end,
                  int64_t step) {
  const int64_t bound = g.shape(value)[axis];
  if (bound == 0) return value;
  step = std::clamp(step, -bound, bound);
  const Formula extent = g.In(g.Extent(value, axis));
  const auto place = [&](ValueId position, double lowest) {
    const Formula at = g.In(position);
    return g.Map(Min(step > 0 ? extent : extent - 1,
                     Max(at.Like(lowest), Select(Less(at, at.Like(0)), at + extent, at))));
  };
  start = place(start, 0);
  const std::optional<Tensor> fixed_end = g.constant(end);
  end = fixed_end && RunsToStart(fixed_end->Whole(0), step) ? g.Whole(-1)
                                                            : place(end, step > 0 ? 0 : -1);
  const ValueId count =
      StepsOver(g, step > 0 ? g.In(end) - g.In(start) : g.In(start) - g.In(end), step);
  const int64_t most = std::min(g.intervals(count)[0].high, bound);
  const ValueId whole = g.count(value, axis) ? g.Unbounded(value) : value;
  if (const Interval first = g.intervals(start)[0]; first.fixed())
    return g.Bounded(g.Sliced(whole, axis, first.low, most, step), axis, count);
  const ValueId positions =
      g.Map(g.In(g.Positions(most, axis, g.rank(value))) * static_cast<double>(step) + g.In(start));
  return g.Bounded(g.Map(At(g.In(whole), g.rank(value) - 1 - axis, g.In(positions))), axis, count);
}

Results AdaptSlice(const OnnxOperator& plain, NodeImporter& node, GraphBuilder& g) {
  ValueId value = node.input(0);
  const bool attributes = node.opset() < 10;
  if (!g.length(value) &&
      (attributes || (g.is_static(node.input(1)) && g.is_static(node.input(2)))))
    return plain.import(node, g);
  const ValueId starts = attributes ? g.Wholes(node.Need<Shape>("starts")) : node.input(1);
  const ValueId ends = attributes ? g.Wholes(node.Need<Shape>("ends")) : node.input(2);
  if (!IsShortList(g, starts) || !IsShortList(g, ends))
    Refuse("starts and ends must be lists of whole numbers, one for each axis");
  const auto [axes, steps] = SlicedAxes(node, g.rank(value), g.size(starts), g.size(ends));
  for (int64_t index = 0; index < std::ssize(axes); ++index) {
    value = SliceAxis(g, value, static_cast<int>(axes[index]), Element(g, starts, index),
                      Element(g, ends, index), steps[index]);
  }
  return value;
}

const std::map<std::string, Adapter>& Adapters() {
  static const auto kAdapters = [] {
    std::map<std::string, Adapter> all = {{"ConstantOfShape", AdaptConstantOfShape},
                                          {"Expand", AdaptExpand},
                                          {"Gather", AdaptGather},
                                          {"GatherElements", AdaptGather},
                                          {"GatherND", AdaptGatherNd},
                                          {"Gemm", AdaptGemm},
                                          {"MatMul", AdaptMatMul},
                                          {"Range", AdaptRange},
                                          {"Reshape", AdaptReshape},
                                          {"RoiAlign", AdaptRoiAlign},
                                          {"Scatter", AdaptScatter},
                                          {"ScatterElements", AdaptScatter},
                                          {"ScatterND", AdaptScatter},
                                          {"Size", AdaptSize},
                                          {"Slice", AdaptSlice},
                                          {"Squeeze", AdaptSqueeze}};
    for (const char* name : {"AveragePool", "BatchNormalization", "Conv", "ConvTranspose",
                             "GlobalAveragePool", "GlobalMaxPool", "MaxPool"})
      all[name] = ImageByImage;
    for (const char* name :
         {"Compress", "Concat", "ConcatFromSequence", "Flatten", "Identity", "Loop",
          "NonMaxSuppression", "NonZero", "SequenceConstruct", "SequenceInsert", "Shape", "Split",
          "TopK", "Transpose", "Unsqueeze"}) {
      all[name] = AsItIs;
    }
    for (const auto family : {ReduceOperators, SoftmaxOperators}) {
      for (const OnnxOperator& op : family()) all[op.name] = AsItIs;
    }
    return all;
  }();
  return kAdapters;
}

bool TakesSequence(const std::string& name, size_t input) {
  if (name == "Loop") return input >= 2;
  return input == 0 &&
         (name == "Identity" || name == "ConcatFromSequence" || name.starts_with("Sequence"));
}

}  // namespace

Results ImportNode(const OnnxOperator& op, NodeImporter& node, GraphBuilder& g) {
  const auto adapter = Adapters().find(op.name);
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    const ValueId input = node.inputs()[index];
    if (g.items(input) != nullptr && !TakesSequence(op.name, index))
      Refuse("input {} is a sequence, not a tensor", index);
    if (g.length(input) && adapter == Adapters().end() && !IsElementwise(op.name)) RefuseLength();
  }
  return adapter == Adapters().end() ? op.import(node, g) : adapter->second(op, node, g);
}

std::vector<std::string> OperatorsTakingLengths() {
  std::vector<std::string> names;
  for (const auto& [name, adapter] : Adapters()) names.push_back(name);
  return names;
}

}  // namespace hone
