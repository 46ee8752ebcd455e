// Which taps of a window meet the input.
#pragma once

#include "compiler/templates/access.h"

namespace hone {

// The taps of the window at `position` that lie from `low` up to `high`.
Range TapsBetween(Builder& b, const Window& window, const Expr& position, int64_t low,
                  int64_t high);

// What an average divides by, at a row and a column of its output.
Expr CountedTaps(Builder& b, const Pool& pool, const Expr& y, const Expr& x);

}  // namespace hone
