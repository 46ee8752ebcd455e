// A binary heap in a kernel's memory, which ranks positions by a key.
#pragma once

#include "compiler/kernel/builder.h"

namespace hone {

// A wide whole number that rises with the element at `address`. All NaNs are alike and highest,
// and the two zeros are alike.
ir::Expr RankingKey(ir::Builder& b, const ir::Expr& address);

class Heap {
 public:
  // A higher key is better, and then a lower position.
  struct Entry {
    ir::Expr key;
    ir::Expr position;
  };
  enum class Top : uint8_t { kBest, kWorst };

  static constexpr int64_t kEntryBytes = 16;

  Heap(ir::Builder& b, const ir::Expr& memory, Top top)
      : b_(b), words_(b.Let(Reinterpret(memory, DType::kInt64))), top_(top) {}

  Entry Get(const ir::Expr& slot) const;
  void Put(const ir::Expr& slot, const Entry& entry) const;
  // Makes a heap of the first `size` slots.
  void Arrange(const ir::Expr& size) const;
  // Replaces the entry in `slot` by `entry`, which then moves down to its place.
  void Sink(const ir::Expr& slot, const Entry& entry, const ir::Expr& size) const;
  // Removes the top, which leaves `size` entries, and returns its position.
  ir::Expr Pop(const ir::Expr& size) const;

 private:
  ir::Expr BelongsAbove(const Entry& a, const Entry& b) const;

  ir::Builder& b_;
  ir::Expr words_;
  Top top_;
};

}  // namespace hone
