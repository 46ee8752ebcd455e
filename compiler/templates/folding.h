// Combining many terms into a sum, a product or an extreme.
#pragma once

#include <functional>
#include <vector>

#include "compiler/templates/access.h"

namespace hone {

class Folding {
 public:
  using Vectors = std::vector<Expr>;

  Folding(Reduce::Kind kind, DType dtype, int lanes) : kind_(kind), dtype_(dtype), lanes_(lanes) {}

  Expr Neutral() const;
  Expr Combine(Builder& b, const Expr& sofar, const Expr& term) const;
  // Only the first `count` lanes of `term` take part.
  Expr First(const Expr& count, const Expr& term) const;
  // Folds `count` vectors side by side. A range of many steps, up to `most_steps`, is folded in
  // runs, which keeps a sum accurate.
  Vectors Fold(Builder& b, const Range& range, int64_t count,
               const std::function<Vectors(const Expr&)>& terms, int64_t most_steps = 0) const;

 private:
  Reduce::Kind kind_;
  DType dtype_;
  int lanes_;
};

// The input of a reduction whose layout matters most.
const Operand& LargestInput(const Workload& workload);

}  // namespace hone
