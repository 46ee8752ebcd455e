#include "compiler/templates/schedule.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

namespace hone {

std::string ToString(const Schedule& schedule) {
  std::string text = schedule.algorithm;
  char separator = ':';
  for (const auto& [name, value] : schedule.knobs) {
    fmt::format_to(std::back_inserter(text), "{}{}={}", std::exchange(separator, ','), name, value);
  }
  return text;
}

StatusOr<Schedule> ParseSchedule(const std::string& text) {
  const std::pair<std::string, std::string> halves = absl::StrSplit(text, absl::MaxSplits(':', 1));
  Schedule schedule = {halves.first};
  for (const auto field : absl::StrSplit(halves.second, ',', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> knob = absl::StrSplit(field, absl::MaxSplits('=', 1));
    if (!absl::SimpleAtoi(knob.second, &schedule.knobs[knob.first])) {
      return BadInput("'{}' is not a schedule", text);
    }
  }
  return schedule;
}

}  // namespace hone
