// A conv as a product of matrices: pixels by depth, times depth by filters. The depth runs through
// the taps and, within each, through the group's channels, padded to whole vectors. In an integer
// conv, each of its levels is a word of four channels.
#pragma once

#include "compiler/templates/gpu/groups.h"

namespace hone {

// The prologue at `at`, with zeros past `count` lanes. If the count is not positive,
// `at` may be anywhere.
Expr ReadPadded(Builder& b, const Workload& workload, const Point& at, const Expr& count);

// The same, but a narrowed input may stay so. Nothing then waits for the load yet.
Expr ReadStored(Builder& b, const Workload& workload, const Point& at, const Expr& count);

// A vector of float16 as float32. Others stay as they are.
Expr Unnarrowed(const Expr& vector);

// `sums` plus a vector of filters' weights at one level, times that level of a pixel.
Expr AddLevel(const Expr& weights, const Expr& pixel, int level, const Expr& sums);

// The input that is all of the prologue, if it has each element of the image. Otherwise -1.
int PlainInput(const Workload& workload);

// An output vector. A thread with nothing to store has no lanes, and any place inside the output.
struct Outlet {
  Point at;
  Expr count;
  Expr result;
};

// Reads the operands of all before it writes any, so that their loads are under way together.
void WriteOutputs(Builder& b, const Workload& workload, const std::vector<Outlet>& outlets);

// Packed weights, a matrix for each group, with zeros in the padding.
struct WeightMatrix {
  // Depthwise weights are one matrix, with a row for each tap.
  WeightMatrix(const Workload& workload, bool filters_as_rows);

  int64_t rows() const { return filters_as_rows ? filters : depth; }
  int64_t pitch() const;
  int64_t elements() const { return groups * rows() * pitch(); }
  int64_t bytes() const { return (elements() + totals) * SizeOf(dtype); }
  // In a kernel of `workload`.
  Expr Start(Builder& b, const Workload& workload, const Expr& group) const;
  // Pairs `kernel` with the packer.
  Implementation With(Kernel kernel, const Workload& workload) const;

  bool filters_as_rows;
  DType dtype;
  int64_t groups;
  int64_t filters;
  int64_t level_channels;
  int64_t channels;  // In levels, with the padding.
  int64_t depth;
  // With a zero point, the sum of each filter's weights comes before the matrices.
  int64_t totals;

 private:
  Expr PackedVector(Builder& b, const Operand& source, const Point& at) const;
};

class ConvAccess {
 public:
  ConvAccess(const Workload& workload, bool filters_as_rows);

  const Conv& conv() const { return conv_; }
  const WeightMatrix& weights() const { return weights_; }
  int64_t pixels() const { return pixels_; }

  // Its batch, a channel of 0, its row and its column. A number past the end, up to `largest`,
  // stands for the last pixel.
  Point Pixel(Builder& b, const Expr& number, int64_t largest) const;
  // The input under a tap of the pixel, and whether that is inside the image.
  std::pair<Point, Expr> Source(Builder& b, const Point& pixel, const Expr& tap) const;
  // A vector of a group's levels at such a source, from `level` on, which is at most `largest`. It
  // is padding unless `real`, and may still be narrowed.
  Expr Read(Builder& b, Point source, const Expr& group, const Expr& level, int64_t largest,
            const Expr& real) const;
  // For a vector from `filter` on, which is at most `largest`, of a pixel that may not be `real`.
  Outlet OutletAt(Builder& b, Point pixel, const Expr& real, const Expr& group, const Expr& filter,
                  int64_t largest, const Expr& result) const;

 private:
  const Workload& workload_;
  const Conv& conv_;
  WeightMatrix weights_;
  int64_t pixels_;
};

}  // namespace hone
