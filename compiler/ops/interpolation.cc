#include "compiler/ops/interpolation.h"

namespace hone {
namespace {

// Leaves room to weigh and mask one partial result, and to add it to another.
constexpr int kLargestPart = kMaxFormulaSize / 2 - 4;

Formula Terms(GraphBuilder& g, const Formula& source, std::span<const AxisTaps> axes,
              Formula::Op combine) {
  if (axes.empty()) return source;
  std::optional<Formula> total;
  for (const Tap& tap : axes[0].taps) {
    Formula term = Terms(g, At(source, axes[0].axis, g.In(tap.position)), axes.subspan(1), combine);
    if (tap.weight) term = term * g.In(*tap.weight);
    if (tap.inside) term = Select(g.In(*tap.inside), term, term.Like(0));
    total = total ? Formula::Apply(combine, {*total, term}) : term;
    if (total->size() > kLargestPart) total = g.In(g.Map(*total));
  }
  return total.value_or(source.Like(0));
}

}  // namespace

ValueId Interpolated(GraphBuilder& g, const Formula& source, std::span<const AxisTaps> axes,
                     Formula::Op combine) {
  return g.Map(Terms(g, source, axes, combine));
}

}  // namespace hone
