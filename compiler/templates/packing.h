// Weights are packed into panels: a few vectors of filters side by side, padded with zeros, one row
// after another in the order that the kernel reads them.
#pragma once

#include <functional>

#include "base/numbers.h"
#include "compiler/templates/access.h"
#include "compiler/templates/templates.h"
#include "compiler/templates/terms.h"

namespace hone {

struct Panels {
  int64_t groups;
  int64_t group_filters;
  int lanes;
  int64_t vectors;
  int64_t rows;  // Of words.
  Terms terms = {};

  int64_t width() const { return vectors * lanes; }
  int64_t per_group() const { return CeilDiv(group_filters, width()); }
  int64_t count() const { return groups * per_group(); }
  int64_t floats() const { return rows * width(); }
  // After the panels of an integer conv come the sums of each filter's weights.
  int64_t totals() const { return count() * floats(); }
  int64_t total_bytes() const {
    return (totals() + (terms.coded() ? count() * width() : 0)) * kFloatBytes;
  }

  struct Place {
    Expr group;
    Expr first_in_group;
    Expr first_filter;
  };
  Place Locate(Builder& b, const Expr& panel) const;
  // How many lanes of a panel's vector are real filters.
  Expr Active(const Place& place, const Expr& vector) const;
  // What each sum of a panel's vector starts from, so that the zero point adds nothing to it.
  Expr FirstSum(Builder& b, const Workload& workload, const Expr& panel, int64_t vector) const;
};

// One vector of filters at one input channel, while it is packed.
struct PackingSite {
  Expr channel;
  std::function<Expr(const Expr& y, const Expr& x)> load_tap;
  // Here rows count terms, and not words.
  std::function<void(const Expr& row, const Expr& value)> store_row;
};

// Pairs `kernel` with a packer in which `fill` makes each panel's rows from the taps.
Implementation WithPackedWeights(Kernel kernel, const Workload& workload, const Panels& panels,
                                 const std::function<void(Builder&, const PackingSite&)>& fill);

}  // namespace hone
