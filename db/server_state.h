// What a server keeps besides the log: credentials and jobs. It is a file of its own, so that a log
// can be shared without them. Thread-safe.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "db/database.h"
#include "proto/service.pb.h"

namespace hone {

class ServerState {
 public:
  // An empty path keeps it in memory.
  static StatusOr<std::unique_ptr<ServerState>> Open(const Path& path);

  // By the hash of the secret.
  StatusOr<std::map<std::string, proto::Invitation>> Credentials();
  // Replaces any other of the same name.
  Status PutCredential(const std::string& hash, const proto::Invitation& holder);
  Status RemoveCredential(const std::string& name);

  struct StoredJob {
    proto::JobRequest request;
    // As it was submitted, or as it ended.
    proto::Progress progress;
  };
  // Adds the job, or replaces it and keeps its place in the order.
  Status PutJob(const StoredJob& job);
  StatusOr<std::optional<StoredJob>> FindJob(const std::string& id);
  // Both oldest first.
  StatusOr<std::vector<proto::Progress>> UnfinishedJobs();
  StatusOr<std::vector<proto::Progress>> RecentlyEndedJobs(int limit);

 private:
  explicit ServerState(Database database) : database_(std::move(database)) {}

  std::mutex mutex_;
  Database database_;
};

inline bool HasEnded(const proto::Progress& progress) {
  return progress.state() >= proto::Progress::FINISHED;
}

}  // namespace hone
