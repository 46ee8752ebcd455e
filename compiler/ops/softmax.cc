#include "compiler/ops/softmax.h"

#include "compiler/ops/operators.h"
#include "compiler/ops/reduce.h"

namespace hone {
namespace {

// At most zero, so that its exponential cannot overflow.
Formula BelowPeak(GraphBuilder& g, ValueId x, const Shape& axes) {
  return g.In(x) - g.In(g.Reduced(Reduce::Kind::kMax, g.In(x), axes));
}

ValueId LogSoftmax(GraphBuilder& g, ValueId x, const Shape& axes) {
  const Formula shifted = BelowPeak(g, x, axes);
  const ValueId sum = g.Reduced(Reduce::Kind::kSum, Exp(shifted), axes);
  return g.Map(shifted - g.In(g.Map(Logarithm(g.In(sum)))));
}

ValueId Hardmax(GraphBuilder& g, ValueId x, const Shape& axes) {
  const ValueId winner = ExtremePosition(g, Reduce::Kind::kMax, x, axes, false);
  return g.Map(Cast(Equal(g.In(PositionsAmong(g, x, axes)), g.In(winner)), g.dtype(x)));
}

template <auto kNormalize>
Results ImportSoftmax(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  const int rank = g.rank(x);
  const Shape axes =
      node.opset() < 13 ? AxesFrom(node.Axis(1, rank), rank) : Shape{node.Axis(-1, rank)};
  return g.size(x) == 0 ? x : kNormalize(g, x, axes);
}

}  // namespace

ValueId Softmax(GraphBuilder& g, ValueId x, const Shape& axes) {
  const Formula power = g.In(g.Map(Exp(BelowPeak(g, x, axes))));
  const ValueId sum = g.Reduced(Reduce::Kind::kSum, power, axes);
  return g.Map(power * g.In(g.Map(1 / g.In(sum))));
}

std::vector<OnnxOperator> SoftmaxOperators() {
  return {{"Hardmax", 1, 1, ImportSoftmax<Hardmax>},
          {"LogSoftmax", 1, 1, ImportSoftmax<LogSoftmax>},
          {"Softmax", 1, 1, ImportSoftmax<Softmax>}};
}

}  // namespace hone
