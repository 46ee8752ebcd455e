#include "compiler/templates/packing.h"

#include "compiler/templates/math.h"

namespace hone {
namespace {

// `to` is the vector's place in the panel's first row.
void StoreTerms(Builder& b, const Panels& panels, const Expr& to, const Expr& row,
                const Expr& value) {
  const Terms& terms = panels.terms;
  const DType dtype = terms.weights();
  Expr narrow = b.Let(value);
  if (dtype == DType::kFloat16) narrow = math::ToHalf(b, narrow);
  narrow = b.Let(dtype == DType::kBfloat16 ? ToType(narrow, dtype) : Convert(narrow, dtype));
  const int64_t count = terms.per_word();
  if (count == 1) return b.Store(Reinterpret(to + row * panels.width(), dtype), narrow);
  const Expr word = b.Let(row / count);
  const Expr corner =
      terms.matrices ? word / 2 * (2 * panels.width()) + word % 2 : word * panels.width();
  const Expr first =
      b.Let(Reinterpret(to + corner, dtype) + row % count * (terms.planar ? panels.lanes : 1));
  for (int lane = 0; lane < panels.lanes; ++lane) {
    const int64_t place =
        terms.matrices ? lane / 2 * panels.width() + int64_t{2} * (lane % 2) : lane;
    b.Store(first + place * (terms.planar ? 1 : count), Lane(narrow, lane));
  }
}

}  // namespace

Expr Panels::FirstSum(Builder& b, const Workload& workload, const Expr& panel,
                      int64_t vector) const {
  const Expr zero = terms.coded() ? ZeroPoint(b, workload) - terms.code_shift() : 0;
  if (zero.constant() == 0) return ir::Constant(0, lanes, terms.sums());
  const Expr all = Reinterpret(b.argument(workload.stage().weights), DType::kInt32) + totals();
  return b.Let(ir::Load(all + panel * width() + vector * lanes, {lanes}) *
               Splat(0 - zero, lanes, DType::kInt32));
}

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
      const Expr from = b.Let(Reinterpret(b.argument(0), weights.dtype) +
                              (place.first_filter + vector * panels.lanes) * strides[0]);
      const Expr to = b.Let(b.argument(1) + panel * panels.floats() + vector * panels.lanes);
      const bool coded = panels.terms.coded();
      const Expr total = coded ? b.Var(ir::Constant(0, panels.lanes, DType::kInt32)) : 0;
      b.For(panels.terms.per_word() > 1 ? panels.rows : 0, [&](const Expr& row) {
        b.Store(to + row * panels.width(), ir::Constant(0, panels.lanes));
      });
      b.For(weights.shape[kChannelAxis], [&](const Expr& channel) {
        fill(b, {channel,
                 [&](const Expr& y, const Expr& x) {
                   return ir::Load(from + channel * strides[1] + y * strides[2] + x * strides[3],
                                   filters);
                 },
                 [&](const Expr& row, const Expr& value) {
                   const Expr held = b.Let(value);
                   if (coded) b.Set(total, total + Convert(held, DType::kInt32));
                   StoreTerms(b, panels, to, b.Let(row), held);
                 }});
      });
      if (!coded) return;
      b.Store(Reinterpret(b.argument(1), DType::kInt32) + panels.totals() + panel * panels.width() +
                  vector * panels.lanes,
              total);
    });
  });
  return {std::move(kernel), {{pack}}, panels.total_bytes()};
}

}  // namespace hone
