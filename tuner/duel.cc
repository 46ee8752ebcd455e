#include "tuner/duel.h"

#include <algorithm>
#include <vector>

#include "base/numbers.h"

namespace hone {

Verdict JudgeDuel(const Rounds& holder, const Rounds& challenger) {
  constexpr double kMargin = 1.005;
  constexpr size_t kLeastRounds = 3;
  std::vector<double> ratios;
  for (int round = 0; round < std::min(holder.size(), challenger.size()); ++round) {
    if (holder[round] > 0 && challenger[round] > 0)
      ratios.push_back(holder[round] / challenger[round]);
  }
  if (ratios.size() < kLeastRounds) return {};
  const double speedup = Median(ratios);
  const int64_t won = std::ranges::count_if(ratios, [](double ratio) { return ratio > 1; });
  return {speedup, speedup >= kMargin && 4 * won >= 3 * std::ssize(ratios)};
}

}  // namespace hone
