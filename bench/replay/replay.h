// Searches whose trials are looked up in recordings.
#pragma once

#include <vector>

#include "bench/replay/recording.h"

namespace hone {

// What each other task has had before a warm search: about its share of a minute's job.
inline constexpr int kWarmTrials = 60;

struct Effort {
  // Up to and with the first good schedule, as a mean over the seeds. The default is the first
  // trial. A search that ends before a good schedule counts as the whole space.
  double trials = 0;
  int misses = 0;  // Searches that ended so.
};

struct Comparison {
  int good = 0;   // Schedules whose refined time is within 2% of the best.
  Effort random;  // The exact mean over all orders.
  Effort analytic;
  Effort cold;
  Effort warm;
};

// One for each recording.
std::vector<Comparison> CompareSearches(const std::vector<Recording>& recordings, int seeds);

}  // namespace hone
