#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/status.h"

namespace hone {

// A template's name and values for its knobs. An absent knob has the value that changes nothing.
struct Schedule {
  std::string algorithm;
  std::map<std::string, int64_t> knobs = {};

  bool operator==(const Schedule&) const = default;
};

// "direct:rows=14,vectors=2". Logs and exports store this text.
std::string ToString(const Schedule& schedule);
StatusOr<Schedule> ParseSchedule(const std::string& text);

}  // namespace hone
