#include "compiler/module/memory_plan.h"

#include <algorithm>
#include <numeric>

#include "base/numbers.h"

namespace hone {

// Largest first, each in the lowest gap that is free for its whole life. Low addresses are then
// reused most, and stay in cache.
MemoryPlan PlanMemory(const std::vector<Lifetime>& lifetimes) {
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t index) { return lifetimes[index].bytes; });

  MemoryPlan plan = {std::vector<int64_t>(lifetimes.size())};
  using Span = std::pair<int64_t, int64_t>;
  std::vector<std::vector<Span>> taken_at_step;
  for (const size_t index : order) {
    const Lifetime& life = lifetimes[index];
    if (life.bytes == 0 || life.last < life.first) continue;
    if (std::ssize(taken_at_step) <= life.last) taken_at_step.resize(life.last + 1);
    std::vector<Span> taken;
    for (int step = life.first; step <= life.last; ++step) {
      taken.insert(taken.end(), taken_at_step[step].begin(), taken_at_step[step].end());
    }
    std::ranges::sort(taken);
    const int64_t bytes = RoundUp(life.bytes, kCacheLineBytes);
    int64_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (begin >= offset + bytes) break;
      offset = std::max(offset, end);
    }
    for (int step = life.first; step <= life.last; ++step) {
      taken_at_step[step].emplace_back(offset, offset + bytes);
    }
    plan.offsets[index] = offset;
    plan.bytes = std::max(plan.bytes, offset + bytes);
  }
  return plan;
}

}  // namespace hone
