// Answers from a log. The server's calls and the command line's own files both come here.
#pragma once

#include <functional>
#include <vector>

#include "compiler/target/target.h"
#include "db/log.h"
#include "proto/service.pb.h"

namespace hone {

using AttachedWorkers = std::function<std::vector<proto::DeviceKey>(const std::string& device)>;

// As Records.Best, except that a job must already have been replaced by its program and setting.
StatusOr<proto::BestReply> FindBest(Log& log, const proto::BestRequest& request,
                                    const AttachedWorkers& attached = nullptr);

// As Records.Export. With a `job`, only its tasks and plan.
StatusOr<proto::Selection> SelectForExport(Log& log, const proto::Placement& placement,
                                           const proto::JobRequest* job = nullptr);

// Whether a worker or a class under `key` is one that the placement allows.
bool Fits(const proto::Placement& placement, const std::string& key,
          const proto::DeviceClass& device_class);

// The error for a placement that fits all these classes.
Status Ambiguous(const std::vector<std::string>& classes);

}  // namespace hone
