#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "net/client.h"
#include "worker/measure.h"

namespace hone {

// A device and the means to measure on it. For one thread, which must outlive its runner.
class Worker {
 public:
  // Passes a self-test first.
  static StatusOr<Worker> Create(const DeviceOptions& options, const std::string& key);
  Worker(Equipment equipment, const std::string& key);

  proto::WorkerInfo& info() { return info_; }
  // Setting it, from any thread, drops the lease in hand.
  std::atomic<bool>& cancelled() const { return *equipment_.cancelled; }

  // Checks small convs of each kind against the reference.
  Status SelfTest();
  // A fault of the machine comes back in the result's `error`.
  proto::LeaseResult Execute(const proto::Lease& lease, const DataSource& fetch = nullptr);
  // Gives back the memory that only leases need.
  void Rest();

 private:
  Status Measure(const proto::Lease& lease, const DataSource& fetch, proto::LeaseResult& result);

  Equipment equipment_;
  proto::WorkerInfo info_;
  CheckerCache checkers_;
};

}  // namespace hone
