// Which taps of a window meet the input.
#pragma once

#include "compiler/templates/access.h"

namespace hone {

// The taps of the window at `position` that lie from `low` up to `high`.
Range TapsBetween(Builder& b, const Window& window, const Expr& position, int64_t low,
                  int64_t high);

// For each input column under a strip of outputs, counted from under its first tap: the outputs
// that it adds to, each with its tap.
using ColumnTaps = std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>>;
ColumnTaps TapsByColumn(const Window& window, int64_t outputs);
// Whether such a column is padding. A strip whose `first` output is not a constant meets none.
bool IsPadding(const Window& window, const Expr& first, int64_t column);

// What an average divides by, at a row and a column of its output.
Expr CountedTaps(Builder& b, const Pool& pool, const Expr& y, const Expr& x);

}  // namespace hone
