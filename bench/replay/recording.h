// Every schedule of one conv's space, with its measured speed.
#pragma once

#include <map>
#include <string>

#include "base/status.h"
#include "compiler/templates/templates.h"

namespace hone {

// Both are over the default's speed, and 0 if the schedule failed.
struct Speeds {
  double observed = 0;  // In one batch, as a search would see it.
  double refined = 0;   // What judges a search. For the leaders, from many later rounds.
};

struct Recording {
  std::string spec;
  Setting setting;
  Workload workload;
  std::string default_schedule;
  std::map<std::string, Speeds> speeds;
};

// Lists the whole space, with no speeds yet.
StatusOr<Recording> BlankRecording(const std::string& spec, const Setting& setting);

// A line each for the SPEC, the generator's version, the setting, and every schedule.
std::string ToString(const Recording& recording);
// Refuses a recording that is not of the space and the code that the templates have now.
StatusOr<Recording> ParseRecording(const std::string& text);

}  // namespace hone
