#include "tuner/features.h"

#include <algorithm>
#include <cmath>

namespace hone {

// A knob's column is positive if it is set, and only an algorithm's is negative.
int Distance(const Features& a, const Features& b) {
  constexpr int kUnrelated = 4;
  int distance = 0;
  for (size_t column = kFirstKnobColumn; column < kFeatureCount; ++column) {
    if (a[column] != b[column]) distance += a[column] < 0 || b[column] < 0 ? kUnrelated : 1;
  }
  return distance;
}

Features FeatureExtractor::Extract(const Workload& workload, const Setting& setting,
                                   const Candidate& candidate, double lowest_cost) {
  const Conv& conv = *workload.conv();
  const Cost& cost = candidate.cost;
  const Caches& caches = setting.target.caches;
  const auto real = [](auto value) { return static_cast<double>(value); };
  const std::array fixed = {
      cost.total() / lowest_cost,
      cost.arithmetic / lowest_cost,
      cost.overhead / lowest_cost,
      cost.cache_stalls / lowest_cost,
      cost.weight_stalls / lowest_cost,
      cost.imbalance,
      cost.block_bytes / real(caches.level2),
      cost.slab_bytes / real(caches.level1),
      real(conv.group_channels()),
      real(conv.group_filters()),
      real(ElementCount(workload.output.shape) / conv.filters),
      real(conv.height.kernel * conv.width.kernel),
      real(conv.width.stride),
      real(ElementCount(conv.weight_shape())),
      real(workload.stage().prologue.size()),
      real(workload.stage().epilogue.size()),
      real(setting.threads),
      real(setting.cold_weights),
  };
  static_assert(fixed.size() == kFirstKnobColumn);
  Features features{};
  std::ranges::transform(fixed, features.begin(),
                         [](double value) { return static_cast<float>(value); });
  const auto set = [&](const std::string& name, int64_t value) {
    const size_t column =
        knob_columns_.emplace(name, fixed.size() + knob_columns_.size()).first->second;
    if (column < kFeatureCount) features[column] = static_cast<float>(value);
  };
  set(candidate.schedule.algorithm, -1);
  for (const auto& [name, value] : candidate.schedule.knobs) set(name, value + 1);
  return features;
}

}  // namespace hone
