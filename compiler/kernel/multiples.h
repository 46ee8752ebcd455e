// The powers of two that divide a function's indices, and the bytes to which its addresses are
// aligned. A GPU moves a vector at once only if it is aligned, and templates need not know when.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "compiler/kernel/ir.h"

namespace hone::ir {

class Multiples {
 public:
  // The largest vector. CUDA moves it in halves, so there an alignment of 16 passes for it.
  static constexpr int64_t kMost = 32;

  Multiples() = default;
  // `offsets` has, for each argument, its distance in bytes from the start of its buffer.
  Multiples(const Function& function, const std::vector<int64_t>& offsets);

  int64_t Of(const Expr& expr) const;

 private:
  void FindAssigned(const Block& block);
  void Learn(const Block& block);

  std::set<int> assigned_;
  std::map<int, int64_t> variables_;
};

}  // namespace hone::ir
