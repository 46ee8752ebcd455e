// Carrying out a lease. An error is about the machine or the lease, never about a candidate.
#pragma once

#include <functional>
#include <list>
#include <string>

#include "proto/lease.pb.h"
#include "worker/checker.h"
#include "worker/rig.h"

namespace hone {

// The checkers of recent tasks, within a budget of memory.
class CheckerCache {
 public:
  // Valid until the next call.
  Checker& For(const Workload& workload);

 private:
  std::list<Checker> recent_;
};

// Work that is optional stops at `stop_at`, a MonotonicSeconds() value.
Status MeasureTrials(Equipment& equipment, CheckerCache& checkers, const Setting& setting,
                     const proto::Lease::Trials& work, double stop_at, proto::LeaseResult& result);

Status MeasureModels(Equipment& equipment, const Setting& setting, const proto::Lease::Models& work,
                     double stop_at, proto::LeaseResult& result);

// Fills each of the buffers, which have their sizes, in turn.
using DataSource = std::function<Status(std::vector<std::string>& buffers)>;

Status RunModel(Equipment& equipment, const Setting& setting, const proto::Lease::Run& work,
                const DataSource& fetch, proto::RunResult& result);

}  // namespace hone
