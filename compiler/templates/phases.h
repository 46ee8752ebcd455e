// A strided conv as one of stride 1. Each block of stride by stride input pixels becomes one pixel,
// with the channels of each phase side by side, and the kernel shrinks to match.
#pragma once

#include "compiler/templates/packing.h"

namespace hone {

// Its first input stands for the split image, which has the prologue and the padding in it. A
// workload of stride 1 stays as it is.
Workload WithoutStrides(const Workload& workload);

// Writes that image into the kernel's shared memory.
Phase SplitPhases(const Workload& original, const Workload& split, const Setting& setting);

double CyclesToSplit(const Workload& original, const Workload& split, const Setting& setting);

// Calls `fill` for each channel of the split conv that comes from the original's channel at `site`.
void ForEachPhase(const Conv& original, const PackingSite& site, int lanes,
                  const std::function<void(const PackingSite&)>& fill);

}  // namespace hone
