// The builder's account of axes whose extent depends on the data.
#include <algorithm>

#include "compiler/ops/graph_builder.h"

namespace hone {
namespace {

constexpr const char* kTwoAxes =
    "only one axis of a tensor may have a length that depends on the data";

// An input of a formula, and the axes, counted from the last, along which it is looked up.
struct Leaf {
  ValueId value;
  std::vector<int> looked_up;

  bool LooksUp(int axis) const { return std::ranges::count(looked_up, axis) > 0; }
};

void CollectLeaves(const Formula& formula, const std::vector<int>& looked_up,
                   std::vector<Leaf>& leaves) {
  if (formula.op == Formula::Op::kInput) leaves.push_back({formula.index, looked_up});
  for (const Formula& argument : formula.arguments) {
    std::vector<int> axes = looked_up;
    if (formula.op == Formula::Op::kAt && &argument == formula.arguments.data())
      axes.push_back(formula.index);
    CollectLeaves(argument, axes, leaves);
  }
}

int64_t Before(const Shape& shape, int axis) {
  return ElementCount(Shape(shape.begin(), shape.begin() + axis));
}

}  // namespace

std::optional<Length> GraphBuilder::length(ValueId value) const {
  const auto found = lengths_.find(value);
  return found == lengths_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<ValueId> GraphBuilder::count(ValueId value, int axis) const {
  const std::optional<Length> own = length(value);
  return own && own->axis == axis ? std::optional(own->count) : std::nullopt;
}

Intervals GraphBuilder::intervals(ValueId value) {
  constant(value);
  return KnownIntervals(value);
}

Intervals GraphBuilder::KnownIntervals(ValueId value) const {
  if (const auto found = intervals_.find(value); found != intervals_.end()) return found->second;
  Intervals all(size(value), Interval::Of(dtype(value)));
  if (const std::optional<Tensor>& known = graph_.values[value].constant) {
    for (int64_t index = 0; index < size(value); ++index)
      all[index] = {known->Whole(index), known->Whole(index)};
  }
  return all;
}

ValueId GraphBuilder::Narrowed(const Node& node) {
  const ValueId output = node.outputs[0];
  const auto followed = [&](ValueId value) {
    return HasIntervals(graph_.values[value].type) && !length(value);
  };
  if (!followed(output) || !std::ranges::all_of(node.inputs, followed)) return output;
  std::vector<Intervals> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back(KnownIntervals(input));
  const Intervals& found = intervals_[output] = Propagate(graph_, node, inputs);
  if (!std::ranges::all_of(found, &Interval::fixed)) return output;
  Shape values;
  for (const Interval& each : found) values.push_back(each.low);
  return Constant(Tensor::FromWholes(type(output), values));
}

ValueId GraphBuilder::Extent(ValueId value, int axis) {
  const std::optional<ValueId> real = count(value, axis);
  return real ? *real : Whole(shape(value).at(axis));
}

ValueId GraphBuilder::Extents(ValueId value) {
  if (!length(value)) return Wholes(shape(value));
  std::vector<ValueId> extents;
  extents.reserve(rank(value));
  for (int axis = 0; axis < rank(value); ++axis)
    extents.push_back(Reshaped(Extent(value, axis), {1}));
  return Joined(extents, 0);
}

ValueId GraphBuilder::Bounded(ValueId value, int axis, ValueId count) {
  const int64_t extent = shape(value).at(axis);
  count = Reshaped(count, {});
  if (const Interval given = intervals(count)[0];
      dtype(count) != DType::kInt64 || given.low < 0 || given.high > extent) {
    const Formula wide = Cast(In(count), DType::kInt64);
    count = Map(Clip(wide, wide.Like(0), wide.Like(static_cast<double>(extent))));
  }
  const Interval real = intervals(count)[0];
  value = Sliced(value, axis, 0, real.high);
  if (real.fixed() || size(value) == 0) return value;
  if (length(value)) Refuse(kTwoAxes);
  // A bound of 1 would pass for an axis that broadcasts.
  if (real.high == 1) value = Joined({value, value}, axis);
  return Alias(value, Length{axis, count});
}

ValueId GraphBuilder::Alias(ValueId value, std::optional<Length> as) {
  const ValueId alias = graph_.AddNode(name_, Reshape{}, {value}, type(value));
  if (as) lengths_[alias] = *as;
  return alias;
}

ValueId GraphBuilder::Unbounded(ValueId value) {
  return length(value) ? Alias(value, std::nullopt) : value;
}

ValueId GraphBuilder::Masked(ValueId value, ValueId fill) {
  const std::optional<Length> own = length(value);
  if (!own) return value;
  const ValueId positions =
      Positions(shape(value)[own->axis], own->axis, rank(value), DType::kInt32);
  const ValueId limit = Map(Cast(In(own->count), DType::kInt32));
  return Map(Select(Less(In(positions), In(limit)), In(Unbounded(value)), In(fill)));
}

ValueId GraphBuilder::Settled(ValueId value, int64_t extent) {
  const std::optional<Length> own = length(value);
  if (!own) return value;
  Expect(Map(Equal(In(own->count), In(Whole(extent)))),
         fmt::format("axis {} does not have a length of {}", own->axis, extent));
  return Sliced(Unbounded(value), own->axis, 0, extent);
}

void GraphBuilder::Match(std::optional<Length>& common, const Length& other) {
  if (!common) common = other;
  if (common->axis != other.axis) Refuse(kTwoAxes);
  if (common->count == other.count) return;
  Expect(Map(Equal(In(common->count), In(other.count))), "the lengths of its inputs differ");
}

std::optional<Length> GraphBuilder::LengthOf(const Formula& formula, int result_rank) {
  if (lengths_.empty()) return std::nullopt;
  std::vector<Leaf> leaves;
  CollectLeaves(formula, {}, leaves);
  std::optional<Length> common;
  for (const Leaf& leaf : leaves) {
    const std::optional<Length> own = length(leaf.value);
    if (!own) continue;
    if (leaf.LooksUp(rank(leaf.value) - 1 - own->axis)) RefuseLength();
    Match(common, {own->axis + result_rank - rank(leaf.value), own->count});
  }
  for (const Leaf& leaf : leaves) {
    if (common && !length(leaf.value) && !leaf.LooksUp(result_rank - 1 - common->axis) &&
        WithRank(shape(leaf.value), result_rank)[common->axis] != 1) {
      RefuseLength();
    }
  }
  return common;
}

std::optional<Length> GraphBuilder::ReducedLength(const Formula& formula, const Shape& axes) {
  const std::optional<Length> own = LengthOf(formula, static_cast<int>(Domain(formula).size()));
  return own && std::ranges::count(axes, own->axis) > 0 ? own : std::nullopt;
}

// The axis may merge with, or split from, the axes after it. Those before it would leave gaps.
std::optional<Length> GraphBuilder::ReshapedLength(ValueId value, const Shape& wanted) {
  const std::optional<Length> own = length(value);
  if (!own) return own;
  const int64_t bound = shape(value)[own->axis];
  for (int axis = 0; axis < std::ssize(wanted); ++axis) {
    if (wanted[axis] == 1 || Before(wanted, axis) != Before(shape(value), own->axis)) continue;
    if (wanted[axis] == bound) return Length{axis, own->count};
    if (wanted[axis] % bound == 0)
      return Length{axis, Map(In(own->count) * In(Whole(wanted[axis] / bound)))};
    if (bound % wanted[axis] != 0) break;
    const Formula group = In(Whole(bound / wanted[axis]));
    const ValueId groups = Map(In(own->count) / group);
    Expect(Map(Equal(In(groups) * group, In(own->count))),
           "the input's length does not fit the new shape");
    return Length{axis, groups};
  }
  RefuseLength();
}

ValueId GraphBuilder::JoinedWithoutGaps(const std::vector<ValueId>& parts, int axis) {
  std::vector<ValueId> wholes;
  wholes.reserve(parts.size());
  for (const ValueId part : parts) wholes.push_back(count(part, axis) ? Unbounded(part) : part);
  const ValueId all = Joined(wholes, axis);
  const Formula position = In(Positions(shape(all)[axis], axis, rank(all)));
  ValueId source = position.index;
  ValueId total = Whole(0);
  int64_t start = 0;
  for (const ValueId part : parts) {
    source = Map(Select(Less(position, In(total)), In(source),
                        position - In(total) + static_cast<double>(start)));
    total = Map(In(total) + In(Extent(part, axis)));
    start += shape(part)[axis];
  }
  return Bounded(Map(At(In(all), rank(all) - 1 - axis, In(source))), axis, total);
}

void RefuseLength() {
  Refuse(
      "an input's length depends on the data, which is not supported for this use of the operator");
}

}  // namespace hone
