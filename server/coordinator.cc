#include "server/coordinator.h"

#include <chrono>

#include "base/numbers.h"

namespace hone {

using Seconds = std::chrono::duration<double>;

Coordinator::Clock Coordinator::SystemClock() {
  const double offset =
      Seconds(std::chrono::system_clock::now().time_since_epoch()).count() - MonotonicSeconds();
  return [offset] { return offset + MonotonicSeconds(); };
}

void Coordinator::Changed() {
  ++version_;
  changed_.notify_all();
}

StatusOr<Job*> Coordinator::Find(const std::string& id) {
  const auto found = std::ranges::find(jobs_, id, &Job::id);
  if (found == jobs_.end()) return BadInput("there is no job '{}'", id);
  return found->get();
}

StatusOr<std::string> Coordinator::Submit(const proto::JobRequest& request) {
  const std::scoped_lock lock(mutex_);
  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Job> job, Job::Create(request, log_));
  Changed();
  return jobs_.emplace_back(std::move(job))->id();
}

StatusOr<proto::Progress> Coordinator::Cancel(const std::string& job) {
  const std::scoped_lock lock(mutex_);
  HONE_ASSIGN_OR_RETURN(Job* const found, Find(job));
  found->End(proto::Progress::CANCELLED, clock_());
  Changed();
  return found->Progress(clock_());
}

bool Coordinator::Assign(const proto::WorkerState& state) {
  if (held_.contains(state.worker())) return true;
  for (const std::unique_ptr<Job>& job : jobs_) {
    if (job->ended() || job->device_class() != state.device_class()) continue;
    std::optional<proto::Lease> lease = job->NextLease(clock_());
    if (lease || job->ended()) Changed();
    if (!lease) continue;
    held_[state.worker()] = {job.get(), *std::move(lease)};
    return true;
  }
  return false;
}

proto::Assignment Coordinator::Sync(const proto::WorkerState& state, double seconds) {
  std::unique_lock lock(mutex_);
  if (const auto held = held_.find(state.worker()); held != held_.end()) {
    Job* job = held->second.job;
    if (state.result().lease() == held->second.lease.id() || job->ended()) {
      job->Accept(state.result(), clock_());
      held_.erase(held);
      Changed();
    }
  }
  proto::Assignment assignment;
  if (changed_.wait_for(lock, Seconds(seconds), [&] { return closed_ || Assign(state); }) &&
      !closed_) {
    *assignment.mutable_lease() = held_.at(state.worker()).lease;
  }
  return assignment;
}

StatusOr<proto::Progress> Coordinator::Await(const std::string& job, int64_t& version,
                                             double seconds) {
  std::unique_lock lock(mutex_);
  HONE_ASSIGN_OR_RETURN(const Job* const found, Find(job));
  changed_.wait_for(lock, Seconds(seconds), [&] { return closed_ || version_ != version; });
  if (closed_) return Failure("the server is stopping");
  version = version_;
  return found->Progress(clock_());
}

void Coordinator::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  Changed();
}

}  // namespace hone
