// Winograd's inner product of 1968, for cores that have adders beside their multiply-add units:
//
//   x w + y v = (x + v)(y + w) - x y - w v
//
// One multiply-add and two adds then do the work of two multiply-adds, since x y is summed once for
// a row and w v once for a filter. Two terms of three are paired, which fills both kinds of unit.
//
// The adds would drown the smaller operand, so both are first brought to like sizes, by powers of
// two: each level of the depth by how much the filters make of it, and then each filter and each
// row by its largest element. Levels also get alternating signs, so that the products x y do not
// pile up.
#pragma once

#include "compiler/templates/packing.h"
#include "compiler/templates/register_tile.h"

namespace hone {

class Pairing {
 public:
  // `panels` have kLeadingRows before their weights: what sums start from, and their scales.
  static constexpr int64_t kLeadingRows = 2;

  explicit Pairing(const Panels& panels)
      : panels_(panels), depth_(panels.rows - kLeadingRows), lanes_(panels.lanes) {}

  // The row of a panel that holds a level of the depth.
  Expr RowOf(Builder& b, const Expr& level) const;
  // Adds to a packer that has filled those rows.
  Implementation Complete(Implementation made) const;

  // A row of activations has the same two numbers after its elements.
  static int64_t RowFloats(int64_t depth, int lanes) { return RoundUp(depth, lanes) + lanes; }

  // Two calls make a row ready. The second waits for the first, so other rows' should come between.
  // `fill` gives each vector of the row to `put`, with its level and its count.
  using Put = std::function<void(const Expr& level, const Expr& count, const Expr& value)>;
  void FillRow(Builder& b, const Expr& weights, const Expr& row,
               const std::function<void(const Put&)>& fill) const;
  void ScaleRow(Builder& b, const Expr& row) const;

  // The tile's sums. `product` has the rows and the start of a panel, and needs no axes.
  Sums Multiply(Builder& b, const RegisterTile& tile, Product product) const;

 private:
  int64_t run() const { return int64_t{3} * lanes_; }
  int64_t paired_levels() const { return depth_ / run() * run(); }
  Expr LevelScales(const Expr& weights) const {
    return weights + panels_.count() * panels_.floats();
  }
  // `body` gets the start of each vector of filters.
  Phase ForEachFilterVector(const char* name,
                            const std::function<void(Builder&, const Expr&)>& body) const;
  Expr LargestOfFilters(Builder& b, const Expr& filters) const;
  void ScaleLevel(Builder& b, const Expr& level) const;
  void ScaleFilters(Builder& b, const Expr& filters) const;

  Panels panels_;
  int64_t depth_;
  int lanes_;
};

}  // namespace hone
