#include "compiler/templates/packing.h"

namespace hone {

Panels::Place Panels::Locate(Builder& b, const Expr& panel) const {
  const Point at = Unflatten(b, panel, {groups, per_group()});
  const Expr first = b.Let(at[1] * width());
  return {at[0], first, b.Let(at[0] * group_filters + first)};
}

Expr Panels::Active(const Place& place, const Expr& vector) const {
  const int64_t in_last_panel = group_filters - (per_group() - 1) * width();
  if (((vector + 1) * lanes).constant().value_or(width()) <= in_last_panel) return lanes;
  return group_filters - place.first_in_group - vector * lanes;
}

Implementation WithPackedWeights(Kernel kernel, const Workload& workload, const Panels& panels,
                                 const std::function<void(Builder&, const PackingSite&)>& fill) {
  const Operand& weights = workload.inputs[workload.stage().weights];
  const Shape& strides = weights.strides;
  const Phase pack = MakePhase("pack", 1, panels.count(), [&](Builder& b, const Expr& panel) {
    const Panels::Place place = panels.Locate(b, panel);
    b.For(panels.vectors, [&](const Expr& vector) {
      const ir::Access filters = {panels.lanes, b.Let(panels.Active(place, vector)),
                                  std::max<int64_t>(strides[0], 1)};
      const Expr from =
          b.Let(b.argument(0) + (place.first_filter + vector * panels.lanes) * strides[0]);
      const Expr to = b.Let(b.argument(1) + panel * panels.floats() + vector * panels.lanes);
      b.For(weights.shape[kChannelAxis], [&](const Expr& channel) {
        fill(b, {channel,
                 [&](const Expr& y, const Expr& x) {
                   return ir::Load(from + channel * strides[1] + y * strides[2] + x * strides[3],
                                   filters);
                 },
                 [&](const Expr& row, const Expr& value) {
                   b.Store(to + row * panels.width(), value);
                 }});
      });
    });
  });
  return {std::move(kernel), {{pack}}, panels.total_bytes()};
}

}  // namespace hone
