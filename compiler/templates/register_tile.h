// The inner loop of every conv that mixes channels: rows of broadcast activations times vectors of
// packed weights, summed in registers. Extents and strides count words, which are floats or Terms.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "compiler/target/target.h"
#include "compiler/templates/packing.h"

namespace hone {

struct RegisterTile {
  int64_t rows;
  int64_t vectors;
  int lanes;
  // Load several steps of each row as one vector, and multiply by its lanes.
  bool by_lane;
  int64_t unroll = 1;
  // Several products can run side by side, with weights that are mixed from `taps` stored rows.
  int64_t products = 1;
  int64_t taps = 1;
  // If not 0, the depth of a product whose terms are paired, as pairing.h describes.
  int64_t paired_depth = 0;
  Terms terms = {};

  int64_t width() const { return vectors * lanes; }
  bool Fits(const Target& target) const;
  // For one step of the reduction, with weights coming from the given cache level.
  double CyclesPerStep(int weight_cache_level) const;
};

bool MultipliesByLane(const Target& target, const Terms& terms = {});

// The counts of vectors worth trying for `filters` output channels and `extent` rows in all.
Shape VectorChoices(const Target& target, RegisterTile tile, int64_t filters, int64_t extent);

// The counts of rows worth trying beside the tile's vectors. Each cuts `extent` into nearly equal
// tiles.
Shape RowChoices(const Target& target, const RegisterTile& tile, int64_t extent);

// One loop of the reduction, and its stride through the activations.
struct ReductionAxis {
  int64_t extent;
  int64_t stride;
};

// Weights lie in slabs, in order of use, and `tiles` register tiles in a row read each slab. Each
// of them fetches a share of the next slab, which spreads the wait for memory under the arithmetic.
struct Lookahead {
  int64_t tiles;
  Expr position;  // This tile's, among them.
};

struct Product {
  Expr activations;
  int64_t row_stride;
  std::vector<ReductionAxis> axes;  // From outermost to innermost.
  Expr weights;
  std::optional<Lookahead> lookahead = std::nullopt;
  // The steps of the outermost axis that add anything, if others do not.
  std::optional<Range> useful = std::nullopt;
  // Each product's offset in the activations, and what makes a weight for each from the taps.
  Shape offsets = {0};
  std::function<std::vector<Expr>(std::vector<Expr> taps)> mix = nullptr;
  // Prefetches, which would stall the arithmetic if they came all at once. Each of the items up to
  // `errand_count` is given to `errand` at some point of the reduction.
  int64_t errand_count = 0;
  std::function<void(const Expr& item)> errand = nullptr;
};

// Sums are in variables, row by row, and product by product.
using Sums = std::vector<Expr>;

Sums ZeroSums(Builder& b, const RegisterTile& tile);
void Accumulate(Builder& b, const RegisterTile& tile, const Product& product, const Sums& sums);
// Turns the sums of terms that need it into plain ones.
Sums Settled(Builder& b, const RegisterTile& tile, const Sums& sums);
// To and from memory, in the same order.
void StoreSums(Builder& b, const Expr& address, std::span<const Expr> sums);
void LoadSums(Builder& b, const Expr& address, const Sums& sums);

// Writes the sums through the epilogue. `room` may be used to hold them meanwhile.
void FinishTile(Builder& b, const RegisterTile& tile, const Sums& sums, const Site& output,
                const Panels& panels, const Panels::Place& place, const Expr& room);

// Covers `tiles` of an axis of `extent` rows. The last tile of the axis may be shorter, and then
// `body` is generated for it again.
void ForEachTile(Builder& b, const RegisterTile& tile, int64_t extent, const Range& tiles,
                 const std::function<void(const Expr& index, const RegisterTile& actual)>& body);

// The cycles that all tiles of an axis spend on one step.
double CyclesAcross(const RegisterTile& tile, int64_t extent, int weight_cache_level);

// The distance in floats at which rows of `floats` start on cache lines and spread over all sets.
int64_t SpreadPitch(int64_t floats, int lanes);

}  // namespace hone
