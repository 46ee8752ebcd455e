#include "db/schema.h"

namespace hone {

// The columns are those of the messages in proto/records.proto. Lists of times are JSON arrays.
const Schema& LogSchema() {
  static const Schema kSchema = {"tuning log",
                                 0x686f6e65,
                                 {R"(
CREATE TABLE device_classes (
  key TEXT PRIMARY KEY,
  message BLOB NOT NULL);

CREATE TABLE device_keys (
  key TEXT NOT NULL,
  device_class TEXT NOT NULL REFERENCES device_classes,
  threads INTEGER NOT NULL,
  since REAL NOT NULL,
  PRIMARY KEY (key, device_class));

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
  holder_seconds TEXT NOT NULL,
  worker TEXT NOT NULL,
  job_seconds REAL NOT NULL);
CREATE INDEX batches_by_job ON batches (job);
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
CREATE INDEX records_by_class ON records (device_class, created);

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

CREATE VIEW ranked_records AS
  SELECT *, row_number() OVER (
    PARTITION BY task, device_class, generator_version ORDER BY gain DESC, id) AS place
  FROM sound_records;

CREATE VIEW ranked_plans AS
  SELECT *, row_number() OVER (
    PARTITION BY model, device_class, threads ORDER BY created DESC, id) AS place
  FROM plans;
)"},
                                 /*flush=*/false};
  return kSchema;
}

}  // namespace hone
