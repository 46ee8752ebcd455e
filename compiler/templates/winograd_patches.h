// A conv's image cut into Winograd patches, and the transforms between patches and grids of points.
#pragma once

#include "compiler/templates/packing.h"
#include "compiler/templates/toom_cook.h"

namespace hone {

struct PatchGeometry {
  PatchGeometry(const Conv& conv, int64_t height, int64_t width);

  int64_t tile_h, tile_w;  // Outputs of a patch.
  int64_t points_h, points_w, points;
  int64_t patches_h, patches_w, patches;
};

// Each transform is two loops over one-dimensional ones, which keeps the code small and every value
// in a register.
class PatchTransforms {
 public:
  // `workload` must outlive this.
  PatchTransforms(const Workload& workload, const PatchGeometry& geometry, int lanes);

  const ToomCook& horizontal() const { return horizontal_; }
  // What Input needs at the start of the thread's scratch.
  int64_t scratch_floats() const;

  // Point by point and channel by channel or, if `compact`, row by row, channel by channel and tap
  // by tap, with the transform along the rows left undone.
  void Filter(Builder& b, const PackingSite& site, bool compact) const;
  // Writes all channels of each point, `point_stride` apart from `grid` on.
  void Input(Builder& b, const Expr& patch, const Expr& grid, int64_t point_stride) const;
  // From a panel's products, which it overwrites, through the epilogue.
  void Output(Builder& b, const Expr& patch, const Panels& panels, const Panels::Place& place,
              const Expr& products, int64_t point_stride) const;
  // Asks for one line of what Output will write.
  void PrefetchOutput(Builder& b, const Expr& patch, const Expr& line, const Panels& panels,
                      const Panels::Place& place) const;

 private:
  // The patch's first output, on channel 0.
  Point Corner(Builder& b, const Expr& patch) const;
  void InputColumn(Builder& b, const Point& top, const Expr& vectors, const Expr& to) const;

  const Workload& workload_;
  const Conv& conv_;
  PatchGeometry geometry_;
  int lanes_;
  ToomCook vertical_;
  ToomCook horizontal_;
};

}  // namespace hone
