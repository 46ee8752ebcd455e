// From rows of the log to a tuner's state.
#pragma once

#include <memory>

#include "compiler/wire/task.h"
#include "db/log.h"
#include "tuner/tuner.h"

namespace hone {

void ObserveBatch(Search& search, const proto::Batch& batch);

// The state that other jobs are using, or else a new one with the log's trials and holder.
StatusOr<std::shared_ptr<TaskState>> RecallTask(Log& log, Tuner& tuner, const Task& task,
                                                const Setting& setting);

// Teaches a new tuner's model what was last measured on its class.
Status WarmUp(Log& log, Tuner& tuner, const Target& target);

}  // namespace hone
