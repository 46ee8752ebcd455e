// Weighted sums of looked-up values, which resizing and sampling share.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/ops/graph_builder.h"

namespace hone {

// One term along an axis. Its values broadcast to the shape of the result.
struct Tap {
  ValueId position;
  std::optional<ValueId> weight = std::nullopt;
  // Where this is false, the term is zero.
  std::optional<ValueId> inside = std::nullopt;
};

struct AxisTaps {
  int axis;  // Counted from 0 at the last.
  std::vector<Tap> taps;
};

// Combines a term for each choice of one tap on every axis. `source` is an input or a lookup.
ValueId Interpolated(GraphBuilder& g, const Formula& source, std::span<const AxisTaps> axes,
                     Formula::Op combine = Formula::Op::kAdd);

// Keys' cubic kernel at a distance up to 1, and from 1 to 2.
template <typename T>
T NearCubic(const T& distance, double a) {
  return (distance * (a + 2) - (a + 3)) * distance * distance + 1;
}

template <typename T>
T FarCubic(const T& distance, double a) {
  return (((distance - 5) * distance + 8) * distance - 4) * a;
}

}  // namespace hone
