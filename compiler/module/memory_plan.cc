#include "compiler/module/memory_plan.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/numbers.h"

namespace hone {
namespace {

// Ends by their beginnings. Spans that touch are one.
using Spans = std::map<int64_t, int64_t>;

void Insert(Spans& spans, int64_t begin, int64_t end) {
  for (auto next = spans.upper_bound(end);
       next != spans.begin() && std::prev(next)->second >= begin;) {
    begin = std::min(begin, std::prev(next)->first);
    end = std::max(end, std::prev(next)->second);
    spans.erase(std::prev(next));
  }
  spans.emplace(begin, end);
}

// The memory in use at each step, as a binary tree over the steps, so that a long life costs no
// more than a short one.
class Occupancy {
 public:
  explicit Occupancy(int steps) : steps_(steps), nodes_(4 * static_cast<size_t>(steps)) {}

  // Takes the lowest gap that is free for the whole of `life`.
  int64_t Take(const Lifetime& life, int64_t bytes) {
    std::vector<const Spans*> taken;
    Visit(life, 1, 0, steps_ - 1, [&](const Node& node, bool covered) {
      taken.push_back(covered ? &node.at_some_step : &node.at_all_steps);
    });
    int64_t offset = 0;
    for (int64_t tried = -1; tried != offset;) {
      tried = offset;
      for (const Spans* spans : taken) {
        const auto next = spans->lower_bound(offset + bytes);
        if (next != spans->begin()) offset = std::max(offset, std::prev(next)->second);
      }
    }
    Visit(life, 1, 0, steps_ - 1, [&](Node& node, bool covered) {
      Insert(node.at_some_step, offset, offset + bytes);
      if (covered) Insert(node.at_all_steps, offset, offset + bytes);
    });
    return offset;
  }

 private:
  struct Node {
    Spans at_all_steps;
    Spans at_some_step;
  };

  // The largest nodes that `life` covers, and those above them.
  template <typename Action>
  void Visit(const Lifetime& life, size_t node, int first, int last, const Action& action) {
    if (last < life.first || first > life.last) return;
    const bool covered = life.first <= first && last <= life.last;
    action(nodes_[node], covered);
    if (covered) return;
    const int middle = std::midpoint(first, last);
    Visit(life, 2 * node, first, middle, action);
    Visit(life, 2 * node + 1, middle + 1, last, action);
  }

  int steps_;
  std::vector<Node> nodes_;
};

}  // namespace

// Largest first, each in the lowest gap that is free for its whole life. Low addresses are then
// reused most, and stay in cache.
MemoryPlan PlanMemory(const std::vector<Lifetime>& lifetimes) {
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t index) { return lifetimes[index].bytes; });

  MemoryPlan plan = {std::vector<int64_t>(lifetimes.size())};
  int steps = 1;
  for (const Lifetime& life : lifetimes) steps = std::max(steps, life.last + 1);
  Occupancy occupancy(steps);
  for (const size_t index : order) {
    const Lifetime& life = lifetimes[index];
    if (life.bytes == 0 || life.last < life.first) continue;
    const int64_t bytes = RoundUp(life.bytes, kCacheLineBytes);
    const int64_t offset = occupancy.Take(life, bytes);
    plan.offsets[index] = offset;
    plan.bytes = std::max(plan.bytes, offset + bytes);
  }
  return plan;
}

}  // namespace hone
