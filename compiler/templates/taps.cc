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
