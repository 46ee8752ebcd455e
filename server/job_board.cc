#include "server/job_board.h"

#include <absl/strings/ascii.h>
#include <malloc.h>

#include <algorithm>

#include "compiler/wire/wire.h"
#include "server/query.h"
#include "server/recall.h"

namespace hone {
namespace {

StatusOr<Setting> SettingOn(const proto::WorkerInfo& worker, const proto::JobRequest& request) {
  const proto::Placement& placement = request.placement();
  HONE_ASSIGN_OR_RETURN(const Target target, FromProto(worker.device_class()));
  HONE_ASSIGN_OR_RETURN(const Program program, FromProto(request.program()));
  HONE_RETURN_IF_ERROR(CheckSupport(program, target));
  return MakeSetting(
      target, placement.threads() > 0 ? placement.threads() : worker.threads(),
      program.weight_bytes(),
      placement.has_cold_weights() ? std::optional(placement.cold_weights()) : std::nullopt);
}

}  // namespace

std::string StateName(proto::Progress::State state) {
  return absl::AsciiStrToLower(proto::Progress::State_Name(state));
}

bool JobBoard::Entry::IsFor(const Fleet::Member& member) const {
  const proto::Placement& placement = request.placement();
  if (request.has_setting()) return member.Serves(placement.device(), request.setting());
  // An emulator takes only the jobs that name it.
  if (member.info.device_class().emulated() && placement.device().empty()) return false;
  return Fits(placement, member.info.key(), member.info.device_class()) &&
         member.info.threads() >= placement.threads();
}

void JobBoard::Entry::End(proto::Progress::State state, const std::string& error, double now) {
  if (ended()) return;
  proto::Progress progress = Progress(now);
  progress.set_state(state);
  progress.set_workers(0);
  progress.clear_note();
  if (!error.empty()) progress.set_error(error);
  last_word = std::move(progress);
}

proto::Progress JobBoard::Entry::Progress(double now) const {
  if (last_word) return *last_word;
  proto::Progress progress = job ? job->Progress(now) : proto::Progress();
  if (!job) progress.set_state(proto::Progress::WAITING);
  progress.set_id(request.id());
  progress.set_name(request.name());
  progress.set_owner(owner);
  progress.set_device(request.placement().device());
  progress.set_priority(request.priority());
  progress.set_time_budget_seconds(request.time_budget_seconds());
  if (!trouble.empty() && !ended()) progress.set_note(trouble);
  return progress;
}

void JobBoard::TryStart(Entry& entry, const proto::WorkerInfo* worker, double now) {
  const Status status = Start(entry, worker, now);
  entry.trouble = Message(status);
  if (absl::IsInvalidArgument(status)) entry.End(proto::Progress::FAILED, entry.trouble, now);
}

Status JobBoard::Start(Entry& entry, const proto::WorkerInfo* worker, double now) {
  if (entry.job || (!entry.request.has_setting() && worker == nullptr)) return OkStatus();
  if (!entry.request.has_setting()) {
    HONE_ASSIGN_OR_RETURN(const Setting setting, SettingOn(*worker, entry.request));
    proto::JobRequest bound = entry.request;
    *bound.mutable_setting() = ToProto(setting);
    HONE_RETURN_IF_ERROR(state_.PutJob({bound, entry.Progress(now)}));
    entry.request = std::move(bound);
  }
  HONE_ASSIGN_OR_RETURN(const Setting setting, FromProto(entry.request.setting()));
  const auto [tuner, added] = tuners_.try_emplace(setting.target.key());
  if (added) HONE_RETURN_IF_ERROR(WarmUp(log_, tuner->second, setting.target));
  HONE_ASSIGN_OR_RETURN(entry.job, Job::Create(entry.request, log_, tuner->second));
  return OkStatus();
}

Status JobBoard::Restore(double now) {
  HONE_ASSIGN_OR_RETURN(const std::vector<proto::Progress> unfinished, state_.UnfinishedJobs());
  for (const proto::Progress& progress : unfinished) {
    HONE_ASSIGN_OR_RETURN(std::optional<ServerState::StoredJob> stored,
                          state_.FindJob(progress.id()));
    if (!stored) continue;
    Entry& entry = entries_.emplace_back(Entry{std::move(stored->request), progress.owner()});
    TryStart(entry, nullptr, now);
  }
  return OkStatus();
}

StatusOr<JobBoard::Entry*> JobBoard::Add(proto::JobRequest request, const std::string& owner,
                                         const proto::WorkerInfo* worker, double now) {
  constexpr int kMaxJobsEach = 200;
  if (std::ranges::count(entries_, owner, &Entry::owner) >= kMaxJobsEach) {
    return absl::ResourceExhaustedError(
        fmt::format("'{}' has its limit of {} jobs under way", owner, kMaxJobsEach));
  }
  if (worker != nullptr) HONE_RETURN_IF_ERROR(SettingOn(*worker, request).status());
  Entry entry = {std::move(request), owner};
  HONE_RETURN_IF_ERROR(state_.PutJob({entry.request, entry.Progress(now)}));
  Entry& added = entries_.emplace_back(std::move(entry));
  added.trouble = Message(Start(added, worker, now));
  return &added;
}

JobBoard::Entry* JobBoard::Find(const std::string& id) {
  const auto found =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.request.id() == id; });
  return found == entries_.end() ? nullptr : &*found;
}

std::vector<JobBoard::Entry*> JobBoard::InTurn(const Fleet::Member& member) {
  std::vector<Entry*> eligible;
  for (Entry& entry : entries_) {
    if (!entry.ended() && entry.IsFor(member)) eligible.push_back(&entry);
  }
  // A job gets no credit for time when it was absent or could not run: it is never more than two
  // leases behind those that it competes with.
  std::map<int, double> floors;
  for (const Entry* entry : eligible) {
    double& floor = floors[entry->request.priority()];
    floor = std::max(floor, entry->usage - 2 * entry->typical_lease_seconds);
  }
  for (Entry* entry : eligible)
    entry->usage = std::max(entry->usage, floors[entry->request.priority()]);
  std::ranges::stable_sort(eligible, std::less(), [](const Entry* entry) {
    return std::pair(-int64_t{entry->request.priority()}, entry->usage);
  });
  return eligible;
}

Status JobBoard::Retire(Entry& entry, double now) {
  HONE_RETURN_IF_ERROR(state_.PutJob({entry.request, entry.Progress(now)}));
  entries_.remove_if([&](const Entry& each) { return &each == &entry; });
  if (entries_.empty()) malloc_trim(0);
  return OkStatus();
}

}  // namespace hone
