#pragma once

#include <grpcpp/channel.h>

#include <atomic>
#include <memory>

#include "worker/measure.h"

namespace hone {

// Measures leases on the local CPU.
class Worker {
 public:
  // Setting the equipment's `cancelled` flag stops it at once, and drops the lease in hand.
  Worker(Equipment equipment, Target target)
      : equipment_(std::move(equipment)), target_(std::move(target)) {}

  // A fault of the machine comes back in the result's `error`.
  proto::LeaseResult Execute(const proto::Lease& lease);

  // Takes leases from the server until it is stopped or the server is gone.
  Status Serve(const std::shared_ptr<grpc::Channel>& channel);

 private:
  Status Measure(const proto::Lease& lease, proto::LeaseResult& result);
  bool stopped() const { return equipment_.cancelled != nullptr && *equipment_.cancelled; }

  Equipment equipment_;
  Target target_;
  CheckerCache checkers_;
};

}  // namespace hone
