#include "compiler/templates/folding.h"

#include <algorithm>
#include <cmath>

namespace hone {

Expr Folding::Neutral() const {
  const bool lowest = kind_ == Reduce::Kind::kMax;
  if (!lowest && kind_ != Reduce::Kind::kMin)
    return ir::Constant(kind_ == Reduce::Kind::kSum ? 0 : 1, lanes_, dtype_);
  if (IsFloat(dtype_)) return ir::Constant(lowest ? -INFINITY : INFINITY, lanes_, dtype_);
  const int64_t highest =
      dtype_ == DType::kUint8 ? UINT8_MAX : INT64_MAX >> (64 - 8 * SizeOf(dtype_));
  const Expr vector = ir::Splat(highest, lanes_, dtype_);
  return lowest ? Bitwise(ir::Operator::kBitXor, vector, ir::Splat(-1, lanes_, dtype_)) : vector;
}

Expr Folding::Combine(Builder& b, const Expr& sofar, const Expr& term) const {
  if (kind_ == Reduce::Kind::kSum) return sofar + term;
  if (kind_ == Reduce::Kind::kProduct) return sofar * term;
  const Expr value = b.Let(term);
  const Expr extreme = kind_ == Reduce::Kind::kMax ? Max(value, sofar) : Min(value, sofar);
  return IsFloat(dtype_) ? Select(Equal(value, value), extreme, value) : extreme;
}

Expr Folding::First(const Expr& count, const Expr& term) const {
  if (count.constant().value_or(0) >= lanes_) return term;
  return Select(ir::LaneNumbers(lanes_) < Splat(count, lanes_, DType::kInt32), term, Neutral());
}

Folding::Vectors Folding::Fold(Builder& b, const Range& range, int64_t count,
                               const std::function<Vectors(const Expr&)>& terms,
                               int64_t most_steps) const {
  constexpr int64_t kRun = 256;
  if (most_steps > kRun) {
    return Fold(b, {0, (range.end - range.begin + (kRun - 1)) / kRun}, count, [&](const Expr& run) {
      const Expr begin = b.Let(range.begin + run * kRun);
      return Fold(b, {begin, Min(begin + kRun, range.end)}, count, terms);
    });
  }
  Vectors sofar(count);
  for (Expr& each : sofar) each = b.Var(Neutral());
  b.For(range.begin, range.end, [&](const Expr& index) {
    const Vectors next = terms(index);
    for (int64_t chain = 0; chain < count; ++chain)
      b.Set(sofar[chain], Combine(b, sofar[chain], next[chain]));
  });
  return sofar;
}

const Operand& LargestInput(const Workload& workload) {
  return workload
      .inputs[std::ranges::max(workload.stage().prologue.Inputs(), std::less(), [&](int index) {
        return ElementCount(workload.inputs[index].shape);
      })];
}

}  // namespace hone
