#pragma once

#include "compiler/program/workload.h"

namespace hone {

// Random values for an input, dense, and as float32 if it is narrowed. Their size keeps every part
// of the formulas in the range where a wrong sum shows.
Tensor SeededInput(const Workload& workload, int index);

}  // namespace hone
