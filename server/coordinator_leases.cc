// The coordinator's side for workers: the life of a lease.
#include <algorithm>

#include "base/ids.h"
#include "server/coordinator.h"
#include "server/results.h"

namespace hone {
namespace {

constexpr double kTickSeconds = 0.25;
// For a worker that still sends heartbeats, but never finishes.
constexpr double kLongestLeaseSeconds = 3600;
constexpr double kForgetLostSeconds = 600;
constexpr int kMostWorkerErrors = 3;
constexpr double kAsideForNonsenseSeconds = 60;

std::string NameOf(const Fleet::Member& member) {
  return fmt::format("worker '{}' on {}", member.info.key(), member.info.host());
}

// A worker that merely comes back changes nothing, so that exports stay the same.
Status RememberKey(Log& log, const proto::WorkerInfo& info, double now) {
  proto::DeviceKey key = DeviceKeyOf(info);
  HONE_ASSIGN_OR_RETURN(const std::vector<proto::DeviceKey> known, log.DeviceKeys());
  for (const proto::DeviceKey& each : known) {
    if (each.key() == key.key() && each.device_class() == key.device_class() &&
        each.threads() == key.threads())
      return OkStatus();
  }
  key.set_since(now);
  HONE_RETURN_IF_ERROR(log.AddDeviceClass(info.device_class()));
  return log.AddDeviceKey(key);
}

}  // namespace

double Coordinator::Tick() {
  const double now = options_.clock();
  if (now < last_tick_ + kTickSeconds) return now;
  last_tick_ = now;
  std::vector<const Member*> forgotten;
  for (auto& [key, member] : fleet_.members()) {
    const double silence = now - member.last_seen;
    if (!member.lost && silence > options_.lease_timeout_seconds) {
      member.lost = true;
      Report(NameOf(member) + " is lost");
    }
    if (member.held && (member.lost || now > member.held->issued + kLongestLeaseSeconds))
      TakeBack(member, /*vanished=*/true, now);
    if (member.lost && silence > kForgetLostSeconds) forgotten.push_back(&member);
  }
  for (const Member* member : forgotten) fleet_.Remove(*member);
  // Those that could not be stored when they ended.
  for (auto entry = board_.entries().begin(); entry != board_.entries().end();) {
    Entry& current = *entry++;
    if (current.ended()) Changed(current, now).IgnoreError();
  }
  return now;
}

void Coordinator::TakeBack(Member& member, bool vanished, double now) {
  const Fleet::Held held = member.lost ? fleet_.Release(member) : Recall(member, now);
  if (Entry* entry = board_.Find(held.job)) {
    if (vanished) {
      entry->job->Lose(held.lease.id(), now);
    } else {
      entry->job->Return(held.lease.id());
    }
    Changed(*entry, now).IgnoreError();
    return;
  }
  const std::shared_ptr<RemoteRun> run = leased_runs_.extract(held.lease.id()).mapped();
  if (vanished && ++run->losses > 1) {
    run->outcome = absl::AbortedError(
        "two workers vanished while they ran the model; the device may lack the memory");
    changed_.notify_all();
  } else {
    waiting_runs_.push_front(run);
  }
}

void Coordinator::Dismiss(const std::string& credential) {
  const std::scoped_lock lock(mutex_);
  const double now = Tick();
  for (auto next = fleet_.members().begin(); next != fleet_.members().end();) {
    Member& member = next++->second;
    if (member.credential != credential) continue;
    if (member.held) TakeBack(member, /*vanished=*/false, now);
    fleet_.Remove(member);
  }
  for (auto next = board_.entries().begin(); next != board_.entries().end();) {
    Entry& entry = *next++;
    if (entry.owner != credential) continue;
    entry.End(proto::Progress::CANCELLED, "its owner was revoked", now);
    Changed(entry, now).IgnoreError();
  }
}

StatusOr<Fleet::Member*> Coordinator::CheckIn(const std::string& credential,
                                              const proto::WorkerState& state, double now) {
  const proto::WorkerInfo& info = state.info();
  Member* member = fleet_.Find(credential, info.id());
  if (member == nullptr) {
    if (!info.key().empty()) HONE_RETURN_IF_ERROR(RememberKey(log_, info, now));
    HONE_ASSIGN_OR_RETURN(member, fleet_.Add(credential, info));
    Report(fmt::format("{} attached: {}", NameOf(*member), info.device_class().key()));
  }
  member->last_seen = now;
  member->lost = false;
  member->draining = state.draining();
  member->fault = state.fault();
  return member;
}

// Another worker gets the lease. The job ends if there is none, or if the error follows it around.
void Coordinator::Refuse(Member& member, Entry& entry, const std::string& error, double now) {
  Report(fmt::format("{}: {}", NameOf(member), error));
  entry.job->Return(fleet_.Release(member).lease.id());
  const auto stands_in = [&](const Member& other) {
    return &other != &member && entry.IsFor(other);
  };
  if (++entry.worker_errors >= kMostWorkerErrors || !WhyNoWorker({}, stands_in, now).empty()) {
    entry.End(proto::Progress::FAILED,
              member.info.key().empty() ? error : NameOf(member) + ": " + error, now);
  }
}

Status Coordinator::Settle(Member& member, const proto::LeaseResult& result, double now) {
  HONE_CHECK(member.held.has_value());
  if (member.held->lease.has_run()) {
    const std::shared_ptr<RemoteRun> run =
        leased_runs_.extract(fleet_.Release(member).lease.id()).mapped();
    run->outcome = result.run();
    if (!result.error().empty())
      run->outcome = absl::AbortedError(NameOf(member) + ": " + result.error());
    changed_.notify_all();
    return OkStatus();
  }
  Entry& entry = *board_.Find(member.held->job);
  const double seconds = now - member.held->issued;
  const double charged = member.held->charged;
  if (!result.error().empty()) {
    Refuse(member, entry, result.error(), now);
  } else if (const Status fit = CheckResult(member.held->lease, result); !fit.ok()) {
    member.aside_until = now + kAsideForNonsenseSeconds;
    member.aside_reason = Message(fit);
    TakeBack(member, /*vanished=*/false, now);
    return OkStatus();
  } else {
    const StatusOr<std::optional<double>> accepted = entry.job->Accept(result, member.info, now);
    // The worker keeps the result and sends it again, until there is room.
    if (entry.trouble != Message(accepted.status()) && !accepted.ok())
      Report(Message(accepted.status()));
    entry.trouble = Message(accepted.status());
    if (!accepted.ok()) return Failure("{}", entry.trouble);
    fleet_.Release(member);
    member.trials += result.trials_size();
    member.throttled = result.throttled();
    entry.worker_errors = 0;
    const std::optional<double> slowness = *accepted;
    if (slowness && fleet_.Judge(member, *slowness, now))
      Report(NameOf(member) + " is set aside: " + member.aside_reason);
  }
  entry.usage += seconds - charged;
  entry.typical_lease_seconds = seconds;
  Changed(entry, now).IgnoreError();
  return OkStatus();
}

void Coordinator::Assign(Member& member, double now) {
  const auto run = std::ranges::find_if(waiting_runs_, [&](const auto& each) {
    return member.Serves(each->header.device(), each->header.setting());
  });
  const std::vector<Entry*> entries = board_.InTurn(member);
  if ((run == waiting_runs_.end() && entries.empty()) || !fleet_.TakeTurn(member, now)) return;
  if (run != waiting_runs_.end()) {
    proto::Lease lease;
    lease.set_id(NewId());
    *lease.mutable_setting() = (*run)->header.setting();
    *lease.mutable_run() = (*run)->header.work();
    leased_runs_[lease.id()] = *run;
    waiting_runs_.erase(run);
    fleet_.Hold(member, {std::move(lease), "", now, 0});
    return;
  }
  for (Entry* entry : entries) {
    if (!entry->job) board_.TryStart(*entry, &member.info, now);
    std::optional<proto::Lease> lease = entry->job ? entry->job->NextLease(now) : std::nullopt;
    if (lease) {
      entry->usage += entry->typical_lease_seconds;
      fleet_.Hold(member,
                  {*std::move(lease), entry->request.id(), now, entry->typical_lease_seconds});
    }
    if (member.held || entry->ended()) Changed(*entry, now).IgnoreError();
    if (member.held) return;
  }
}

StatusOr<proto::Assignment> Coordinator::Sync(const std::string& credential,
                                              const proto::WorkerState& state) {
  HONE_RETURN_IF_ERROR(CheckWorkerState(state));
  const std::scoped_lock lock(mutex_);
  const double now = Tick();
  HONE_ASSIGN_OR_RETURN(Member* const member, CheckIn(credential, state, now));
  proto::Assignment reply;
  if (state.has_result()) {
    if (member->held && member->held->lease.id() == state.result().lease())
      HONE_RETURN_IF_ERROR(Settle(*member, state.result(), now));
    HONE_ASSIGN_OR_RETURN(const bool stored, log_.HasBatch(state.result().lease()));
    reply.set_result_stored(stored && state.result().has_holder());
  }
  if (state.running().empty() && state.draining()) {
    if (member->held) TakeBack(*member, /*vanished=*/false, now);
    fleet_.NoteStopped(*member);
    Report(NameOf(*member) + " has left");
    fleet_.Remove(*member);
    return reply;
  }
  if (state.running().empty()) fleet_.NoteStopped(*member);
  if (!member->held && state.running().empty() && member->Healthy(now)) Assign(*member, now);

  // Idle workers ask again, and not wait in a call, so that a thousand of them need no threads. All
  // together, they ask about this many times a second.
  constexpr double kIdleCallsPerSecond = 200;
  const double heartbeat = heartbeat_seconds();
  reply.set_wait_seconds(std::min(
      heartbeat,
      std::max(kTickSeconds, static_cast<double>(fleet_.members().size()) / kIdleCallsPerSecond)));
  if (member->held) {
    reply.set_wait_seconds(heartbeat);
    reply.set_current(member->held->lease.id());
    if (state.running() != reply.current()) *reply.mutable_lease() = member->held->lease;
  }
  return reply;
}

StatusOr<std::shared_ptr<RemoteRun>> Coordinator::FindRun(const std::string& credential,
                                                          const proto::FetchRequest& request) {
  const std::scoped_lock lock(mutex_);
  const Member* member = fleet_.Find(credential, request.worker());
  if (member == nullptr || !member->held || member->held->lease.id() != request.lease() ||
      !member->held->lease.has_run()) {
    return absl::FailedPreconditionError("the worker holds no such lease");
  }
  return leased_runs_.at(request.lease());
}

}  // namespace hone
