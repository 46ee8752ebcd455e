// Implicit GEMM. A group of threads takes a tile of pixels and filters, and passes through the
// depth with several tiles of both operands in local memory at once. Its warps multiply them by a
// WarpProduct. The sums go back through local memory, so that the epilogue reads and writes whole
// lines whichever thread made them.
#pragma once

#include <memory>

#include "compiler/templates/gpu/conv_access.h"
#include "compiler/templates/template.h"

namespace hone {

struct GemmKnobs {
  // A warp's tile, in its product's units.
  int64_t rows = 1;
  int64_t vectors = 1;
  int64_t column_threads = 8;
  // A group's warps along pixels, filters and depth.
  int64_t row_warps = 1;
  int64_t column_warps = 1;
  int64_t slices = 1;
  int64_t depth = 16;  // Of a tile in local memory.
  int64_t stages = 2;
  int64_t split = 1;  // Groups that share a tile's depth. The last to finish adds their sums.
  int64_t async = 0;  // Copies to local memory without passing through registers, where it can.
};

// A matrix in local memory.
struct LocalTile {
  Expr start;
  int64_t pitch;
};

// What a warp does with its share of the tiles.
class WarpProduct {
 public:
  struct Form {
    int64_t rows;
    int64_t columns;
    int64_t depth;  // Of a step.
    int64_t sum_vectors;
    // Added to the pitch of the sums in local memory, against conflicts between its banks.
    int64_t sum_padding;
    double registers;
    // Of a step: for a thread, and the last two for the warp.
    double instructions;
    double tensor_cycles;
    double local_bytes;
    int64_t exchange_bytes = 0;  // For each thread.
  };
  struct Operands {
    LocalTile pixels;
    LocalTile weights;
    Expr exchange;
    Expr lane;  // The thread's number in its warp.
  };

  virtual ~WarpProduct() = default;

  virtual bool filters_as_rows() const = 0;
  // Of both tiles.
  virtual DType staged_type() const = 0;
  virtual const char* Objection(const GemmKnobs& k) const = 0;
  virtual Form FormOf(const GemmKnobs& k) const = 0;
  virtual void Step(Builder& b, const GemmKnobs& k, const Operands& operands,
                    const std::vector<Expr>& sums) const = 0;
  // Stores the warp's sums, with a row for each pixel.
  virtual void Spill(Builder& b, const GemmKnobs& k, const Expr& lane,
                     const std::vector<Expr>& sums, const LocalTile& to) const = 0;
};

// All of a template but its name, its warps' tiles and its product.
class Gemm {
 public:
  using Knobs = GemmKnobs;

  static constexpr std::array<Knob<Knobs>, 10> kKnobs = {
      {{"rows", &Knobs::rows, 1, 8},
       {"vectors", &Knobs::vectors, 1, 4},
       {"column_threads", &Knobs::column_threads, 2, kWarp},
       {"row_warps", &Knobs::row_warps, 1, 8},
       {"column_warps", &Knobs::column_warps, 1, 8},
       {"slices", &Knobs::slices, 1, 8},
       {"depth", &Knobs::depth, 8, 256},
       {"stages", &Knobs::stages, 2, 8},
       {"split", &Knobs::split, 1, 32},
       {"async", &Knobs::async, 0, 1}}};

  const char* Objection(const Knobs& k) const;
  Cost Estimate(const Knobs& k) const;
  Implementation Generate(const Knobs& k) const;

  // The sizes that follow from the knobs.
  struct Plan {
    WarpProduct::Form warp;
    int64_t rows;
    int64_t columns;
    int64_t threads;
    Shape grid;     // Of the conv's groups, pixels, filters and splits.
    int64_t turns;  // Tiles along the depth, for each group of threads.
    int64_t slots;  // Of those, in local memory.
    bool async_pixels;
    bool async_weights;
    // In elements.
    int64_t pixel_pitch;
    int64_t weight_pitch;
    int64_t slot_size;
    int64_t sum_pitch;
    // The exchange and the last group's flag come after the tiles, which the sums overwrite.
    int64_t tile_bytes;
    Groups groups;
  };

 protected:
  Gemm(const Workload& workload, const Setting& setting, std::unique_ptr<WarpProduct> product);

  // Completes each warp tile of `space` in the ways that are worth trying.
  std::vector<Knobs> Arrangements(std::vector<Knobs> space, const Shape& depths) const;

  const Workload& workload() const { return workload_; }
  const Setting& setting() const { return setting_; }
  const ConvAccess& access() const { return access_; }

 private:
  Plan PlanOf(const Knobs& k) const;

  const Workload& workload_;
  const Setting& setting_;
  const std::unique_ptr<WarpProduct> product_;
  const ConvAccess access_;
  const bool pixels_copy_as_they_are_;
};

Kernel GemmKernel(const Workload& workload, const ConvAccess& access, const WarpProduct& product,
                  const GemmKnobs& k, const Gemm::Plan& plan);

}  // namespace hone
