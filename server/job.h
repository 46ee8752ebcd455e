// One tuning job: turns the tuner's proposals into leases, and results into rows of the log.
// Times are seconds since 1970, passed in so that tests need no clock. Not thread-safe.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "db/log.h"
#include "server/budget.h"
#include "server/closing.h"
#include "tuner/tuner.h"

namespace hone {

class Job {
 public:
  // Goes on from what `log` holds. The log must outlive the job.
  static StatusOr<std::unique_ptr<Job>> Create(const proto::JobRequest& request, Log& log);

  const std::string& id() const { return id_; }
  const std::string& device_class() const { return progress_.device_class(); }
  bool ended() const { return progress_.state() >= proto::Progress::FINISHED; }

  // Nothing, if the job has ended or is waiting for results. May end the job.
  std::optional<proto::Lease> NextLease(double now);
  // Commits a result for one of this job's leases. A failure to do so ends the job.
  void Accept(const proto::LeaseResult& result, double now);
  void End(proto::Progress::State state, double now);

  proto::Progress Progress(double now) const;

 private:
  struct Outstanding {
    int task;  // Not set for the closing.
    std::vector<std::string> candidates;
    int planned_trials;
    double issued;
  };

  Job(Program program, Setting setting, const proto::JobRequest& request, Log& log);

  Status Recall(int task);
  Status LearnFromOtherTasks();
  void Observe(int task, const proto::Batch& batch);
  proto::Lease NewLease(double seconds_left) const;
  std::optional<proto::Lease> NextBatch(double now);
  Status BeginClosing(double now);
  Status AcceptBatch(const Outstanding& lease, const proto::LeaseResult& result, double now);
  Status AcceptModels(const proto::LeaseResult& result, double now);
  void FailIf(const Status& status, double now);

  const std::string id_;
  const Program program_;
  const Setting setting_;
  const std::vector<Task> tasks_;
  Log& log_;
  Tuner tuner_;
  Budget budget_;
  std::optional<Closing> closing_;
  std::map<std::string, Outstanding> outstanding_;
  proto::Progress progress_;
  // After each batch: the time elapsed, and the cut in the model's latency that the batch made.
  std::vector<std::pair<double, double>> cuts_;
};

}  // namespace hone
