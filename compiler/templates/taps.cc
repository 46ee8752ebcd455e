#include "compiler/templates/taps.h"

namespace hone {

Range TapsBetween(Builder& b, const Window& window, const Expr& position, int64_t low,
                  int64_t high) {
  const auto taps_before = [&](int64_t limit) {
    const Expr distance = b.Let(limit - window.Source<Expr>(position, 0));
    return b.Let(
        Min(b.Let((Max(distance, 0) + (window.dilation - 1)) / window.dilation), window.kernel));
  };
  const bool overhangs = window.Source(window.output() - 1, window.kernel - 1) >= high;
  return {-window.pad_begin < low ? taps_before(low) : 0,
          overhangs ? taps_before(high) : window.kernel};
}

ColumnTaps TapsByColumn(const Window& window, int64_t outputs) {
  ColumnTaps users;
  for (int64_t output = 0; output < outputs; ++output) {
    for (int64_t tap = 0; tap < window.kernel; ++tap)
      users[window.Source(output, tap) + window.pad_begin].emplace_back(output, tap);
  }
  return users;
}

bool IsPadding(const Window& window, const Expr& first, int64_t column) {
  const std::optional<int64_t> known = first.constant();
  return known && !window.Contains(window.Source<int64_t>(*known, 0) + column);
}

Expr CountedTaps(Builder& b, const Pool& pool, const Expr& y, const Expr& x) {
  const bool padded = pool.kind == Pool::Kind::kAverageWithPadding;
  const auto along = [&](const Window& window, const Expr& position) {
    const Range taps = TapsBetween(b, window, position, padded ? -window.pad_begin : 0,
                                   window.input + (padded ? window.pad_end : 0));
    return taps.end - taps.begin;
  };
  const Expr rows = along(pool.height, y);
  return b.Let(rows * along(pool.width, x));
}

}  // namespace hone
