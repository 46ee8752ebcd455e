// The server's state, apart from its transport. The calls are those of proto/service.proto, which
// specifies them. Thread-safe.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/job.h"

namespace hone {

class Coordinator {
 public:
  // Seconds since 1970. It must never go back.
  using Clock = std::function<double()>;
  static Clock SystemClock();

  // `log` must outlive this, and nothing else may use it meanwhile.
  Coordinator(Log& log, Clock clock) : log_(log), clock_(std::move(clock)) {}

  StatusOr<std::string> Submit(const proto::JobRequest& request);
  StatusOr<proto::Progress> Cancel(const std::string& job);
  // Waits up to `seconds` for work.
  proto::Assignment Sync(const proto::WorkerState& state, double seconds);
  // Waits up to `seconds` for a change after `version`, which it updates. Start from -1.
  StatusOr<proto::Progress> Await(const std::string& job, int64_t& version, double seconds);
  // Ends all waits, now and later.
  void Close();

 private:
  struct Held {
    Job* job;
    proto::Lease lease;
  };

  StatusOr<Job*> Find(const std::string& id);
  bool Assign(const proto::WorkerState& state);
  void Changed();

  Log& log_;
  const Clock clock_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int64_t version_ = 0;
  bool closed_ = false;
  std::vector<std::unique_ptr<Job>> jobs_;  // Oldest first.
  std::map<std::string, Held> held_;        // By worker.
};

}  // namespace hone
