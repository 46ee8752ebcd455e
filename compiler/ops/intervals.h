// What can be known of small tensors of whole numbers before a run. It lets the fixed elements of a
// partly fixed shape fold, and gives the others an upper bound.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/graph/graph.h"

namespace hone {

// Both ends are included.
struct Interval {
  int64_t low;
  int64_t high;

  // All that a whole type can hold.
  static Interval Of(DType dtype);
  bool fixed() const { return low == high; }

  bool operator==(const Interval&) const = default;
};

// One for each element, in row-major order.
using Intervals = std::vector<Interval>;

// Whether such a tensor is worth following.
bool HasIntervals(const TensorType& type);

// Those of the output of `node`, from those of its inputs. All of them must have intervals.
Intervals Propagate(const Graph& graph, const Node& node, const std::vector<Intervals>& inputs);

}  // namespace hone
