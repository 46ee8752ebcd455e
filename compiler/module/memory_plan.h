#pragma once

#include <cstdint>
#include <vector>

namespace hone {

// Memory that is needed from one step to another, both included.
struct Lifetime {
  int64_t bytes = 0;
  int first = 0;
  int last = -1;
};

struct MemoryPlan {
  std::vector<int64_t> offsets;  // On cache lines.
  int64_t bytes = 0;
};

// Places each lifetime in one arena. Those that overlap in time do not overlap in memory.
MemoryPlan PlanMemory(const std::vector<Lifetime>& lifetimes);

}  // namespace hone
