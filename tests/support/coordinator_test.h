#pragma once

#include <map>
#include <memory>
#include <string>

#include "bench/farm/synthetic_device.h"
#include "compiler/wire/task.h"
#include "server/coordinator.h"
#include "server/lookup.h"
#include "tests/support/support.h"

namespace hone {

// A coordinator with synthetic workers and an injected clock.
class CoordinatorTest : public testing::Test {
 protected:
  static constexpr double kLeaseTimeout = 15;

  struct FakeWorker {
    explicit FakeWorker(const std::string& name) {
      *state.mutable_info() = SyntheticDevice::Info(name);
    }

    proto::WorkerState state;
    SyntheticDevice device;
  };

  CoordinatorTest() { Restart(); }

  // As after a kill: only the databases remain.
  void Restart();
  proto::JobRequest Request(double seconds, int trials) const;
  std::string Submit(const proto::JobRequest& request) {
    return Must(coordinator_->Submit(request, "owner")).id();
  }
  proto::Progress Progress(const std::string& job);

  // Hands in any result, and returns the reply.
  proto::Assignment Sync(FakeWorker& worker);
  // Also carries out the lease, if there is one, and keeps its result for the next call.
  bool Step(FakeWorker& worker);
  // One job from start to end, on `worker_`.
  proto::Progress Run(double seconds, int trials);
  void Drain(FakeWorker& worker);

  std::vector<Choice> Choices();
  // How often each of the log's trials is stored, by task and schedule.
  std::map<std::string, int> StoredTrials();
  std::string StateOf(const FakeWorker& worker);

  const Program program_ = ThreeConvs();
  const Setting setting_ = SyntheticDevice::OwnSetting();
  const std::vector<Task> tasks_ = ExtractTasks(program_, setting_);
  Log log_ = Must(Log::InMemory());
  std::unique_ptr<ServerState> state_ = Must(ServerState::Open({}));
  double now_ = 1000;
  std::unique_ptr<Coordinator> coordinator_;
  FakeWorker worker_{"w"};

 private:
  static Program ThreeConvs();
};

}  // namespace hone
