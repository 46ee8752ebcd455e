// One tuning job on a known device class: turns the tuner's proposals into leases, and results into
// rows of the log. Times are seconds since 1970, passed in. Not thread-safe.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "db/log.h"
#include "db/server_state.h"
#include "proto/service.pb.h"
#include "server/budget.h"
#include "server/closing.h"
#include "tuner/tuner.h"

namespace hone {

// Refuses a request that is malformed or beyond the limits. Its setting may still be open.
StatusOr<Program> CheckJobRequest(const proto::JobRequest& request);

class Job {
 public:
  // Goes on from what `log` holds, of this job too. The log and the tuner must outlive it.
  static StatusOr<std::unique_ptr<Job>> Create(const proto::JobRequest& request, Log& log,
                                               Tuner& tuner);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  // Its unfinished batches go back to their tasks, for other jobs.
  ~Job();

  bool ended() const { return HasEnded(progress_); }

  // Nothing, if the job has ended or is waiting for results. May end the job.
  std::optional<proto::Lease> NextLease(double now);

  // Each lease ends in one of the next three.
  //
  // Commits a result that has passed CheckResult. If the log fails, nothing changes. Returns how
  // slow the worker was beside others, if that is known.
  StatusOr<std::optional<double>> Accept(const proto::LeaseResult& result,
                                         const proto::WorkerInfo& worker, double now);
  // Through no fault of the work.
  void Return(const std::string& lease);
  // Its worker vanished.
  void Lose(const std::string& lease, double now);

  void End(proto::Progress::State state, const std::string& error = "");
  proto::Progress Progress(double now) const;

 private:
  struct Outstanding {
    std::optional<Tuner::Proposal> batch;  // Not set for the closing.
    int planned_trials = 0;
    double issued = 0;
  };

  Job(Program program, Setting setting, const proto::JobRequest& request, Log& log, Tuner& tuner);

  int UnvisitedTasks() const;
  proto::Lease NewLease(double seconds_left) const;
  proto::Lease LeaseBatch(Tuner::Proposal proposal, int size, double now);
  Status BeginClosing(double now);
  proto::Batch NewBatch(const std::string& id, const Tuner::Proposal& proposal, double now) const;
  Status Commit(const Tuner::Proposal& proposal, const proto::Batch& batch,
                const std::vector<proto::Record>& records);
  Status AcceptBatch(const Outstanding& lease, const proto::LeaseResult& result,
                     const std::string& host, double now);
  Status AcceptModels(const proto::LeaseResult& result, double now);

  const std::string id_;
  const Program program_;
  const Setting setting_;
  const std::vector<Task> tasks_;
  Log& log_;
  Tuner& tuner_;
  std::vector<Demand> demands_;  // One for each task.
  Budget budget_;
  std::optional<Closing> closing_;
  int lost_closings_ = 0;
  std::map<std::string, Outstanding> outstanding_;
  proto::Progress progress_;
  // The time elapsed at each gain, and the cut in the model's latency that it made.
  std::vector<std::pair<double, double>> cuts_;
};

}  // namespace hone
