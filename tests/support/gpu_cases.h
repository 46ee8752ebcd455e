// Random cases for the GPU templates.
#pragma once

#include "tests/support/workloads.h"

namespace hone {

inline auto GpuFamilies() {
  return testing::Values("gpu_direct", "gpu_gemm", "gpu_mma", "depthwise", "pool", "elementwise");
}

struct GpuCase {
  Workload workload;
  std::vector<Schedule> schedules;
};

// In `int8`, or in any precision with some operands narrowed, under `count` legal schedules of the
// family. Those of a GEMM also use the knobs that the target's own space leaves out.
GpuCase MakeGpuCase(WorkloadMaker& maker, const std::string& family, const Setting& setting,
                    int count, bool int8);

}  // namespace hone
