#include "worker/thermostat.h"

#include <algorithm>

namespace hone {

StatusOr<Thermostat::Verdict> Thermostat::Check(const Senses& senses, double busy_seconds,
                                                double most_seconds) {
  constexpr double kSlow = 1.2;
  constexpr double kRecovered = 1.1;
  constexpr double kLongestRest = 30;
  constexpr double kStepSeconds = 0.05;
  allowance_ = std::min(allowance_ + busy_seconds / 4, kLongestRest);
  HONE_ASSIGN_OR_RETURN(double pace, senses.pace());
  if (usual_pace_ == 0 || pace < usual_pace_) usual_pace_ = pace;
  if (pace <= kSlow * usual_pace_) return Verdict::kSteady;

  for (double left = std::min(allowance_, most_seconds);
       left >= kStepSeconds && senses.rest(kStepSeconds);) {
    left -= kStepSeconds;
    allowance_ -= kStepSeconds;
    HONE_ASSIGN_OR_RETURN(pace, senses.pace());
    if (pace <= kRecovered * usual_pace_) return Verdict::kRecovered;
  }
  // A clock that stays slow becomes the usual one.
  usual_pace_ *= 1.02;
  return Verdict::kStillSlow;
}

}  // namespace hone
