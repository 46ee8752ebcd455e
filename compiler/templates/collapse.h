#pragma once

#include "compiler/program/workload.h"

namespace hone {

// The same work over fewer axes. Only the operands' strides say anything; the shape of each is that
// of the whole `domain`. There are at least two axes, and the first has an extent of 1.
struct Collapsed {
  // Puts the axes in the memory order of `guide`, and joins them wherever every operand allows.
  Collapsed(Workload original, const Shape& original_domain, const Operand& guide);

  Workload workload;
  Shape domain;
};

// Moves an image's `axis` into its width, if all operands' pixels continue evenly across it. The
// first has every pixel.
bool MergeIntoWidth(const std::vector<Operand*>& operands, int axis);

}  // namespace hone
