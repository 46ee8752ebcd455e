// The few operations from which every ONNX operator is built. Each checks its arguments, and
// refuses (see refusal.h) what a model should not have asked for. Axes are not negative here.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/ops/refusal.h"

namespace hone {

// Set above the largest real models, with their recurrent layers unrolled.
inline constexpr int64_t kMaxNodes = 2'000'000;

class GraphBuilder {
 public:
  explicit GraphBuilder(Graph& graph) : graph_(graph) {}

  // What the nodes that follow are called.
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

  // A float16 tensor is widened to float32.
  ValueId Constant(const Tensor& tensor);
  ValueId Wholes(const Shape& values, DType dtype = DType::kInt64);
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
  // Fails the run with `message` unless all of the bools `holds` are true.
  void Expect(ValueId holds, const std::string& message);

  // An empty result is a constant. So is a small one whose inputs are.
  ValueId Emit(Op op, std::vector<ValueId> inputs, const TensorType& type);

 private:
  // A stage whose formulas are written over values, as a node.
  ValueId EmitStage(Stage stage, const Shape& shape);
  Shape Domain(const Formula& formula) const;

  Graph& graph_;
  std::string name_;
  // For each static value that is not computed yet, its node.
  std::map<ValueId, size_t> pending_;
  int64_t folding_work_ = 0;
};

}  // namespace hone
