// Reading what a worker sent.
#pragma once

#include "base/status.h"
#include "proto/lease.pb.h"
#include "tuner/task_state.h"

namespace hone {

// Refuses a result that does not answer its lease, or whose numbers cannot be times.
Status CheckResult(const proto::Lease& lease, const proto::LeaseResult& result);

bool WasTimed(const proto::Measurement& measurement);

// Who holds a task after a batch that `before` went into.
Holder Winner(const Holder& before, const proto::LeaseResult& result);

}  // namespace hone
