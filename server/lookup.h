// Which schedule a task gets from a log. Tuning, queries and compiling all ask here.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/program/chain.h"
#include "compiler/wire/task.h"
#include "db/log.h"

namespace hone {

struct Choice {
  enum class Source : uint8_t {
    kPlan,
    kRecord,   // For the task's own context.
    kNearest,  // For the same conv in the most similar context.
    kDefault,
  };

  Source source = Source::kDefault;
  Schedule schedule;
  // What was measured of the schedule, unless it is the default. For a plan, inside the model.
  std::optional<proto::Record> record = std::nullopt;
  // Why the source is kNearest or kDefault, or a plan is out of date.
  std::string note = {};
};

// Among the records of the task's identity, best first, and only those of `device_class`. That is
// the setting's own unless the user borrows another's. Never kPlan.
Choice ChooseRecord(std::vector<proto::Record> records, const Task& task, const Setting& setting,
                    const std::string& device_class);

struct ModelChoice {
  // One for each task: from the model's plan, else from records, else the default.
  std::vector<Choice> schedules = {};
  // Those of the plan, if there is one and they are legal.
  std::optional<std::vector<Chain>> chains = std::nullopt;
};

StatusOr<ModelChoice> ChooseSchedules(Log& log, const Program& program,
                                      const std::vector<Task>& tasks, const Setting& setting,
                                      const std::string& device_class);

// Each task costs the server some milliseconds, so there is a limit.
Status CheckTaskCount(const std::vector<Task>& tasks);

// The schedule in `text`, if it is legal for the task.
StatusOr<Schedule> LegalSchedule(const std::string& text, const Task& task, const Setting& setting);

}  // namespace hone
