#include "tests/support/coordinator_test.h"

#include "base/ids.h"
#include "compiler/wire/wire.h"

namespace hone {

Program CoordinatorTest::ThreeConvs() {
  OnnxBuilder b;
  const std::string large = b.Conv(b.Conv(b.Input("x", {1, 3, 56, 56}), 3, 64, 1), 64, 128, 3);
  b.Output(b.Conv(b.Node("GlobalAveragePool", {large}), 128, 16, 1));
  return ProgramOf(Must(Import(b)).graph);
}

void CoordinatorTest::Restart() {
  coordinator_.reset();
  coordinator_ = Must(Coordinator::Create(log_, *state_, {[this] { return now_; }, kLeaseTimeout}));
}

proto::JobRequest CoordinatorTest::Request(double seconds, int trials) const {
  proto::JobRequest request;
  request.set_id(NewId());
  *request.mutable_program() = ToProto(program_);
  request.set_time_budget_seconds(seconds);
  request.set_max_trials(trials);
  return request;
}

proto::Progress CoordinatorTest::Progress(const std::string& job) {
  int64_t version = -1;
  return Must(coordinator_->Await(job, version, 0));
}

proto::Assignment CoordinatorTest::Sync(FakeWorker& worker) {
  proto::Assignment assignment = Must(coordinator_->Sync("boards", worker.state));
  worker.state.clear_result();
  return assignment;
}

bool CoordinatorTest::Step(FakeWorker& worker) {
  constexpr double kSecondsPerSchedule = 0.05;
  const proto::Assignment assignment = Sync(worker);
  if (!assignment.has_lease()) return false;
  const proto::Lease& lease = assignment.lease();
  *worker.state.mutable_result() = worker.device.Execute(lease);
  now_ += kSecondsPerSchedule *
          (lease.trials().candidates_size() + 1 + 3 * lease.models().variants_size());
  return true;
}

void CoordinatorTest::Drain(FakeWorker& worker) {
  for (int leases = 0; Step(worker); ++leases) ASSERT_LT(leases, 1000);
}

proto::Progress CoordinatorTest::Run(double seconds, int trials) {
  const std::string job = Submit(Request(seconds, trials));
  Drain(worker_);
  return Progress(job);
}

std::vector<Choice> CoordinatorTest::Choices() {
  return Must(ChooseSchedules(log_, program_, tasks_, setting_, setting_.target.key())).schedules;
}

std::map<std::string, int> CoordinatorTest::StoredTrials() {
  std::map<std::string, int> counts;
  for (const Task& task : tasks_) {
    for (const proto::Batch& batch : Must(log_.BatchesFor(task.key.id(), setting_.target.key()))) {
      for (const proto::Measurement& trial : batch.trials())
        ++counts[task.key.id() + trial.schedule()];
    }
  }
  return counts;
}

std::string CoordinatorTest::StateOf(const FakeWorker& worker) {
  const proto::DeviceList list = coordinator_->Devices();
  for (const auto& device : list.devices()) {
    if (device.info().id() == worker.state.info().id()) return device.state();
  }
  return "gone";
}

}  // namespace hone
