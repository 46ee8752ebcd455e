#include "cli/duration.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

#include <cmath>

namespace hone {

StatusOr<double> ParseSeconds(const std::string& flag, const std::string& text) {
  constexpr double kDaySeconds = 86400;
  const std::string plain = absl::StrReplaceAll(text, {{" ", ""}, {"min", "m"}, {"sec", "s"}});
  double seconds = 0;
  if (absl::Duration duration; absl::ParseDuration(plain, &duration)) {
    seconds = absl::ToDoubleSeconds(duration);
  } else if (plain.ends_with('d') &&
             absl::SimpleAtod(plain.substr(0, plain.size() - 1), &seconds)) {
    seconds *= kDaySeconds;
  } else if (!absl::SimpleAtod(plain, &seconds)) {
    seconds = 0;
  }
  if (!std::isfinite(seconds) || seconds <= 0)
    return BadInput("{} '{}' is not a time such as 60s, 10m or 1h", flag, text);
  return seconds;
}

}  // namespace hone
