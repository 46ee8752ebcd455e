#include "compiler/templates/pairing.h"

#include <cmath>

#include "compiler/templates/math.h"

namespace hone {
namespace {

using ir::Operator;

constexpr double kExponentBits = 0x7f800000;

// The power of two at or below `size`, but low enough to have a reciprocal. 0 for 0.
Expr PowerBelow(Builder& b, const Expr& size) {
  const Expr bits = Reinterpret(Min(size, Like(size, 0x1p126)), DType::kInt32);
  return b.Let(
      Reinterpret(Bitwise(Operator::kBitAnd, bits, Like(bits, kExponentBits)), DType::kFloat32));
}

// Of such a power, with either sign. That of 0 is finite, so zeros stay zeros.
Expr Reciprocal(Builder& b, const Expr& power) {
  const Expr bits = Reinterpret(math::Abs(power), DType::kInt32);
  const Expr size = Reinterpret(Like(bits, 254 << 23) - bits, DType::kFloat32);
  return b.Let(Select(power < Like(power, 0), Like(power, 0) - size, size));
}

Expr Largest(const Expr& a, const Expr& b) { return Max(a, b); }

}  // namespace

bool Pairing::Pays(const Target& target, int64_t depth) {
  return target.has_spare_adders() && depth >= int64_t{3} * target.lanes();
}

// In a run of three vectors, lane by lane: two levels that pair, and one that does not.
Expr Pairing::RowOf(Builder& b, const Expr& slab, const Expr& level) const {
  const Expr within = b.Let(level % (3 * lanes_));
  const Expr woven = level - within + within % lanes_ * 3 + within / lanes_;
  return b.Let(slab * slab_rows() + 2 + Select(level < paired_levels(), woven, level));
}

Expr Pairing::LevelScales(const Expr& weights, const Panels& panels, const Expr& slab) const {
  return weights + panels.count() * panels.floats() + slab * row_floats();
}

// Until the filters are scaled, the first row of a slab has the factors that would bring each
// near 1.
Phase Pairing::SizeFilters(const Panels& panels) const {
  const Shape grid = {panels.count(), slabs_, panels.vectors};
  return MakePhase("size_filters", 1, ElementCount(grid), [&](Builder& b, const Expr& part) {
    const Point at = Unflatten(b, part, grid);
    const Expr slab = b.Let(b.argument(1) + at[0] * panels.floats() +
                            at[1] * (slab_rows() * panels.width()) + at[2] * lanes_);
    const Expr largest = b.Var(ir::Constant(0, panels.lanes));
    b.For(2, slab_rows(), [&](const Expr& row) {
      b.Set(largest,
            Max(math::Abs(b.Let(ir::Load(slab + row * panels.width(), {panels.lanes}))), largest));
    });
    b.Store(slab, Reciprocal(b, PowerBelow(b, largest)));
  });
}

Phase Pairing::ScaleLevels(const Panels& panels) const {
  const Shape grid = {slabs_, row_floats() / lanes_};
  return MakePhase("scale_levels", 1, ElementCount(grid), [&](Builder& b, const Expr& part) {
    const Point at = Unflatten(b, part, grid);
    b.For(lanes_, [&](const Expr& lane) {
      const Expr level = b.Let(at[1] * lanes_ + lane);
      const Expr row = b.Let(b.argument(1) + RowOf(b, at[0], level) * panels.width());
      const Expr factors = b.Let(b.argument(1) + at[0] * (slab_rows() * panels.width()));
      const Expr squares = b.Var(ir::Constant(0, panels.lanes));
      b.For(Select(level < depth_, panels.count(), 0), [&](const Expr& panel) {
        b.For(panels.vectors, [&](const Expr& vector) {
          const Expr offset = b.Let(panel * panels.floats() + vector * lanes_);
          const Expr weights = b.Let(ir::Load(row + offset, {panels.lanes}) *
                                     ir::Load(factors + offset, {panels.lanes}));
          // An infinity or a NaN spoils its own filter, and no other. Nor may a level vanish.
          const Expr size = b.Let(Min(math::Abs(weights), Like(weights, 2)));
          const Expr least = Select(Equal(size, Like(size, 0)), size, Like(size, 0x1p-100));
          b.Set(squares, squares + Max(size * size, least));
        });
      });
      const Expr root = ir::Apply(Instruction::kSqrt, {AcrossLanes(b, squares, std::plus())});
      // At most 1, so that no activation overflows.
      const double filters = static_cast<double>(panels.count() * panels.width());
      const Expr power = PowerBelow(b, root * Like(root, 0.5 / std::sqrt(filters)));
      const Expr negative = And(Equal(at[1] % 3, 0), Equal(lane % 2, 0));
      b.Store(LevelScales(b.argument(1), panels, at[0]) + level,
              Lane(b.Let(Select(negative, Like(power, 0) - power, power)), 0));
    });
  });
}

Phase Pairing::ScaleFilters(const Panels& panels) const {
  const Shape grid = {panels.count(), slabs_, panels.vectors};
  const ir::Access whole = {panels.lanes};
  return MakePhase("scale_filters", 1, ElementCount(grid), [&](Builder& b, const Expr& part) {
    const Point at = Unflatten(b, part, grid);
    const Expr panel = b.Let(b.argument(1) + at[0] * panels.floats() + at[2] * lanes_);
    const Expr slab = b.Let(panel + at[1] * (slab_rows() * panels.width()));
    const Expr largest = b.Var(ir::Constant(0, panels.lanes));
    b.For(depth_, [&](const Expr& level) {
      const Expr row = b.Let(panel + RowOf(b, at[1], level) * panels.width());
      const Expr scale = b.Let(ir::Load(LevelScales(b.argument(1), panels, at[1]) + level,
                                        {.lanes = panels.lanes, .stride = 0}));
      const Expr weights = b.Let(ir::Load(row, whole) * Reciprocal(b, scale));
      b.Store(row, weights);
      b.Set(largest, Max(math::Abs(weights), largest));
    });
    const Expr scale = PowerBelow(b, largest);
    const Expr reciprocal = Reciprocal(b, scale);
    const auto row = [&](const Expr& index) { return slab + (index + 2) * panels.width(); };
    b.For(depth_, [&](const Expr& index) {
      b.Store(row(index), ir::Load(row(index), whole) * reciprocal);
    });
    const Expr start = b.Var(ir::Constant(0, panels.lanes));
    b.For(paired_levels() / 3, [&](const Expr& step) {
      b.Set(start, start - ir::Load(row(step * 3), whole) * ir::Load(row(step * 3 + 1), whole));
    });
    b.Store(slab, start);
    b.Store(slab + panels.width(), scale);
  });
}

Implementation Pairing::Complete(Implementation made, const Panels& panels) const {
  made.packer.phases.push_back(SizeFilters(panels));
  made.packer.phases.push_back(ScaleLevels(panels));
  made.packer.phases.push_back(ScaleFilters(panels));
  made.packed_bytes += slabs_ * row_floats() * kFloatBytes;
  return made;
}

double Pairing::CyclesToPrepareRow() const {
  return 16 + 2.5 * static_cast<double>(CeilDiv(depth_, lanes_));
}

void Pairing::PrepareRow(Builder& b, const Expr& weights, const Panels& panels, const Expr& slab,
                         const Expr& row, const std::function<void(const Put&)>& fill) const {
  const int lanes = panels.lanes;
  const Expr scales = b.Let(LevelScales(weights, panels, slab));
  const Expr largest = b.Var(ir::Constant(0, lanes));
  fill([&](const Expr& level, const Expr& count, const Expr& value) {
    const ir::Access access = {lanes, count};
    Expr scaled = b.Let(value * ir::Load(scales + level, access));
    b.Store(row + level, scaled, access);
    // Past the count, a prologue may have made anything.
    if (!access.whole()) {
      scaled = b.Let(Select(ir::LaneNumbers(lanes) < Splat(count, lanes, DType::kInt32), scaled,
                            Like(scaled, 0)));
    }
    b.Set(largest, Max(math::Abs(scaled), largest));
  });
  const Expr scale = PowerBelow(b, AcrossLanes(b, largest, Largest));
  const Expr bits = Reinterpret(scale, DType::kInt32);
  const Expr reciprocal = b.Let(Reinterpret(Like(bits, 254 << 23) - bits, DType::kFloat32));
  const auto rescale = [&](const Expr& level) {
    const ir::Access access = {lanes, std::min(lanes_, depth_ - level.constant().value_or(0))};
    Expr value = b.Let(ir::Load(row + level, access) * reciprocal);
    b.Store(row + level, value, access);
    return value;
  };
  const Expr products = b.Var(ir::Constant(0, lanes));
  b.For(paired_levels() / (3 * lanes_), [&](const Expr& run) {
    const Expr first = rescale(run * (3 * lanes_));
    b.Set(products, MulAdd(first, rescale(run * (3 * lanes_) + lanes_), products));
    rescale(run * (3 * lanes_) + 2 * lanes_);
  });
  for (int64_t level = paired_levels(); level < depth_; level += lanes_) rescale(level);
  const Expr after = row + RoundUp(depth_, lanes_);
  b.Store(after, Lane(AcrossLanes(b, products, std::plus()), 0));
  b.Store(after + 1, Lane(scale, 0));
}

Sums Pairing::Multiply(Builder& b, const RegisterTile& tile, Product product) const {
  const Expr slab = b.Let(product.weights);
  const Expr after = b.Let(product.activations + RoundUp(depth_, lanes_));
  // Calls `visit` for each sum, with one of the two numbers of its filters and of its row.
  const auto for_each = [&](int64_t which, const auto& visit) {
    std::vector<Expr> filters(tile.vectors);
    for (int64_t vector = 0; vector < tile.vectors; ++vector)
      filters[vector] =
          b.Let(ir::Load(slab + which * tile.width() + vector * lanes_, {tile.lanes}));
    for (int64_t row = 0; row < tile.rows; ++row) {
      const Expr own = b.Let(
          ir::Load(after + row * product.row_stride + which, {.lanes = tile.lanes, .stride = 0}));
      for (int64_t vector = 0; vector < tile.vectors; ++vector)
        visit(row * tile.vectors + vector, filters[vector], own);
    }
  };
  Sums sums(tile.rows * tile.vectors);
  for_each(0, [&](int64_t index, const Expr& filters, const Expr& row) {
    sums[index] = b.Var(filters - row);
  });
  product.weights = slab + 2 * tile.width();
  product.axes = {{depth_, 1}};
  Accumulate(b, tile, product, sums);
  for_each(1, [&](int64_t index, const Expr& filters, const Expr& row) {
    b.Set(sums[index], sums[index] * (filters * row));
  });
  return sums;
}

}  // namespace hone
