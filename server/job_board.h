// The jobs under way: storing them, finding each a device class, and sharing workers among them.
// Not thread-safe.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "db/server_state.h"
#include "server/fleet.h"
#include "server/job.h"

namespace hone {

class JobBoard {
 public:
  struct Entry {
    proto::JobRequest request;
    std::string owner;
    // Null until its device class is known.
    std::unique_ptr<Job> job = nullptr;
    // Set if it ends without a job, or outside it.
    std::optional<proto::Progress> last_word = std::nullopt;
    // Seconds of workers' time. Only differences between competing jobs mean anything.
    double usage = 0;
    double typical_lease_seconds = 1;
    int worker_errors = 0;
    std::string trouble = {};
    int64_t version = 0;  // Grows with each change.

    bool ended() const { return last_word.has_value() || (job && job->ended()); }
    bool IsFor(const Fleet::Member& member) const;
    void End(proto::Progress::State state, const std::string& error, double now);
    proto::Progress Progress(double now) const;
  };

  // Both must outlive the board.
  JobBoard(Log& log, ServerState& state) : log_(log), state_(state) {}

  // Takes up the jobs that were under way when the server stopped.
  Status Restore(double now);

  // The request must have passed CheckJobRequest. `worker`, if given, fixes its device class.
  StatusOr<Entry*> Add(proto::JobRequest request, const std::string& owner,
                       const proto::WorkerInfo* worker, double now);
  Entry* Find(const std::string& id);
  std::list<Entry>& entries() { return entries_; }

  // Those that the member can serve: by priority, and then the one that has had least first.
  std::vector<Entry*> InTurn(const Fleet::Member& member);
  // Fixes the entry's device class as that of `worker`, unless it has one. A job that can never run
  // there ends. Any other failure is its trouble, until the next try.
  void TryStart(Entry& entry, const proto::WorkerInfo* worker, double now);
  // Stores an ended job's last progress and forgets it. If that fails, it stays.
  Status Retire(Entry& entry, double now);

 private:
  Status Start(Entry& entry, const proto::WorkerInfo* worker, double now);

  Log& log_;
  ServerState& state_;
  std::map<std::string, Tuner> tuners_;  // By device class.
  std::list<Entry> entries_;             // Oldest first.
};

// "waiting", "finished" and so on.
std::string StateName(proto::Progress::State state);

}  // namespace hone
