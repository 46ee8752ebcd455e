// A depthwise conv's codes through the dot product: a word holds one channel of one column, from
// several rows of taps. Each word is made once, for all the outputs of a strip that it is under.
#pragma once

#include "compiler/templates/register_tile.h"

namespace hone {

class StackedRows {
 public:
  static bool Apply(const Workload& workload);

  // Each of the panels' rows is a column of taps in one word of rows.
  StackedRows(const Workload& workload, const InstructionSet& isa, const Panels& panels,
              int64_t most_columns);

  // A row of taps on padding reads the scratch, which this fills with the zero point.
  void FillPadding(Builder& b) const;
  int64_t padding_bytes() const;

  // Of `columns` outputs from `origin`, column by column.
  Sums Sum(Builder& b, const Point& origin, int64_t columns, const Expr& panel,
           const Panels::Place& place) const;

 private:
  Expr Row(Builder& b, const Point& origin, int64_t tap) const;
  Expr Words(const std::vector<Expr>& rows, int64_t offset, const Expr& count) const;

  const Workload& workload_;
  const Conv& conv_;
  const Panels panels_;
  const int64_t most_columns_;
  const int64_t pitch_;  // From one pixel to the next.
  const bool spelled_;
};

}  // namespace hone
