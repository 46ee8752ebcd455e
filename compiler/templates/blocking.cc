#include "compiler/templates/blocking.h"

#include <algorithm>

namespace hone {
namespace {

// Bytes a cycle, for one core.
constexpr double kFromSharedCache = 24;
constexpr double kFromMemory = 6.5;
constexpr double kToLinesThatOthersRead = 4;
constexpr double kBarrierCycles = 1500;
constexpr double kPartCycles = 60;

// The share of a working set that has left the core's own cache by the time it is read again.
double Spilled(double bytes, const Setting& setting) {
  const auto capacity = static_cast<double>(setting.target.caches.level2);
  return std::clamp((bytes - 0.6 * capacity) / (0.6 * capacity), 0.0, 1.0);
}

}  // namespace

Cost EstimateBlocked(const BlockedWork& work, const Setting& setting) {
  const double threads = setting.threads;
  const auto blocks = static_cast<double>(work.blocks);
  const auto groups = static_cast<double>(work.filter_parts);
  const auto panels = static_cast<double>(work.panels.count());
  const auto rounds =
      static_cast<double>(CeilDiv(work.blocks * work.filter_parts, setting.threads));
  const auto most_panels = static_cast<double>(CeilDiv(work.panels.count(), work.filter_parts));
  const double share = (rounds - 1) / (blocks * groups) + work.largest_block * most_panels / panels;

  const double handover =
      threads > 1 ? kBarrierCycles + work.prepared_bytes / threads / kToLinesThatOthersRead : 0;

  Cost cost;
  cost.imbalance = share * threads;
  cost.slab_bytes = work.slab_bytes;
  cost.block_bytes = work.prepared_bytes * work.largest_block + work.partial_bytes;
  cost.arithmetic = work.arithmetic_cycles * share;
  cost.overhead = work.finish_cycles * share + rounds * kPartCycles +
                  (work.shared ? work.prepare_cycles / threads + handover
                               : work.prepare_cycles * groups * share);
  // Threads never run quite alike, and smaller parts let the quicker one take over sooner.
  if (threads > 1) cost.overhead += 0.02 * cost.arithmetic / rounds;

  // Weights arrive while a thread works on the first of its blocks.
  const auto weight_bytes = static_cast<double>(work.panels.total_bytes());
  const double own_weights = weight_bytes * std::max(share, 1 / groups);
  const double visits = std::min(rounds, blocks);
  const double arrival = own_weights / (setting.cold_weights ? kFromMemory : kFromSharedCache);
  const double cover = cost.arithmetic / visits * (work.prefetch ? 0.9 : 0.3);
  cost.weight_stalls =
      std::max(arrival - cover, 0.0) + (work.prefetch ? 0.1 : 0.3) * std::min(arrival, cover);

  const double first_reads =
      (work.shared ? work.input_bytes / threads + work.prepared_bytes * groups * share
                   : work.input_bytes * groups * share);
  const double weight_rereads =
      own_weights * (visits - 1) * Spilled(weight_bytes / groups + cost.block_bytes, setting);
  const double block_rereads = (work.prepared_bytes + work.partial_bytes * blocks) * panels *
                               share * Spilled(cost.block_bytes + 2 * work.slab_bytes, setting);
  cost.cache_stalls =
      (0.5 * first_reads + (work.prefetch ? 0.15 : 0.4) * weight_rereads + 0.6 * block_rereads) /
      kFromSharedCache;
  return cost;
}

Shape PieceCounts(int threads, int64_t most) {
  most = std::min(most, kMany);
  Shape counts = {1};
  for (int64_t count = std::max(threads, 2); counts.back() < most; count *= 2) {
    counts.push_back(std::min(count, most));
  }
  return counts;
}

Shape FilterPartChoices(const Setting& setting, const Panels& panels) {
  Shape counts = PieceCounts(setting.threads, panels.count());
  // Beyond a few for each thread, the only reason for more is to fit a group in the cache.
  std::erase_if(counts, [&](int64_t count) {
    return count > int64_t{4} * setting.threads &&
           panels.total_bytes() / count < setting.target.caches.level2 / 4;
  });
  return counts;
}

bool MayPrepareOnce(const Setting& setting, int64_t filter_parts) {
  return filter_parts > 2 && setting.threads != 2;
}

Shape BlockChoices(const Setting& setting, int64_t tiles, int64_t bytes, int64_t filter_parts) {
  const Caches& caches = setting.target.caches;
  Shape counts = PieceCounts(setting.threads, tiles);
  const int64_t most = counts.back();
  std::erase_if(counts, [&](int64_t blocks) {
    const bool too_large = bytes / blocks > caches.level2 * 3 / 2;
    const bool too_small =
        bytes / blocks < caches.level1 / 16 && blocks * filter_parts > int64_t{8} * setting.threads;
    return too_large || too_small;
  });
  return counts.empty() ? Shape{most} : counts;
}

int64_t Workers(const Setting& setting) {
  constexpr int64_t kOnGpu = 128;
  return setting.target.isa->gpu() ? kOnGpu : setting.threads;
}

int64_t StreamingParts(const Setting& setting, int64_t items, int64_t total_floats) {
  const int64_t least_floats = setting.target.isa->gpu() ? 64 : 4096;
  return std::max<int64_t>(1, std::min({items, total_floats / least_floats, 4 * Workers(setting)}));
}

}  // namespace hone
