#include "compiler/ops/graph_builder.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/graph/quantization.h"
#include "compiler/reference/interpreter.h"

namespace hone {
namespace {

// Shape arithmetic is folded at once. The rest is left to a pass, which the reference skips.
constexpr int64_t kSmallWork = 256;
constexpr int64_t kMostFoldingWork = int64_t{1} << 25;
constexpr int64_t kMostPositions = int64_t{1} << 24;

}  // namespace

bool GraphBuilder::is_static(ValueId value) const {
  return graph_.values[value].constant || pending_.contains(value);
}

std::optional<Tensor> GraphBuilder::constant(ValueId value) {
  std::set<size_t> needed;
  for (std::vector<ValueId> open = {value}; !open.empty();) {
    const auto found = pending_.find(open.back());
    open.pop_back();
    if (found == pending_.end()) continue;
    const Node& node = graph_.nodes[*needed.insert(found->second).first];
    pending_.erase(found);
    open.insert(open.end(), node.inputs.begin(), node.inputs.end());
    folding_work_ += FoldingWork(graph_, node);
    if (folding_work_ > kMostFoldingWork) {
      Refuse("its shapes and indices take over {} steps to compute", kMostFoldingWork);
    }
  }
  for (const size_t node : needed) FoldNode(graph_, graph_.nodes[node]);
  return graph_.values[value].constant;
}

ValueId GraphBuilder::Constant(const Tensor& tensor) {
  Require(CheckShape(tensor.shape()));
  if (tensor.type().dtype != DType::kFloat16) return graph_.AddConstant(name_, tensor);
  return Constant(Tensor::FromDoubles({DType::kFloat32, tensor.shape()}, tensor.ToDoubles()));
}

ValueId GraphBuilder::Wholes(const Shape& values, DType dtype) {
  return Constant(Tensor::FromWholes({dtype, {std::ssize(values)}}, values));
}

ValueId GraphBuilder::Fill(const Shape& shape, double value, DType dtype) {
  return Map(Formula::Literal(value, dtype), shape);
}

ValueId GraphBuilder::Positions(int64_t count, int axis, int rank, DType dtype) {
  if (count < 0 || count > kMostPositions) {
    Refuse("an axis of {} is over the limit of {} for this operator", count, kMostPositions);
  }
  Shape shape(rank, 1);
  shape[axis] = count;
  // Long runs are computed. As constants, they would let a tiny file pass for a large model, and so
  // claim the time that folding allows one.
  constexpr int64_t kRow = 4096;
  if (count <= kRow) return Reshaped(Wholes(Iota(count), dtype), shape);
  const int64_t rows = (count + kRow - 1) / kRow;
  const Formula starts = In(Positions(rows, 0, 2, dtype)) * kRow;
  const ValueId all = Map(starts + In(Positions(kRow, 1, 2, dtype)));
  return Reshaped(Sliced(Reshaped(all, {rows * kRow}), 0, 0, count), shape);
}

ValueId GraphBuilder::Emit(Op op, std::vector<ValueId> inputs, const TensorType& type) {
  if (std::ranges::any_of(inputs, [&](ValueId input) { return lengths_.contains(input); }))
    RefuseLength();
  return Append(std::move(op), std::move(inputs), type, std::nullopt);
}

ValueId GraphBuilder::Append(Op op, std::vector<ValueId> inputs, const TensorType& type,
                             std::optional<Length> as) {
  Require(CheckShape(type.shape));
  if (type.bytes() == 0) return Constant(Tensor(type, ""));
  if (std::ssize(graph_.nodes) >= kMaxNodes) Refuse("the model needs over {} steps", kMaxNodes);
  if (std::ranges::any_of(inputs, [&](ValueId input) { return size(input) == 0; })) {
    Refuse("an empty input is not supported here");
  }
  const bool fixed = std::ranges::all_of(inputs, [&](ValueId input) { return is_static(input); });
  const bool centered =
      (std::holds_alternative<Reshape>(op) || std::holds_alternative<Transpose>(op)) &&
      is_centered(inputs[0]);
  const ValueId output = graph_.AddNode(name_, std::move(op), std::move(inputs), type);
  const Node& node = graph_.nodes.back();
  // However few they are, quantised weights must stay codes.
  if (fixed && FoldingWork(graph_, node) <= kSmallWork && !AsDequantization(node) &&
      FoldNode(graph_, node)) {
    graph_.nodes.pop_back();
  } else if (fixed) {
    pending_[output] = graph_.nodes.size() - 1;
  }
  if (as) lengths_[output] = *as;
  if (centered) centered_.insert(output);
  return fixed || centered || AsDequantization(node) ? output : Narrowed(node);
}

ValueId GraphBuilder::Center(const Formula& codes, const Formula& zero) {
  return *centered_.insert(Map(Centered(codes, zero))).first;
}

Shape GraphBuilder::Domain(const Formula& formula) const {
  HONE_CHECK(formula.size() <= kMaxFormulaSize);
  Require(CheckTypes(formula));
  return Required(ShapeOf(formula, [&](ValueId value) { return shape(value); }));
}

ValueId GraphBuilder::EmitStage(Stage stage, const Shape& shape) {
  const std::optional<Length> as = LengthOf(stage.elementwise() ? stage.epilogue : stage.prologue,
                                            static_cast<int>(shape.size()));
  Node node;
  for (Formula* formula : {&stage.prologue, &stage.epilogue}) {
    *formula = formula->Renumbered([&](ValueId value) { return node.InputIndex(value); });
  }
  const DType dtype = stage.epilogue.dtype;
  return Append(Compute{{std::move(stage)}}, node.inputs, {dtype, shape}, as);
}

ValueId GraphBuilder::Map(const Formula& formula, const Shape& at_least) {
  const Shape result = Required(Broadcast(Domain(formula), at_least));
  Require(CheckShape(result));
  if (formula.op == Formula::Op::kInput && ElementCount(result) == size(formula.index)) {
    return Reshaped(formula.index, result);
  }
  return EmitStage(Stage::Elementwise(formula), result);
}

ValueId GraphBuilder::Reduced(Reduce::Kind kind, const Formula& formula, const Shape& axes) {
  if (formula.dtype == DType::kBool) {
    return Map(Cast(In(Reduced(kind, Cast(formula, DType::kInt32), axes)), DType::kBool));
  }
  Reduce reduce = {kind, Domain(formula), Domain(formula)};
  Require(CheckShape(reduce.input));
  for (const int64_t axis : axes) reduce.output.at(axis) = 1;
  if (reduce.input == reduce.output) return Map(formula);
  if (ReducedLength(formula, axes)) {
    const ValueId terms = Map(formula);
    return Reduced(kind, In(Masked(terms, Neutral(kind, formula.dtype))), axes);
  }
  // A lookup needs a kernel of its own.
  const Formula term = formula.Uses(Formula::Op::kAt) ? In(Map(formula)) : formula;
  return EmitStage({reduce, term, -1, Formula::Result(term.dtype), term.dtype}, reduce.output);
}

ValueId GraphBuilder::Mean(const Formula& formula, const Shape& axes) {
  const ValueId sum = Reduced(Reduce::Kind::kSum, formula, axes);
  const int64_t terms = ElementCount(Domain(formula)) / std::max<int64_t>(size(sum), 1);
  if (const std::optional<Length> own = ReducedLength(formula, axes)) {
    const ValueId count = Map(In(own->count) * In(Whole(terms / Domain(formula)[own->axis])));
    return Map(In(sum) / Cast(In(count), formula.dtype));
  }
  return Map(In(sum) / static_cast<double>(terms));
}

ValueId GraphBuilder::Neutral(Reduce::Kind kind, DType dtype) {
  const bool lowest = kind == Reduce::Kind::kMax;
  if (!lowest && kind != Reduce::Kind::kMin)
    return Fill({}, kind == Reduce::Kind::kSum ? 0 : 1, dtype);
  if (IsFloat(dtype)) return Fill({}, lowest ? -HUGE_VAL : HUGE_VAL, dtype);
  const Interval all = Interval::Of(dtype);
  return Constant(Tensor::FromWholes({dtype, {}}, {lowest ? all.low : all.high}));
}

ValueId GraphBuilder::Reshaped(ValueId value, const Shape& shape) {
  Require(CheckShape(shape));
  if (shape == graph_.shape(value)) return value;
  if (ElementCount(shape) != size(value)) {
    Refuse("cannot reshape {} to {}", ToString(graph_.shape(value)), ToString(shape));
  }
  if (const std::optional<Tensor> tensor = graph_.values[value].constant) {
    return Constant(tensor->Reshaped(shape));
  }
  return Append(Reshape{}, {value}, {dtype(value), shape}, ReshapedLength(value, shape));
}

ValueId GraphBuilder::Transposed(ValueId value, const Shape& permutation) {
  const Shape axes = Iota(rank(value));
  if (!std::ranges::is_permutation(permutation, axes)) {
    Refuse("perm {} does not permute the axes of {}", ToString(permutation),
           ToString(shape(value)));
  }
  if (permutation == axes) return value;
  std::optional<Length> as = length(value);
  if (as) as->axis = static_cast<int>(Inverse(permutation)[as->axis]);
  return Append(Transpose{permutation}, {value},
                {dtype(value), Permuted(shape(value), permutation)}, as);
}

ValueId GraphBuilder::Sliced(ValueId value, int axis, int64_t start, int64_t count, int64_t step) {
  TensorType result = type(value);
  const int64_t extent = std::exchange(result.shape.at(axis), count);
  if (this->count(value, axis) && (count != extent || step != 1)) RefuseLength();
  if (count == 0) return Append(Slice{axis, 0, 1}, {value}, result, std::nullopt);
  if (count == 1) step = 1;
  const auto inside = [&](int64_t position) { return position >= 0 && position < extent; };
  if (!inside(count - 1) || !inside(start) || step == 0 || step < -extent || step > extent ||
      !inside(start + (count - 1) * step)) {
    Refuse("{} positions from {} do not fit axis {} of {}", count, start, axis,
           ToString(shape(value)));
  }
  if (step == 1 && count == extent) return value;
  if (step > 0) return Append(Slice{axis, start, step}, {value}, result, length(value));
  const Formula positions = In(Positions(count, axis, rank(value))) * static_cast<double>(step);
  return Map(
      At(In(value), rank(value) - 1 - axis, In(Map(positions + static_cast<double>(start)))));
}

ValueId GraphBuilder::Joined(const std::vector<ValueId>& values, int axis) {
  TensorType result = type(values.at(0));
  std::vector<ValueId> parts;
  int64_t extent = 0;
  for (const ValueId value : values) {
    // Exporters stand for "nothing yet" with an empty list, whatever the rank.
    if (shape(value) == Shape{0}) continue;
    if (extent == 0 && result.shape == Shape{0}) result = type(value);
    if (axis < rank(value) && rank(value) == std::ssize(result.shape))
      result.shape[axis] = shape(value)[axis];
    if (axis >= rank(value) || dtype(value) != result.dtype || shape(value) != result.shape) {
      Refuse("cannot join {} and {} on axis {}", ToString(type(values[0])), ToString(type(value)),
             axis);
    }
    extent += result.shape[axis];
    if (size(value) > 0) parts.push_back(value);
  }
  if (parts.size() == 1) return parts[0];
  if (axis < std::ssize(result.shape)) result.shape[axis] = extent;
  if (std::ranges::any_of(parts, [&](ValueId part) { return count(part, axis).has_value(); }))
    return JoinedWithoutGaps(parts, axis);
  std::optional<Length> common;
  for (const ValueId part : parts) {
    const std::optional<Length> own = length(part);
    if (own.has_value() != length(parts[0]).has_value()) RefuseLength();
    if (own) Match(common, *own);
  }
  return Append(Concat{axis}, parts, result, common);
}

ValueId GraphBuilder::Padded(ValueId value, int axis, int64_t before, int64_t after,
                             std::optional<ValueId> fill) {
  const int64_t extent = shape(value).at(axis);
  if (std::min(before, after) < -kMaxElements || std::max(before, after) > kMaxElements ||
      extent + before + after < 0) {
    Refuse("pads of {} and {} do not fit an axis of {}", before, after, extent);
  }
  const auto border = [&](int64_t width) {
    Shape part = shape(value);
    part[axis] = width;
    return Map(fill ? In(*fill) : In(value).Like(0), part);
  };
  const int64_t total = extent + before + after;
  const int64_t begin = std::clamp<int64_t>(before, 0, total);
  const int64_t end = std::clamp<int64_t>(before + extent, begin, total);
  return Joined(
      {border(begin), Sliced(value, axis, begin - before, end - begin), border(total - end)}, axis);
}

ValueId GraphBuilder::Taken(ValueId value, int axis, const Shape& positions) {
  const int64_t count = std::ssize(positions);
  const int64_t step = count > 1 ? positions[1] - positions[0] : 1;
  const auto uneven = [&](int64_t a, int64_t b) { return b - a != step; };
  if (step > 0 && std::ranges::adjacent_find(positions, uneven) == positions.end()) {
    return Sliced(value, axis, count > 0 ? positions[0] : 0, count, step);
  }
  Shape along(rank(value), 1);
  along[axis] = count;
  return Map(
      At(In(value), rank(value) - 1 - axis, In(Reshaped(Wholes(positions, DType::kInt32), along))));
}

ValueId GraphBuilder::CheckedPositions(ValueId indices, int64_t extent) {
  return CheckedPositions(indices, Formula::Literal(static_cast<double>(extent), DType::kInt64),
                          fmt::format("an axis of {}", extent));
}

ValueId GraphBuilder::CheckedPositions(ValueId indices, const Formula& extent,
                                       const std::string& description) {
  if (dtype(indices) != DType::kInt64 && dtype(indices) != DType::kInt32) {
    Refuse("indices must be int32 or int64, not {}", Name(dtype(indices)));
  }
  const Formula index = In(indices);
  const Formula limit = Cast(extent, index.dtype);
  Expect(Map(And(Less(-1 - limit, index), Less(index, limit))),
         "an index is outside " + description);
  return Map(Select(Less(index, index.Like(0)), index + limit, index));
}

void GraphBuilder::Expect(ValueId holds, const std::string& message) {
  if (size(holds) == 0) return;
  const ValueId all = Reshaped(Reduced(Reduce::Kind::kMin, In(holds), Iota(rank(holds))), {});
  if (const std::optional<Tensor> known = constant(all)) {
    if (known->Whole(0) == 0) Refuse("{}", message);
    return;
  }
  graph_.nodes.push_back({name_, Assert{message}, {all}, {}});
}

}  // namespace hone
