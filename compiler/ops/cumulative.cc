// Running totals, in a step for each doubling of the distance that they cover.
#include <cmath>
#include <numbers>

#include "compiler/ops/operators.h"

namespace hone {
namespace {

struct Accumulation {
  Formula (*combine)(const Formula&, const Formula&);
  double neutral;
  bool exclusive = false;
  bool reverse = false;
};

ValueId Accumulated(GraphBuilder& g, ValueId x, int axis, const Accumulation& how) {
  if (g.size(x) == 0) return x;
  const ValueId neutral = g.Fill({}, how.neutral, g.dtype(x));
  const auto shifted = [&](int64_t distance) {
    if (how.reverse) distance = -distance;
    return g.Padded(x, axis, distance, -distance, neutral);
  };
  if (how.exclusive) x = shifted(1);
  for (int64_t distance = 1; distance < g.shape(x)[axis]; distance *= 2) {
    x = g.Map(how.combine(g.In(x), g.In(shifted(distance))));
  }
  return x;
}

template <Formula::Op kOp>
Results ImportCumulative(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  const int axis = NormalizeAxis(Truncate(node.FixedScalar("axis", 1)), g.rank(x));
  return Accumulated(
      g, x, axis,
      {[](const Formula& a, const Formula& b) { return Formula::Apply(kOp, {a, b}); },
       kOp == Formula::Op::kAdd ? 0 : 1, node.Int("exclusive", 0) != 0,
       node.Int("reverse", 0) != 0});
}

// Equal values are a case of their own, because infinities have no difference.
Formula LogAddExp(const Formula& a, const Formula& b) {
  return Select(Equal(a, b), a + std::numbers::ln2, Max(a, b) + Logarithm(Exp(-Abs(a - b)) + 1));
}

Results ImportLogCumSumExp(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  return Accumulated(g, x, node.Axis(0, g.rank(x)), {LogAddExp, -HUGE_VAL});
}

}  // namespace

std::vector<OnnxOperator> CumulativeOperators() {
  return {{"CumProd", 2, 2, ImportCumulative<Formula::Op::kMul>, "The axes are fixed"},
          {"CumSum", 2, 2, ImportCumulative<Formula::Op::kAdd>, "The axes are fixed"},
          {"LogCumSumExp", 1, 1, ImportLogCumSumExp}};
}

}  // namespace hone
