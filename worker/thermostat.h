// Notices when a device's clock has slowed, as a hot board's does, and waits for it to recover.
#pragma once

#include <functional>

#include "base/status.h"

namespace hone {

class Thermostat {
 public:
  enum class Verdict : uint8_t {
    kSteady,
    // It was slow and has recovered, so what was just measured should be measured again.
    kRecovered,
    kStillSlow,
  };

  struct Senses {
    // The time of a fixed piece of arithmetic.
    std::function<StatusOr<double>()> pace;
    // Returns false if it was cut short.
    std::function<bool(double seconds)> rest;
  };

  // Call it after `busy_seconds` of work. It rests for at most a quarter of all the time worked,
  // and for at most `most_seconds` now.
  StatusOr<Verdict> Check(const Senses& senses, double busy_seconds, double most_seconds);

 private:
  double usual_pace_ = 0;
  double allowance_ = 0;
};

}  // namespace hone
