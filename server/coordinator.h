// Joins jobs and workers by leases. The calls are those of proto/service.proto, which specifies
// them; callers have already been admitted. Thread-safe.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "server/fleet.h"
#include "server/job_board.h"

namespace hone {

// A model that waits to be run on a device.
struct RemoteRun {
  proto::RunPart::Header header;
  Descriptor data;
  // The rest belongs to the coordinator.
  int losses = 0;
  std::optional<StatusOr<proto::RunResult>> outcome = std::nullopt;
};

class Coordinator {
 public:
  struct Options {
    // Seconds since 1970. It must never go back.
    std::function<double()> clock;
    double lease_timeout_seconds = 15;
    // Gets a line for each event that an operator would want to know of.
    std::function<void(const std::string&)> report = nullptr;
  };
  static std::function<double()> SystemClock();

  // `log` and `state` must outlive this, and no other thread may use `log`.
  static StatusOr<std::unique_ptr<Coordinator>> Create(Log& log, ServerState& state,
                                                       Options options);

  StatusOr<proto::Progress> Submit(const proto::JobRequest& request, const std::string& owner);
  StatusOr<proto::Progress> Cancel(const std::string& job, const proto::Identity& caller);
  // Waits up to `seconds` for a change after `version`, which it updates. Start from -1.
  StatusOr<proto::Progress> Await(const std::string& job, int64_t& version, double seconds);
  StatusOr<proto::JobList> Jobs();

  // Waits for the outcome for as long as `wanted` holds.
  StatusOr<proto::RunResult> Run(const std::shared_ptr<RemoteRun>& run,
                                 const std::function<bool()>& wanted);
  // Whether some worker could take such a run now.
  Status CheckCanRun(const proto::RunPart::Header& header);
  StatusOr<std::shared_ptr<RemoteRun>> FindRun(const std::string& credential,
                                               const proto::FetchRequest& request);

  StatusOr<proto::Assignment> Sync(const std::string& credential, const proto::WorkerState& state);
  proto::DeviceList Devices();
  // The keys and classes of the workers that are there now and answer to `device`.
  std::vector<proto::DeviceKey> Attached(const std::string& device);
  // Forgets a revoked credential's workers, and cancels its jobs.
  void Dismiss(const std::string& credential);

  // Ends all waits, now and later.
  void Close();

 private:
  using Member = Fleet::Member;
  using Entry = JobBoard::Entry;

  Coordinator(Log& log, ServerState& state, Options options)
      : log_(log), state_(state), options_(std::move(options)), board_(log, state) {}

  // Reads the clock, and does what has fallen due.
  double Tick();
  double heartbeat_seconds() const { return options_.lease_timeout_seconds / 5; }
  Fleet::Held Recall(Member& member, double now) {
    return fleet_.Recall(member, now + 2 * heartbeat_seconds());
  }
  void Report(const std::string& event) const;
  StatusOr<proto::Progress> ProgressOf(const std::string& job, double now);
  proto::Progress ProgressOf(const Entry& entry, double now);
  // Empty if some healthy worker fits.
  std::string WhyNoWorker(const proto::Placement& wanted,
                          const std::function<bool(const Member&)>& fits, double now);
  std::string WhyNoWorker(const proto::RunPart::Header& header, double now);
  // Wakes the job's watchers. If it has ended, takes back its leases and retires it.
  Status Changed(Entry& entry, double now);

  StatusOr<Member*> CheckIn(const std::string& credential, const proto::WorkerState& state,
                            double now);
  Status Settle(Member& member, const proto::LeaseResult& result, double now);
  void Refuse(Member& member, Entry& entry, const std::string& error, double now);
  void TakeBack(Member& member, bool vanished, double now);
  void Assign(Member& member, double now);

  Log& log_;
  ServerState& state_;
  const Options options_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool closed_ = false;
  double last_tick_ = 0;
  Fleet fleet_;
  JobBoard board_;
  std::list<std::shared_ptr<RemoteRun>> waiting_runs_;
  std::map<std::string, std::shared_ptr<RemoteRun>> leased_runs_;  // By lease.
};

}  // namespace hone
