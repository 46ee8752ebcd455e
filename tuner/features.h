#pragma once

#include <array>
#include <map>
#include <string>

#include "compiler/templates/templates.h"

namespace hone {

inline constexpr size_t kFeatureCount = 48;
// The analytic cost over that of the default.
inline constexpr size_t kCostRatioColumn = 0;
// The columns from this one on hold the algorithm and the knobs.
inline constexpr size_t kFirstKnobColumn = 18;
using Features = std::array<float, kFeatureCount>;

// Describes candidates in terms that carry over from one task to another. Knobs get their columns
// as they are first seen, so a new knob needs no change here.
class FeatureExtractor {
 public:
  // `lowest_cost` is the analytic cost of the task's default schedule.
  Features Extract(const Workload& workload, const Setting& setting, const Candidate& candidate,
                   double lowest_cost);

 private:
  std::map<std::string, size_t> knob_columns_;
};

// In how many knobs two schedules differ. Different algorithms are far apart.
int Distance(const Features& a, const Features& b);

}  // namespace hone
