#include "db/schema.h"

#include <array>

namespace hone {
namespace {

constexpr int64_t kApplicationId = 0x686f6e65;  // "hone"

// Entry N takes a log from version N to N + 1. Released entries never change.
// The columns are those of the messages in proto/records.proto. Lists of times are JSON arrays.
constexpr std::array<const char*, 1> kMigrations = {R"(
CREATE TABLE device_classes (
  key TEXT PRIMARY KEY,
  message BLOB NOT NULL);

CREATE TABLE tasks (
  id TEXT PRIMARY KEY,
  identity TEXT NOT NULL,
  fusion TEXT NOT NULL,
  layout TEXT NOT NULL,
  threads INTEGER NOT NULL,
  cold_weights INTEGER NOT NULL,
  flops REAL NOT NULL,
  workload BLOB);
CREATE INDEX tasks_by_identity ON tasks (identity);

CREATE TABLE batches (
  id TEXT PRIMARY KEY,
  job TEXT NOT NULL,
  task TEXT NOT NULL REFERENCES tasks,
  device_class TEXT NOT NULL REFERENCES device_classes,
  created REAL NOT NULL,
  generator_version INTEGER NOT NULL,
  compiler TEXT NOT NULL,
  flags TEXT NOT NULL,
  holder TEXT NOT NULL,
  holder_gain REAL NOT NULL,
  holder_seconds TEXT NOT NULL);
CREATE INDEX batches_by_task ON batches (device_class, task, created);
CREATE INDEX batches_by_age ON batches (device_class, created);

CREATE TABLE trials (
  batch TEXT NOT NULL REFERENCES batches,
  position INTEGER NOT NULL,
  schedule TEXT NOT NULL,
  outcome TEXT NOT NULL,
  reason TEXT NOT NULL,
  seconds TEXT NOT NULL,
  gflops REAL,
  PRIMARY KEY (batch, position)) WITHOUT ROWID;
CREATE INDEX wrong_trials ON trials (schedule) WHERE outcome = 'WRONG_ANSWER';

CREATE TABLE duels (
  batch TEXT PRIMARY KEY REFERENCES batches,
  challenger TEXT NOT NULL,
  holder_seconds TEXT NOT NULL,
  challenger_seconds TEXT NOT NULL);

CREATE TABLE records (
  id TEXT PRIMARY KEY,
  task TEXT NOT NULL REFERENCES tasks,
  device_class TEXT NOT NULL REFERENCES device_classes,
  schedule TEXT NOT NULL,
  gain REAL NOT NULL,
  seconds REAL NOT NULL,
  generator_version INTEGER NOT NULL,
  created REAL NOT NULL);
CREATE INDEX records_by_task ON records (task, device_class);

CREATE VIEW wrong_schedules AS
  SELECT b.task, b.device_class, t.schedule FROM trials t CROSS JOIN batches b ON b.id = t.batch
  WHERE t.outcome = 'WRONG_ANSWER';

-- A schedule that once gave a wrong answer is never offered again.
CREATE VIEW sound_records AS
  SELECT r.id, r.device_class, r.schedule, r.gain, r.seconds, r.generator_version, r.created,
         r.task, t.identity, t.fusion, t.layout, t.threads, t.cold_weights, t.flops
  FROM records r JOIN tasks t ON t.id = r.task
  WHERE NOT EXISTS (
    SELECT 1 FROM wrong_schedules w
    WHERE w.schedule = r.schedule AND w.task = r.task AND w.device_class = r.device_class);

CREATE TABLE plans (
  id TEXT PRIMARY KEY,
  model TEXT NOT NULL,
  device_class TEXT NOT NULL REFERENCES device_classes,
  threads INTEGER NOT NULL,
  created REAL NOT NULL,
  message BLOB NOT NULL);
CREATE INDEX plans_by_model ON plans (model, device_class, threads, created);
)"};

StatusOr<int64_t> ReadVersion(Database& database, const std::string& path) {
  int64_t application = 0;
  int64_t version = 0;
  int64_t tables = 0;
  HONE_RETURN_IF_ERROR(
      database.Run("SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
                   "FROM pragma_application_id, pragma_user_version",
                   {}, [&](Row row) {
                     application = row.Integer();
                     version = row.Integer();
                     tables = row.Integer();
                   }));
  const bool empty = application == 0 && version == 0 && tables == 0;
  if (!empty && (application != kApplicationId || version < 1)) {
    return BadInput("{} is a SQLite database, but not a hone tuning log", path);
  }
  if (version > std::ssize(kMigrations)) {
    return BadInput("{} has log format {}, and this hone reads up to {}; upgrade hone", path,
                    version, kMigrations.size());
  }
  return version;
}

}  // namespace

Status PrepareSchema(Database& database, const std::string& path) {
  HONE_ASSIGN_OR_RETURN(const int64_t found, ReadVersion(database, path));
  // NORMAL survives a killed process. Only a power cut can lose the last commits.
  HONE_RETURN_IF_ERROR(database.Script("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON"));
  if (found == std::ssize(kMigrations)) return OkStatus();
  HONE_RETURN_IF_ERROR(database.Script("PRAGMA journal_mode = WAL"));
  return database.Transaction([&]() -> Status {
    // Another process may have got here first.
    HONE_ASSIGN_OR_RETURN(int64_t version, ReadVersion(database, path));
    for (; version < std::ssize(kMigrations); ++version) {
      HONE_RETURN_IF_ERROR(database.Script(kMigrations[version]));
    }
    return database.Script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                                       kApplicationId, version));
  });
}

}  // namespace hone
