#include "compiler/templates/heap.h"

#include <bit>
#include <cmath>

namespace hone {

using ir::Expr;
using ir::Operator;
using ir::Wide;

Expr RankingKey(ir::Builder& b, const Expr& address) {
  const DType dtype = address.type().dtype;
  if (!IsFloat(dtype)) return b.Let(Wide(LoadScalar(address)));
  const bool single = dtype == DType::kFloat32;
  const Expr highest = Wide(single ? INT32_MAX : INT64_MAX);
  const Expr infinity =
      Wide(single ? std::bit_cast<int32_t>(HUGE_VALF) : std::bit_cast<int64_t>(HUGE_VAL));
  const Expr bits =
      b.Let(Wide(LoadScalar(Reinterpret(address, single ? DType::kInt32 : DType::kInt64))));
  const Expr size = b.Let(Bitwise(Operator::kBitAnd, bits, highest));
  // The sign is applied by arithmetic, since a branch on it could not be predicted.
  const Expr sign = b.Let(Bitwise(Operator::kShiftRight, bits, Wide(63)));
  return b.Let(Select(infinity < size, highest, Bitwise(Operator::kBitXor, size, sign) - sign));
}

Heap::Entry Heap::Get(const Expr& slot) const {
  const Expr key = b_.Let(LoadScalar(words_ + slot * 2));
  return {key, b_.Let(AsIndex(LoadScalar(words_ + slot * 2 + 1)))};
}

void Heap::Put(const Expr& slot, const Entry& entry) const {
  b_.Store(words_ + slot * 2, entry.key);
  b_.Store(words_ + slot * 2 + 1, entry.position);
}

Expr Heap::BelongsAbove(const Entry& a, const Entry& b) const {
  const Entry& better = top_ == Top::kBest ? a : b;
  const Entry& worse = top_ == Top::kBest ? b : a;
  return Bitwise(
      Operator::kBitOr, worse.key < better.key,
      Bitwise(Operator::kBitAnd, Equal(worse.key, better.key), better.position < worse.position));
}

void Heap::Arrange(const Expr& size) const {
  b_.For(size / 2, [&](const Expr& done) {
    const Expr slot = b_.Let(size / 2 - 1 - done);
    Sink(slot, Get(slot), size);
  });
}

void Heap::Sink(const Expr& slot, const Entry& entry, const Expr& size) const {
  const Expr hole = b_.Var(slot);
  const Expr left = b_.Var(slot * 2 + 1);
  b_.While(left < size, [&] {
    const Entry first = Get(left);
    const Entry second = Get(b_.Let(Min(left + 1, size - 1)));
    const Expr child = b_.Let(left + AsIndex(BelongsAbove(second, first)));
    const Entry upper = Get(child);
    const auto descend = [&] {
      Put(hole, upper);
      b_.Set(hole, child);
      b_.Set(left, child * 2 + 1);
    };
    b_.If(BelongsAbove(upper, entry), descend, [&] { b_.Set(left, size); });
  });
  Put(hole, entry);
}

Expr Heap::Pop(const Expr& size) const {
  Expr position = Get(0).position;
  Sink(0, Get(size), size);
  return position;
}

}  // namespace hone
