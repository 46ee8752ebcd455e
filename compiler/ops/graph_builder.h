// The few operations from which every ONNX operator is built. Each checks its arguments, and
// refuses (see refusal.h) what a model should not have asked for. Axes are not negative here.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/ops/intervals.h"
#include "compiler/ops/refusal.h"

namespace hone {

// Set above the largest real models, with their recurrent layers unrolled.
inline constexpr int64_t kMaxNodes = 2'000'000;

// A region in the making. Its values are still those of the graph around it.
struct Body {
  std::vector<ValueId> parameters;
  std::vector<Node> nodes;
  std::vector<ValueId> results;
};

// For an operation that cannot follow a length that depends on the data.
[[noreturn]] void RefuseLength();

class GraphBuilder {
 public:
  explicit GraphBuilder(Graph& graph) : graph_(graph) {}

  // What the nodes that follow are called.
  const std::string& name() const { return name_; }
  void set_name(std::string name) { name_ = std::move(name); }

  TensorType type(ValueId value) const { return graph_.values[value].type; }
  Shape shape(ValueId value) const { return graph_.shape(value); }
  DType dtype(ValueId value) const { return graph_.values[value].type.dtype; }
  int rank(ValueId value) const { return static_cast<int>(graph_.shape(value).size()); }
  int64_t size(ValueId value) const { return ElementCount(graph_.shape(value)); }
  // Whether it follows from constants alone.
  bool is_static(ValueId value) const;
  // The contents of such a value, which are computed if need be.
  std::optional<Tensor> constant(ValueId value);

  // Whether it is int32 that the importer of an integer operator has Centered, or a view of that.
  bool is_centered(ValueId value) const { return centered_.contains(value); }
  ValueId Center(const Formula& codes, const Formula& zero);

  // A float16 tensor is widened to float32.
  ValueId Constant(const Tensor& tensor);
  ValueId Wholes(const Shape& values, DType dtype = DType::kInt64);
  ValueId Whole(int64_t value) {
    return Constant(Tensor::FromWholes({DType::kInt64, {}}, {value}));
  }
  ValueId Fill(const Shape& shape, double value, DType dtype);
  // 0 up to `count` along `axis` of a tensor that has `rank` axes and no other extent.
  ValueId Positions(int64_t count, int axis, int rank, DType dtype = DType::kInt64);

  // Formulas are written over values: Map(Exp(In(x) - In(y))). Fusion joins them later.
  Formula In(ValueId value) const { return Formula::Input(value, dtype(value)); }
  // The result has the shape that the inputs and `at_least` broadcast to.
  ValueId Map(const Formula& formula, const Shape& at_least = {});
  // Each of `axes` is left with an extent of 1.
  ValueId Reduced(Reduce::Kind kind, const Formula& formula, const Shape& axes);
  ValueId Mean(const Formula& formula, const Shape& axes);
  // What a reduction of no values gives.
  ValueId Neutral(Reduce::Kind kind, DType dtype);

  ValueId Reshaped(ValueId value, const Shape& shape);
  ValueId Transposed(ValueId value, const Shape& permutation);
  // `count` positions from `start`, `step` apart. The step may be negative.
  ValueId Sliced(ValueId value, int axis, int64_t start, int64_t count, int64_t step = 1);
  ValueId Joined(const std::vector<ValueId>& values, int axis);
  // Surrounds an axis with the scalar `fill`, or else with zeros. A negative amount crops.
  ValueId Padded(ValueId value, int axis, int64_t before, int64_t after,
                 std::optional<ValueId> fill = std::nullopt);
  // The slices of `axis` at `positions`, which must all be inside it.
  ValueId Taken(ValueId value, int axis, const Shape& positions);
  // A model's indices into an axis of `extent`, with negative ones counted from its end. One that
  // is out of range is refused, or fails the run.
  ValueId CheckedPositions(ValueId indices, int64_t extent);
  // The same for extents that are computed in the run.
  ValueId CheckedPositions(ValueId indices, const Formula& extent, const std::string& description);
  // Fails the run with `message` unless all of the bools `holds` are true.
  void Expect(ValueId holds, const std::string& message);

  // An empty result is a constant. So is a small one whose inputs are.
  ValueId Emit(Op op, std::vector<ValueId> inputs, const TensorType& type);

  // One axis of a value may be bounded: `shape` has its upper bound, which is at least 2, and its
  // real extent is computed in the run. The operations above follow it, or else refuse.
  std::optional<Length> length(ValueId value) const;
  // The count, if `axis` is the bounded one.
  std::optional<ValueId> count(ValueId value, int axis) const;
  // What the elements of a value that HasIntervals can be.
  Intervals intervals(ValueId value);
  // The real extent of one axis as a scalar, and those of all as a list.
  ValueId Extent(ValueId value, int axis);
  ValueId Extents(ValueId value);
  // The first `count` positions of an axis, or all that there are.
  ValueId Bounded(ValueId value, int axis, ValueId count);
  // The value at its bound, with anything, or the scalar `fill`, past its length.
  ValueId Unbounded(ValueId value);
  ValueId Masked(ValueId value, ValueId fill);
  // Fails the run unless the length is `extent`, which is then the axis's.
  ValueId Settled(ValueId value, int64_t extent);

  // A value that a region is given, or that its node gives. The interval is for a scalar.
  ValueId Parameter(const TensorType& type, std::optional<Interval> interval = std::nullopt);
  // The nodes that `build` makes go to `body`, and not into the graph. Returns its refusal.
  Status Record(Body& body, const std::function<void()>& build);
  // `inputs` pair up with each body's parameters. What else the bodies read is added to both.
  std::vector<ValueId> EmitRegions(Op op, std::vector<ValueId> inputs, std::vector<Body> bodies,
                                   const std::vector<TensorType>& types);

  // A value that only stands for a list of others. `items` is null for a tensor.
  ValueId Sequence(std::vector<ValueId> items);
  const std::vector<ValueId>* items(ValueId value) const;

 private:
  // As Emit, for a caller that has worked out the result's length from those of the inputs.
  ValueId Append(Op op, std::vector<ValueId> inputs, const TensorType& type,
                 std::optional<Length> as);
  // The node's output, or a constant if the intervals of its inputs leave it no choice.
  ValueId Narrowed(const Node& node);
  Intervals KnownIntervals(ValueId value) const;
  ValueId Alias(ValueId value, std::optional<Length> as);
  // Sets `common`, or has the run check that it equals `other`.
  void Match(std::optional<Length>& common, const Length& other);
  std::optional<Length> LengthOf(const Formula& formula, int result_rank);
  // The same, if it is along one of `axes`.
  std::optional<Length> ReducedLength(const Formula& formula, const Shape& axes);
  std::optional<Length> ReshapedLength(ValueId value, const Shape& wanted);
  ValueId JoinedWithoutGaps(const std::vector<ValueId>& parts, int axis);
  // A stage whose formulas are written over values, as a node.
  ValueId EmitStage(Stage stage, const Shape& shape);
  Shape Domain(const Formula& formula) const;

  Graph& graph_;
  std::string name_;
  // For each static value that is not computed yet, its node.
  std::map<ValueId, size_t> pending_;
  int64_t folding_work_ = 0;
  std::set<ValueId> centered_;
  std::map<ValueId, Length> lengths_;
  std::map<ValueId, Intervals> intervals_;
  std::map<ValueId, std::vector<ValueId>> sequences_;
};

}  // namespace hone
