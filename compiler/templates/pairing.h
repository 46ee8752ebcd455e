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

// For `slabs` matrices of the same depth, in each panel.
class Pairing {
 public:
  Pairing(int64_t depth, int lanes, int64_t slabs = 1)
      : depth_(depth), lanes_(lanes), slabs_(slabs) {}

  static bool Pays(const Target& target, int64_t depth);

  // A slab has two rows before its weights: what its sums start from, and their scales.
  int64_t slab_rows() const { return depth_ + 2; }
  // The row of a panel that holds a level.
  Expr RowOf(Builder& b, const Expr& slab, const Expr& level) const;
  // Adds to a packer that has filled those rows.
  Implementation Complete(Implementation made, const Panels& panels) const;

  // A row of activations has the same two numbers after its elements.
  int64_t row_floats() const { return RoundUp(depth_, lanes_) + lanes_; }
  double CyclesToPrepareRow() const;

  // Makes a row ready. `fill` gives each vector of the row to `put`, with its level and its count.
  using Put = std::function<void(const Expr& level, const Expr& count, const Expr& value)>;
  void PrepareRow(Builder& b, const Expr& weights, const Panels& panels, const Expr& slab,
                  const Expr& row, const std::function<void(const Put&)>& fill) const;

  // The tile's sums. `product` has the rows and the start of the slab, and needs no axes.
  Sums Multiply(Builder& b, const RegisterTile& tile, Product product) const;

 private:
  int64_t paired_levels() const { return depth_ / (3 * lanes_) * (3 * lanes_); }
  Expr LevelScales(const Expr& weights, const Panels& panels, const Expr& slab) const;
  Phase SizeFilters(const Panels& panels) const;
  Phase ScaleLevels(const Panels& panels) const;
  Phase ScaleFilters(const Panels& panels) const;

  int64_t depth_;
  int64_t lanes_;
  int64_t slabs_;
};

}  // namespace hone
