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

// Of such a power. That of 0 is finite, so zeros stay zeros.
Expr Reciprocal(Builder& b, const Expr& power) {
  const Expr bits = Reinterpret(power, DType::kInt32);
  return b.Let(Reinterpret(Like(bits, 254 << 23) - bits, DType::kFloat32));
}

}  // namespace

// In a run of three vectors, lane by lane: two levels that pair, and one that does not.
Expr Pairing::RowOf(Builder& b, const Expr& level) const {
  const Expr within = b.Let(level % run());
  const Expr woven = level - within + within % lanes_ * 3 + within / lanes_;
  return b.Let(Select(level < paired_levels(), woven, level) + kLeadingRows);
}

Phase Pairing::ForEachFilterVector(const char* name,
                                   const std::function<void(Builder&, const Expr&)>& body) const {
  const Shape grid = {panels_.count(), panels_.vectors};
  return MakePhase(name, 1, ElementCount(grid), [&](Builder& b, const Expr& part) {
    const Point at = Unflatten(b, part, grid);
    body(b, b.Let(b.argument(1) + at[0] * panels_.floats() + at[1] * lanes_));
  });
}

// As a power of two. A NaN does not count.
Expr Pairing::LargestOfFilters(Builder& b, const Expr& filters) const {
  const Expr largest = b.Var(ir::Constant(0, lanes_));
  b.For(kLeadingRows, panels_.rows, [&](const Expr& row) {
    const Expr weights = b.Let(ir::Load(filters + row * panels_.width(), {lanes_}));
    b.Set(largest, Max(math::Abs(weights), largest));
  });
  return PowerBelow(b, largest);
}

// The root mean square of the level's weights, each as a share of its filter's largest. So one huge
// weight, or an infinite one, costs no other filter its accuracy.
void Pairing::ScaleLevel(Builder& b, const Expr& level) const {
  const Expr row = b.Let(b.argument(1) + RowOf(b, level) * panels_.width());
  const Expr squares = b.Var(ir::Constant(0, lanes_));
  b.For(panels_.count(), [&](const Expr& panel) {
    b.For(panels_.vectors, [&](const Expr& vector) {
      const Expr offset = b.Let(panel * panels_.floats() + vector * lanes_);
      const Expr weights = b.Let(ir::Load(row + offset, {lanes_}));
      const Expr share = b.Let(weights * ir::Load(b.argument(1) + offset, {lanes_}));
      const Expr size = b.Let(Min(math::Abs(share), Like(share, 2)));
      // A level whose squares are too small for float32 must not vanish.
      const Expr least = Select(Equal(weights, Like(size, 0)), Like(size, 0), Like(size, 0x1p-120));
      b.Set(squares, squares + Max(size * size, least));
    });
  });
  const Expr root = ir::Apply(Instruction::kSqrt, {AcrossLanes(b, squares, std::plus())});
  // At most 1, so that no activation overflows.
  const auto filters = static_cast<double>(panels_.count() * panels_.width());
  const Expr power = PowerBelow(b, root * Like(root, 0.5 / std::sqrt(filters)));
  const Expr negative = And(Equal(level / lanes_ % 3, 0), Equal(level % 2, 0));
  b.Store(LevelScales(b.argument(1)) + level,
          Lane(b.Let(Select(negative, Like(power, 0) - power, power)), 0));
}

void Pairing::ScaleFilters(Builder& b, const Expr& filters) const {
  const auto row = [&](const Expr& index) { return filters + index * panels_.width(); };
  const auto multiply = [&](const Expr& index, const Expr& factor) {
    b.Store(row(index), ir::Load(row(index), {lanes_}) * factor);
  };
  // In two steps, so that neither overflows.
  const Expr first = LargestOfFilters(b, filters);
  const Expr first_factor = Reciprocal(b, first);
  b.For(depth_, [&](const Expr& level) {
    const Expr index = RowOf(b, level);
    const Expr scale =
        b.Let(ir::Load(LevelScales(b.argument(1)) + level, {.lanes = lanes_, .stride = 0}));
    const Expr factor = Reciprocal(b, math::Abs(scale));
    multiply(index, first_factor);
    multiply(index, Select(scale < Like(scale, 0), Like(scale, 0) - factor, factor));
  });
  const Expr second = LargestOfFilters(b, filters);
  const Expr second_factor = Reciprocal(b, second);
  b.For(kLeadingRows, panels_.rows, [&](const Expr& index) { multiply(index, second_factor); });
  const Expr start = b.Var(ir::Constant(0, lanes_));
  b.For(paired_levels() / 3, [&](const Expr& step) {
    const Expr index = step * 3 + kLeadingRows;
    b.Set(start, start - ir::Load(row(index), {lanes_}) * ir::Load(row(index + 1), {lanes_}));
  });
  b.Store(row(0), start);
  b.Store(row(1), Min(first * second, Like(first, 0x1p127)));
}

Implementation Pairing::Complete(Implementation made) const {
  std::vector<Phase>& phases = made.packer.phases;
  // Until the filters are scaled, a panel's first row has the factors that would bring each near 1.
  phases.push_back(ForEachFilterVector("size_filters", [&](Builder& b, const Expr& filters) {
    b.Store(filters, Reciprocal(b, LargestOfFilters(b, filters)));
  }));
  phases.push_back(
      MakePhase("scale_levels", 1, CeilDiv(depth_, lanes_), [&](Builder& b, const Expr& part) {
        b.For(b.Let(part * lanes_), Min((part + 1) * lanes_, depth_),
              [&](const Expr& level) { ScaleLevel(b, level); });
      }));
  phases.push_back(
      ForEachFilterVector("scale_filters", std::bind_front(&Pairing::ScaleFilters, this)));
  made.packed_bytes += RoundUp(depth_, lanes_) * kFloatBytes;
  return made;
}

void Pairing::FillRow(Builder& b, const Expr& weights, const Expr& row,
                      const std::function<void(const Put&)>& fill) const {
  const Expr largest = b.Var(ir::Constant(0, lanes_));
  fill([&](const Expr& level, const Expr& count, const Expr& value) {
    const ir::Access access = {lanes_, count};
    Expr scaled = b.Let(value * ir::Load(LevelScales(weights) + level, access));
    b.Store(row + level, scaled, access);
    // Past the count, a prologue may have made anything.
    if (!access.whole()) {
      scaled = b.Let(Select(ir::LaneNumbers(lanes_) < Splat(count, lanes_, DType::kInt32), scaled,
                            Like(scaled, 0)));
    }
    b.Set(largest, Max(math::Abs(scaled), largest));
  });
  const Expr scale = PowerBelow(b, AcrossLanes(b, largest, ir::Max));
  b.Store(row + RoundUp(depth_, lanes_) + 1, Lane(scale, 0));
}

void Pairing::ScaleRow(Builder& b, const Expr& row) const {
  const Expr after = row + RoundUp(depth_, lanes_);
  const Expr factor = Reciprocal(b, ir::Load(after + 1, {.lanes = lanes_, .stride = 0}));
  const auto rescale = [&](const Expr& level, int64_t count) {
    const ir::Access access = {lanes_, count};
    Expr value = b.Let(ir::Load(row + level, access) * factor);
    b.Store(row + level, value, access);
    return value;
  };
  const Expr products = b.Var(ir::Constant(0, lanes_));
  b.For(paired_levels() / run(), [&](const Expr& index) {
    const Expr first = rescale(index * run(), lanes_);
    b.Set(products, MulAdd(first, rescale(index * run() + lanes_, lanes_), products));
    rescale(index * run() + run() - lanes_, lanes_);
  });
  for (int64_t level = paired_levels(); level < depth_; level += lanes_)
    rescale(level, depth_ - level);
  b.Store(after, Lane(AcrossLanes(b, products, std::plus()), 0));
}

Sums Pairing::Multiply(Builder& b, const RegisterTile& tile, Product product) const {
  const Expr panel = b.Let(product.weights);
  const Expr after = b.Let(product.activations + RoundUp(depth_, lanes_));
  // Calls `visit` for each sum, with one of the two numbers of its filters and of its row.
  const auto for_each = [&](int64_t which, const auto& visit) {
    std::vector<Expr> filters(tile.vectors);
    for (int64_t vector = 0; vector < tile.vectors; ++vector)
      filters[vector] =
          b.Let(ir::Load(panel + which * tile.width() + vector * lanes_, {tile.lanes}));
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
  product.weights = panel + kLeadingRows * tile.width();
  product.axes = {{depth_, 1}};
  Accumulate(b, tile, product, sums);
  for_each(1, [&](int64_t index, const Expr& filters, const Expr& row) {
    b.Set(sums[index], sums[index] * (filters * row));
  });
  return sums;
}

}  // namespace hone
