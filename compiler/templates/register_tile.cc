#include "compiler/templates/register_tile.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/numbers.h"

namespace hone {
namespace {

constexpr int64_t kMaxVectors = 8;
constexpr int64_t kMaxRows = 16;

int64_t MostRows(const Target& target, RegisterTile tile) {
  tile.rows = kMaxRows;
  while (tile.rows > 0 && !tile.Fits(target)) --tile.rows;
  return tile.rows;
}

// Joins axes that continue each other, and drops those of one step.
std::vector<ReductionAxis> Simplified(const std::vector<ReductionAxis>& axes) {
  std::vector<ReductionAxis> result;
  for (const ReductionAxis& axis : axes) {
    if (axis.extent == 1) continue;
    if (!result.empty() && result.back().stride == axis.extent * axis.stride) {
      result.back() = {result.back().extent * axis.extent, axis.stride};
    } else {
      result.push_back(axis);
    }
  }
  if (result.empty()) result.push_back({1, 0});
  return result;
}

// Cuts a single long axis in two, so that there is an outer loop to run errands in.
std::vector<ReductionAxis> WithOuterLoop(std::vector<ReductionAxis> axes, int64_t most_pieces) {
  constexpr int64_t kLeastSteps = 16;
  if (axes.size() > 1) return axes;
  const auto [extent, stride] = axes[0];
  int64_t pieces = std::max<int64_t>(1, std::min(most_pieces, extent / kLeastSteps));
  while (pieces > 1 && extent % (4 * pieces) != 0) --pieces;
  return {{pieces, extent / pieces * stride}, {extent / pieces, stride}};
}

class Reduction {
 public:
  Reduction(Builder& b, const RegisterTile& tile, const Product& product, const Sums& sums)
      : b_(b),
        tile_(tile),
        product_(product),
        step_floats_(tile.taps * tile.width()),
        sums_(sums),
        weights_(b.Var(product.weights)) {
    if (!product.lookahead) return;
    constexpr int64_t kLeastDistance = 1024;  // Floats; enough to cover the latency of memory.
    int64_t steps = 1;
    for (const ReductionAxis& axis : product.axes) steps *= axis.extent;
    ahead_per_step_ = CeilDiv(step_floats_, product.lookahead->tiles);
    ahead_ = b.Var(product.weights + std::max(steps * step_floats_, kLeastDistance) +
                   product.lookahead->position * (steps * ahead_per_step_));
  }

  void Loops(const Expr& start, std::span<const ReductionAxis> axes) {
    const ReductionAxis& axis = axes.front();
    if (axes.size() > 1) {
      b_.For(axis.extent, [&](const Expr& i) { Loops(start + i * axis.stride, axes.subspan(1)); });
      return;
    }
    if (tile_.terms.matrices) {
      const Expr activations = b_.Var(start);
      b_.For(axis.extent / 2, [&](const Expr&) {
        LookAhead(2);
        MatrixStep(activations);
        Advance(activations, 2, 2);
      });
      return;
    }
    if (tile_.by_lane && axis.stride == 1) {
      const Expr activations = b_.Var(start);
      b_.For(axis.extent / tile_.lanes,
             [&](const Expr&) { Steps(activations, 1, tile_.lanes, true); });
      // Codes are staged with room to read past their end.
      const int64_t rest = axis.extent % tile_.lanes;
      if (tile_.terms.coded() && rest > 0) return Steps(activations, 1, rest, true);
      b_.For(rest, [&](const Expr&) { Steps(activations, 1, 1); });
      return;
    }
    // Where rows overlap, a compiler would keep shared elements in registers, and spill the sums.
    const bool overlapping = tile_.rows > 1 && product_.row_stride < tile_.unroll * axis.stride;
    const int64_t unroll = overlapping ? 1 : tile_.unroll;
    const Expr activations = b_.Var(start);
    b_.For(axis.extent / unroll, [&](const Expr&) { Steps(activations, axis.stride, unroll); });
    b_.For(axis.extent % unroll, [&](const Expr&) { Steps(activations, axis.stride, 1); });
  }

  // Its share of the next slab is still fetched.
  void Skip(std::span<const ReductionAxis> axes) {
    int64_t steps = 1;
    for (const ReductionAxis& axis : axes) steps *= axis.extent;
    b_.Set(weights_, weights_ + steps * step_floats_);
    if (ahead_per_step_ == 0) return;
    b_.For(CeilDiv(steps * ahead_per_step_, kLineFloats),
           [&](const Expr& line) { b_.Prefetch(ahead_ + line * kLineFloats, Use::kReadLater); });
    b_.Set(ahead_, ahead_ + steps * ahead_per_step_);
  }

  // Three vectors' worth of levels.
  void PairedRun(const Expr& start) {
    const Expr activations = b_.Var(start);
    b_.For(tile_.lanes, [&](const Expr&) {
      LookAhead(3);
      PairedStep(activations);
      Advance(activations, 1, 3);
    });
  }

 private:
  void LookAhead(int64_t steps) {
    for (int64_t done = 0; done < steps * ahead_per_step_; done += kLineFloats)
      b_.Prefetch(ahead_ + done, Use::kReadLater);
  }

  void Advance(const Expr& activations, int64_t distance, int64_t steps) {
    b_.Set(activations, activations + distance);
    b_.Set(weights_, weights_ + steps * step_floats_);
    if (ahead_per_step_ > 0) b_.Set(ahead_, ahead_ + steps * ahead_per_step_);
  }

  void PairedStep(const Expr& activations) {
    std::array<std::vector<Expr>, 2> filters;
    for (int64_t level = 0; level < 2; ++level) {
      for (int64_t vector = 0; vector < tile_.vectors; ++vector)
        filters[level].push_back(Filter(weights_ + level * step_floats_, vector)[0]);
    }
    for (int64_t row = 0; row < tile_.rows; ++row) {
      const Expr x = Row(activations, row, 0);
      const Expr y = Row(activations + tile_.lanes, row, 0);
      for (int64_t vector = 0; vector < tile_.vectors; ++vector) {
        const Expr& sum = sums_[row * tile_.vectors + vector];
        b_.Set(sum, MulAdd(x + filters[1][vector], y + filters[0][vector], sum));
      }
    }
    Step(activations + int64_t{2} * tile_.lanes, weights_ + 2 * step_floats_);
  }

  void Steps(const Expr& activations, int64_t stride, int64_t count, bool by_lane = false) {
    LookAhead(count);
    if (by_lane) LaneSteps(activations, count);
    for (int64_t step = 0; !by_lane && step < count; ++step) {
      Step(activations + step * stride, weights_ + step * step_floats_);
    }
    Advance(activations, count * stride, count);
  }

  // One weight for each product.
  std::vector<Expr> Filter(const Expr& weights, int64_t vector) {
    std::vector<Expr> taps(tile_.taps);
    for (int64_t tap = 0; tap < tile_.taps; ++tap) {
      taps[tap] =
          b_.Let(ir::Load(weights + tap * tile_.width() + vector * tile_.lanes, {tile_.lanes}));
    }
    return product_.mix ? product_.mix(taps) : taps;
  }

  // Rows are numbered through all products.
  Expr Row(const Expr& activations, int64_t row, int64_t stride) {
    return b_.Let(ir::Load(
        activations + product_.offsets[row / tile_.rows] + row % tile_.rows * product_.row_stride,
        {.lanes = tile_.lanes, .stride = stride}));
  }

  void Step(const Expr& activations, const Expr& weights) {
    std::vector<std::vector<Expr>> filters(tile_.vectors);
    for (int64_t vector = 0; vector < tile_.vectors; ++vector)
      filters[vector] = Filter(weights, vector);
    for (int64_t row = 0; row < tile_.products * tile_.rows; ++row) {
      const Expr x = Row(activations, row, 0);
      for (int pass = 0; pass < tile_.terms.passes(); ++pass) {
        for (int64_t vector = 0; vector < tile_.vectors; ++vector) {
          const Expr& sum = sums_[row * tile_.vectors + vector];
          const Expr& filter = filters[vector][row / tile_.rows];
          b_.Set(sum, tile_.terms.planar ? tile_.terms.AddLane(filter, x, pass, sum)
                                         : tile_.terms.Add(filter, x, sum));
        }
      }
    }
  }

  // Here the rows stay in registers, and the weights pass through.
  void LaneSteps(const Expr& activations, int64_t count) {
    std::vector<Expr> rows(tile_.products * tile_.rows);
    for (int64_t row = 0; row < std::ssize(rows); ++row) rows[row] = Row(activations, row, 1);
    const int passes = tile_.terms.passes();
    const int64_t turns = count * tile_.vectors;
    const auto load = [&](int64_t turn) {
      return Filter(weights_ + turn / tile_.vectors * step_floats_, turn % tile_.vectors);
    };
    // A core that runs in order would wait for a weight that is loaded only when it is needed.
    const bool ahead = tile_.products == 1;
    std::vector<Expr> next;
    for (int64_t turn = 0; turn < turns; ++turn) {
      const std::vector<Expr> filter = next.empty() ? load(turn) : next;
      if (ahead && turn + 1 < turns) next = load(turn + 1);
      for (int pass = 0; pass < passes; ++pass) {
        const int lane = static_cast<int>(turn / tile_.vectors) * passes + pass;
        for (int64_t row = 0; row < std::ssize(rows); ++row) {
          const Expr& sum = sums_[row * tile_.vectors + turn % tile_.vectors];
          b_.Set(sum, tile_.terms.AddLane(filter[row / tile_.rows], rows[row], lane, sum));
        }
      }
    }
  }

  // Two words of each two rows. The first row's sum has the pair's first two filters.
  void MatrixStep(const Expr& activations) {
    std::vector<Expr> pairs;
    for (int64_t row = 0; row < tile_.rows; row += 2) {
      const auto words = [&](int64_t which) {
        const Expr at = activations + std::min(which, tile_.rows - 1) * product_.row_stride;
        return b_.Let(ir::Load(Reinterpret(at, DType::kInt64), {.lanes = 2, .stride = 0}));
      };
      const Expr first = words(row);
      pairs.push_back(b_.Let(Reinterpret(Pick(first, words(row + 1), {0, 3}), DType::kInt32)));
    }
    for (int64_t index = 0; index < 2 * tile_.vectors; ++index) {
      const Expr filter = Filter(weights_ + index % 2 * step_floats_, index / 2)[0];
      for (int64_t pair = 0; pair < std::ssize(pairs); ++pair) {
        const Expr& sum = sums_[(2 * pair + index % 2) * tile_.vectors + index / 2];
        b_.Set(sum, ir::Apply(Instruction::kDotMatrices, {filter, pairs[pair], sum}));
      }
    }
  }

  Builder& b_;
  RegisterTile tile_;
  const Product& product_;
  int64_t step_floats_;
  const Sums& sums_;
  Expr weights_;
  Expr ahead_;
  int64_t ahead_per_step_ = 0;
};

}  // namespace

bool RegisterTile::Fits(const Target& target) const {
  if (paired_depth > 0) return (rows + 2) * vectors + 4 <= target.isa->vector_registers;
  if (terms.matrices)
    return CeilDiv(rows, 2) * (2 * vectors + 1) + 3 <= target.isa->vector_registers;
  // A lane of 16 bits must be in one of the first few registers.
  if (terms.planar && 4 * rows > target.isa->vector_registers) return false;
  const int64_t mixing_constants = taps - 1;
  const int64_t operands =
      by_lane ? products * (rows + 1) + 1 : products * vectors + terms.instructions;
  return products * rows * vectors + operands + mixing_constants <= target.isa->vector_registers;
}

bool MultipliesByLane(const Target& target, const Terms& terms) {
  const Instruction wanted =
      terms.per_word() > 1 ? Instruction::kDotLane : Instruction::kMulAddLane;
  return target.isa->Spell(wanted, terms.sums()) != nullptr;
}

double RegisterTile::CyclesPerStep(int weight_cache_level) const {
  // A core with two multiply-add pipes of latency 4 and two load ports, which issues 5 a cycle.
  const auto sums = terms.matrices ? static_cast<double>(CeilDiv(rows, 2) * (2 * vectors + 1)) / 2
                                   : static_cast<double>((products * rows + (taps > 1 ? taps : 0)) *
                                                         vectors * terms.instructions);
  const auto loads = static_cast<double>(products * rows) / (by_lane ? lanes : 1) +
                     static_cast<double>(taps * vectors);
  const double issue = (sums + loads + 4.0 / static_cast<double>(unroll)) / 5;
  const double feed =
      weight_cache_level > 1 ? static_cast<double>(taps * width() * kFloatBytes) / 32 : 0;
  // The small terms prefer the tile that leaves more slack.
  const double slack = 0.04 * loads + 0.05 * feed + 0.05 * issue;
  const double plain = std::max({sums / 2, loads / 2, 4.0, issue, feed});
  if (paired_depth == 0) return plain + slack;
  const auto depth = static_cast<double>(paired_depth);
  const double unpaired = static_cast<double>(paired_depth % (int64_t{3} * lanes)) / depth;
  const double paired = std::max({1.05 * sums / 3, loads / 2, 8.0 / 3, feed});
  return unpaired * plain + (1 - unpaired) * paired + slack;
}

Shape VectorChoices(const Target& target, RegisterTile tile, int64_t filters, int64_t extent) {
  const int64_t needed = CeilDiv(filters, target.lanes());
  Shape choices;
  for (int64_t vectors = 1; vectors <= std::min(needed, kMaxVectors); ++vectors) {
    const bool wasteful = RoundUp(needed, vectors) * 8 > needed * 9;
    tile.vectors = vectors;
    const bool too_flat = MostRows(target, tile) < std::min<int64_t>(extent, 4);
    if (!wasteful && !too_flat) choices.push_back(vectors);
  }
  // One vector needs a load for each multiply-add.
  if (choices.size() > 2 && tile.products == 1) choices.erase(choices.begin());
  return choices;
}

Shape RowChoices(const Target& target, const RegisterTile& tile, int64_t extent) {
  constexpr int64_t kLeastSums = 10;
  constexpr size_t kMostChoices = 3;
  Shape choices;
  for (int64_t most = MostRows(target, tile); most > 0; --most) {
    const int64_t rows = CeilDiv(extent, CeilDiv(extent, most));
    if (!choices.empty() &&
        (rows == choices.back() || tile.products * rows * tile.vectors < kLeastSums))
      continue;
    if (choices.size() + 1 < kMostChoices || extent % rows == 0) choices.push_back(rows);
  }
  choices.resize(std::min(choices.size(), kMostChoices));
  return choices;
}

Sums ZeroSums(Builder& b, const RegisterTile& tile) {
  Sums sums(tile.products * RoundUp(tile.rows, tile.terms.matrices ? 2 : 1) * tile.vectors);
  for (Expr& sum : sums) sum = b.Var(ir::Constant(0, tile.lanes, tile.terms.sums()));
  return sums;
}

Sums Settled(Builder& b, const RegisterTile& tile, const Sums& sums) {
  Sums settled(tile.rows * tile.vectors);
  for (int64_t index = 0; index < std::ssize(settled); ++index) {
    const int second = static_cast<int>(index / tile.vectors % 2);
    const int64_t first = index - second * tile.vectors;
    settled[index] = b.Var(tile.terms.matrices
                               ? Pick(sums[first], sums[first + tile.vectors],
                                      {2 * second, 2 * second + 1, 2 * second + 4, 2 * second + 5})
                               : ir::Apply(Instruction::kSettle, {sums[index]}));
  }
  return settled;
}

void Accumulate(Builder& b, const RegisterTile& tile, const Product& product, const Sums& sums) {
  const int64_t run = int64_t{3} * tile.lanes;
  const bool paired = tile.paired_depth >= run;
  std::vector<ReductionAxis> axes = WithOuterLoop(Simplified(product.axes), product.errand_count);
  if (paired) axes = {{tile.paired_depth / run, run}, {tile.paired_depth % run, 1}};
  if (product.useful) {
    axes = Simplified({product.axes.begin() + 1, product.axes.end()});
    axes.insert(axes.begin(), product.axes[0]);
  }
  const int64_t per_piece = CeilDiv(product.errand_count, axes[0].extent);
  Reduction reduction(b, tile, product, sums);
  b.For(axes[0].extent, [&](const Expr& piece) {
    b.For(per_piece, [&](const Expr& index) {
      const Expr item = b.Let(piece * per_piece + index);
      b.If(item < product.errand_count, [&] { product.errand(item); });
    });
    const Expr start = product.activations + piece * axes[0].stride;
    if (paired) return reduction.PairedRun(start);
    const std::span inner = std::span(axes).subspan(1);
    b.If(
        product.useful ? And(product.useful->begin - 1 < piece, piece < product.useful->end)
                       : Expr(0) < 1,
        [&] { reduction.Loops(start, inner); }, [&] { reduction.Skip(inner); });
  });
  if (paired)
    reduction.Loops(product.activations + axes[0].extent * run, std::span(axes).subspan(1));
}

void StoreSums(Builder& b, const Expr& address, std::span<const Expr> sums) {
  for (int64_t index = 0; index < std::ssize(sums); ++index) {
    const ir::Type& type = sums[index].type();
    b.Store(Reinterpret(address, type.dtype) + index * type.lanes, sums[index]);
  }
}

void LoadSums(Builder& b, const Expr& address, const Sums& sums) {
  for (int64_t index = 0; index < std::ssize(sums); ++index) {
    const int lanes = sums[index].type().lanes;
    b.Set(sums[index],
          ir::Load(Reinterpret(address, sums[index].type().dtype) + index * lanes, {lanes}));
  }
}

void FinishTile(Builder& b, const RegisterTile& tile, const Sums& sums, const Site& output,
                const Panels& panels, const Panels::Place& place, const Expr& room) {
  const auto finish = [&](const Expr& row, const Expr& vector, const Expr& sum) {
    output.Store({0, vector * tile.lanes, 0, row}, panels.Active(place, vector), sum);
  };
  if (!output.heavy()) {
    for (int64_t index = 0; index < std::ssize(sums); ++index)
      finish(index / tile.vectors, index % tile.vectors, sums[index]);
    return;
  }
  StoreSums(b, room, sums);
  const int64_t together = std::max<int64_t>(1, kChainsTogether / tile.vectors);
  const auto finish_rows = [&](const Expr& first, int64_t rows) {
    b.Interleave(rows * tile.vectors, [&](int64_t index) {
      finish(
          first + index / tile.vectors, index % tile.vectors,
          ir::Load(Reinterpret(room, tile.terms.sums()) + first * tile.width() + index * tile.lanes,
                   {tile.lanes}));
    });
  };
  b.For(tile.rows / together, [&](const Expr& turn) { finish_rows(turn * together, together); });
  finish_rows(tile.rows / together * together, tile.rows % together);
}

void ForEachTile(Builder& b, const RegisterTile& tile, int64_t extent, const Range& tiles,
                 const std::function<void(const Expr& index, const RegisterTile& actual)>& body) {
  const int64_t whole = extent / tile.rows;
  RegisterTile last = tile;
  last.rows = extent % tile.rows;
  b.For(tiles.begin, last.rows == 0 ? tiles.end : Min(tiles.end, whole),
        [&](const Expr& index) { body(index, tile); });
  if (last.rows > 0) b.If(whole < tiles.end, [&] { body(whole, last); });
}

double CyclesAcross(const RegisterTile& tile, int64_t extent, int weight_cache_level) {
  const int64_t whole = extent / tile.rows;
  RegisterTile last = tile;
  last.rows = extent % tile.rows;
  return static_cast<double>(whole) * tile.CyclesPerStep(weight_cache_level) +
         (last.rows == 0 ? 0 : last.CyclesPerStep(weight_cache_level));
}

int64_t SpreadPitch(int64_t floats, int lanes) {
  const int64_t pitch = RoundUp(floats, lanes);
  return pitch % (16 * kLineFloats) == 0 ? pitch + kLineFloats : pitch;
}

}  // namespace hone
