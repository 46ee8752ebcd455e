#include "db/server_state.h"

#include "db/schema.h"

namespace hone {

StatusOr<std::unique_ptr<ServerState>> ServerState::Open(const Path& path) {
  static const Schema kSchema = {"server's state",
                                 0x686f6e73,
                                 {R"(
CREATE TABLE credentials (
  name TEXT PRIMARY KEY,
  role INTEGER NOT NULL,
  hash TEXT NOT NULL UNIQUE);

CREATE TABLE jobs (
  position INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  ended INTEGER NOT NULL,
  progress BLOB NOT NULL,
  request BLOB NOT NULL);
CREATE INDEX jobs_by_state ON jobs (ended, position);
)"},
                                 /*flush=*/true};
  HONE_ASSIGN_OR_RETURN(Database database, OpenWithSchema(path, /*create=*/true, kSchema));
  return std::unique_ptr<ServerState>(new ServerState(std::move(database)));
}

StatusOr<std::map<std::string, proto::Invitation>> ServerState::Credentials() {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, proto::Invitation> holders;
  HONE_RETURN_IF_ERROR(database_.Run("SELECT hash, name, role FROM credentials", {}, [&](Row row) {
    proto::Invitation& holder = holders[row.Text()];
    holder.set_name(row.Text());
    holder.set_role(static_cast<proto::Role>(row.Integer()));
  }));
  return holders;
}

Status ServerState::PutCredential(const std::string& hash, const proto::Invitation& holder) {
  const std::scoped_lock lock(mutex_);
  return database_.Run("REPLACE INTO credentials VALUES (?, ?, ?)",
                       {holder.name(), int64_t{holder.role()}, hash});
}

Status ServerState::RemoveCredential(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  return database_.Run("DELETE FROM credentials WHERE name = ?", {name});
}

Status ServerState::PutJob(const StoredJob& job) {
  const std::scoped_lock lock(mutex_);
  return database_.Run(
      "INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
      "ended = excluded.ended, progress = excluded.progress, request = excluded.request",
      {job.request.id(), HasEnded(job.progress) ? 1 : 0, Blob{job.progress.SerializeAsString()},
       Blob{job.request.SerializeAsString()}});
}

StatusOr<std::optional<ServerState::StoredJob>> ServerState::FindJob(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  HONE_ASSIGN_OR_RETURN(
      auto requests,
      QueryMessages<proto::JobRequest>(database_, "SELECT request FROM jobs WHERE id = ?", {id}));
  HONE_ASSIGN_OR_RETURN(
      auto progress,
      QueryMessages<proto::Progress>(database_, "SELECT progress FROM jobs WHERE id = ?", {id}));
  if (requests.empty() || progress.empty()) return std::nullopt;
  return StoredJob{std::move(requests[0]), std::move(progress[0])};
}

StatusOr<std::vector<proto::Progress>> ServerState::UnfinishedJobs() {
  const std::scoped_lock lock(mutex_);
  return QueryMessages<proto::Progress>(
      database_, "SELECT progress FROM jobs WHERE ended = 0 ORDER BY position");
}

StatusOr<std::vector<proto::Progress>> ServerState::RecentlyEndedJobs(int limit) {
  const std::scoped_lock lock(mutex_);
  return QueryMessages<proto::Progress>(
      database_,
      "SELECT progress FROM (SELECT progress, position FROM jobs WHERE ended = 1 ORDER BY position "
      "DESC LIMIT ?) ORDER BY position",
      {limit});
}

}  // namespace hone
