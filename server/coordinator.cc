// The coordinator's side for clients. Its side for workers is in coordinator_leases.cc.
#include "server/coordinator.h"

#include <chrono>
#include <set>

#include "base/numbers.h"
#include "base/text.h"
#include "server/query.h"

namespace hone {

using Seconds = std::chrono::duration<double>;

std::function<double()> Coordinator::SystemClock() {
  const double offset =
      Seconds(std::chrono::system_clock::now().time_since_epoch()).count() - MonotonicSeconds();
  return [offset] { return offset + MonotonicSeconds(); };
}

StatusOr<std::unique_ptr<Coordinator>> Coordinator::Create(Log& log, ServerState& state,
                                                           Options options) {
  std::unique_ptr<Coordinator> coordinator(new Coordinator(log, state, std::move(options)));
  HONE_RETURN_IF_ERROR(coordinator->board_.Restore(coordinator->options_.clock()));
  return coordinator;
}

void Coordinator::Report(const std::string& event) const {
  if (options_.report) options_.report(event);
}

Status Coordinator::Changed(Entry& entry, double now) {
  ++entry.version;
  changed_.notify_all();
  if (!entry.ended()) return OkStatus();
  const proto::Progress progress = entry.Progress(now);
  for (auto& [key, member] : fleet_.members()) {
    if (!member.held || member.held->job != progress.id()) continue;
    entry.job->Return(Recall(member, now).lease.id());
  }
  HONE_RETURN_IF_ERROR(board_.Retire(entry, now));
  Report(fmt::format("job {} {} after {} trials{}", progress.id(), StateName(progress.state()),
                     progress.trials(), progress.has_error() ? ": " + progress.error() : ""));
  return OkStatus();
}

std::string Coordinator::WhyNoWorker(const proto::Placement& wanted,
                                     const std::function<bool(const Member&)>& fits, double now) {
  std::set<std::string> others;
  std::string unwell;
  for (const auto& [key, member] : fleet_.members()) {
    const bool fitting = fits(member);
    if (fitting && member.Healthy(now)) return "";
    if (fitting) {
      const proto::DeviceList::Device status = member.Describe(now);
      unwell = fmt::format("the worker on {} is {}{}{}", member.info.host(), status.state(),
                           status.note().empty() ? "" : ": ", status.note());
    } else if (!member.lost && others.size() < 8) {
      others.insert(fmt::format("'{}' ({}, {})", member.info.key(),
                                member.info.device_class().key(),
                                Count(member.info.threads(), "thread")));
    }
  }
  const std::string attached =
      others.empty() ? "none is attached" : fmt::format("attached are {}", fmt::join(others, ", "));
  std::string wish = wanted.device().empty() ? "" : fmt::format(" device '{}'", wanted.device());
  if (!wanted.target().empty())
    wish +=
        fmt::format(" for target '{}' (a worker takes one, by its own --target)", wanted.target());
  if (wanted.threads() > 0) wish += fmt::format(" with {}", Count(wanted.threads(), "thread"));
  return fmt::format("no worker matches{}: {}", wish, unwell.empty() ? attached : unwell);
}

std::string Coordinator::WhyNoWorker(const proto::RunPart::Header& header, double now) {
  proto::Placement wanted;
  wanted.set_device(header.device());
  wanted.set_threads(header.setting().threads());
  return WhyNoWorker(
      wanted,
      [&](const Member& member) { return member.Serves(header.device(), header.setting()); }, now);
}

proto::Progress Coordinator::ProgressOf(const Entry& entry, double now) {
  proto::Progress progress = entry.Progress(now);
  if (!entry.ended() && progress.workers() == 0 && !progress.has_note()) {
    const std::string why = WhyNoWorker(
        entry.request.placement(), [&](const Member& member) { return entry.IsFor(member); }, now);
    if (!why.empty()) progress.set_note(why);
  }
  return progress;
}

StatusOr<proto::Progress> Coordinator::ProgressOf(const std::string& job, double now) {
  if (const Entry* entry = board_.Find(job)) return ProgressOf(*entry, now);
  HONE_ASSIGN_OR_RETURN(const std::optional<ServerState::StoredJob> stored, state_.FindJob(job));
  if (!stored) return BadInput("there is no job '{}'; `hone jobs` lists them", job.substr(0, 64));
  return stored->progress;
}

StatusOr<proto::Progress> Coordinator::Submit(const proto::JobRequest& request,
                                              const std::string& owner) {
  HONE_RETURN_IF_ERROR(CheckJobRequest(request).status());
  const std::scoped_lock lock(mutex_);
  const double now = Tick();
  if (StatusOr<proto::Progress> known = ProgressOf(request.id(), now); known.ok()) {
    return known->owner() == owner ? known : BadInput("job id {} is taken", request.id());
  }
  std::map<std::string, const proto::WorkerInfo*> classes;
  const Entry wish = {request, owner};
  for (const auto& [key, member] : fleet_.members()) {
    if (request.has_setting() || member.lost || !wish.IsFor(member)) continue;
    const proto::WorkerInfo*& widest = classes[member.info.device_class().key()];
    if (widest == nullptr || widest->threads() < member.info.threads()) widest = &member.info;
  }
  if (classes.size() > 1) {
    std::vector<std::string> keys;
    keys.reserve(classes.size());
    for (const auto& [key, worker] : classes) keys.push_back(key);
    return Ambiguous(keys);
  }
  HONE_ASSIGN_OR_RETURN(
      const Entry* entry,
      board_.Add(request, owner, classes.empty() ? nullptr : classes.begin()->second, now));
  Report(fmt::format("job {} ({}) submitted by {}", request.id(), request.name(), owner));
  return ProgressOf(*entry, now);
}

StatusOr<proto::Progress> Coordinator::Cancel(const std::string& job,
                                              const proto::Identity& caller) {
  const std::scoped_lock lock(mutex_);
  const double now = Tick();
  if (Entry* entry = board_.Find(job)) {
    if (caller.role() != proto::ADMIN && caller.name() != entry->owner) {
      return absl::PermissionDeniedError(fmt::format("job {} belongs to {}", job, entry->owner));
    }
    entry->End(proto::Progress::CANCELLED, "", now);
    HONE_RETURN_IF_ERROR(Changed(*entry, now));
  }
  return ProgressOf(job, now);
}

StatusOr<proto::Progress> Coordinator::Await(const std::string& job, int64_t& version,
                                             double seconds) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, Seconds(seconds), [&] {
    const Entry* entry = board_.Find(job);
    return closed_ || entry == nullptr || entry->version != version;
  });
  if (closed_) return Failure("the server is stopping");
  const double now = Tick();
  if (const Entry* entry = board_.Find(job)) version = entry->version;
  return ProgressOf(job, now);
}

StatusOr<proto::JobList> Coordinator::Jobs() {
  constexpr int kEndedJobs = 100;
  const std::scoped_lock lock(mutex_);
  const double now = Tick();
  HONE_ASSIGN_OR_RETURN(std::vector<proto::Progress> jobs, state_.RecentlyEndedJobs(kEndedJobs));
  for (const Entry& entry : board_.entries()) jobs.push_back(ProgressOf(entry, now));
  proto::JobList list;
  for (proto::Progress& job : jobs) {
    job.clear_tasks();
    *list.add_jobs() = std::move(job);
  }
  return list;
}

Status Coordinator::CheckCanRun(const proto::RunPart::Header& header) {
  const std::scoped_lock lock(mutex_);
  const std::string why = WhyNoWorker(header, Tick());
  return why.empty() ? OkStatus() : absl::FailedPreconditionError(why);
}

StatusOr<proto::RunResult> Coordinator::Run(const std::shared_ptr<RemoteRun>& run,
                                            const std::function<bool()>& wanted) {
  constexpr double kLookSeconds = 0.25;
  std::unique_lock lock(mutex_);
  waiting_runs_.push_back(run);
  while (!run->outcome) {
    changed_.wait_for(lock, Seconds(kLookSeconds), [&] { return closed_ || run->outcome; });
    const double now = Tick();
    if (run->outcome) break;
    const bool waiting = std::ranges::count(waiting_runs_, run) > 0;
    if (const std::string why = waiting ? WhyNoWorker(run->header, now) : ""; !why.empty())
      run->outcome = absl::FailedPreconditionError(why);
    if (closed_ || !wanted()) run->outcome = Failure("the run was given up");
  }
  waiting_runs_.remove(run);
  for (auto& [key, member] : fleet_.members()) {
    const auto leased =
        member.held ? leased_runs_.find(member.held->lease.id()) : leased_runs_.end();
    if (leased == leased_runs_.end() || leased->second != run) continue;
    leased_runs_.erase(leased);
    Recall(member, options_.clock());
  }
  return std::move(run->outcome).value_or(Failure("the run has no outcome"));
}

proto::DeviceList Coordinator::Devices() {
  const std::scoped_lock lock(mutex_);
  const double now = Tick();
  proto::DeviceList list;
  for (const auto& [key, member] : fleet_.members()) *list.add_devices() = member.Describe(now);
  std::ranges::stable_sort(*list.mutable_devices(), std::less(), [](const auto& device) {
    return std::tie(device.info().key(), device.info().host());
  });
  return list;
}

std::vector<proto::DeviceKey> Coordinator::Attached(const std::string& device) {
  std::map<std::string, proto::DeviceKey> widest;
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, member] : fleet_.members()) {
    const std::string& device_class = member.info.device_class().key();
    if (member.lost || (device != member.info.key() && device != device_class)) continue;
    if (proto::DeviceKey& best = widest[device_class]; best.threads() < member.info.threads())
      best = DeviceKeyOf(member.info);
  }
  std::vector<proto::DeviceKey> keys;
  keys.reserve(widest.size());
  for (const auto& [device_class, key] : widest) keys.push_back(key);
  return keys;
}

void Coordinator::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

}  // namespace hone
