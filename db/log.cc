#include "db/log.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "db/schema.h"

namespace hone {
namespace {

using Times = google::protobuf::RepeatedField<double>;

std::string WriteTimes(const Times& seconds) {
  return fmt::format("[{:.6g}]", fmt::join(seconds, ","));
}

void ReadTimes(const std::string& text, Times* seconds) {
  for (const auto word : absl::StrSplit(text, absl::ByAnyChar("[,]"), absl::SkipEmpty())) {
    if (double value = 0; absl::SimpleAtod(word, &value)) seconds->Add(value);
  }
}

void ReadTask(Row& row, proto::Task* task) {
  task->set_id(row.Text());
  task->set_identity(row.Text());
  task->set_fusion(row.Text());
  task->set_layout(row.Text());
  task->set_threads(static_cast<int>(row.Integer()));
  task->set_cold_weights(row.Integer() != 0);
  task->set_flops(row.Real());
}

// From a row of sound_records.
proto::Record ReadRecord(Row row) {
  proto::Record record;
  record.set_id(row.Text());
  record.set_device_class(row.Text());
  record.set_schedule(row.Text());
  record.set_gain(row.Real());
  record.set_seconds(row.Real());
  record.set_generator_version(static_cast<int>(row.Integer()));
  record.set_created(row.Real());
  ReadTask(row, record.mutable_task());
  return record;
}

StatusOr<std::vector<proto::Record>> QueryRecords(Database& database, const char* sql,
                                                  const std::vector<SqlValue>& parameters = {}) {
  std::vector<proto::Record> records;
  HONE_RETURN_IF_ERROR(
      database.Run(sql, parameters, [&](Row row) { records.push_back(ReadRecord(row)); }));
  return records;
}

template <typename Message>
StatusOr<std::vector<Message>> QueryMessages(Database& database, const char* sql,
                                             const std::vector<SqlValue>& parameters = {}) {
  std::vector<Message> messages;
  bool intact = true;
  HONE_RETURN_IF_ERROR(database.Run(sql, parameters, [&](Row row) {
    intact = messages.emplace_back().ParseFromString(row.Text()) && intact;
  }));
  if (!intact) return BadInput("the tuning log holds a damaged {}", Message::descriptor()->name());
  return messages;
}

}  // namespace

StatusOr<Log> Log::Open(const Path& path, bool create) {
  HONE_ASSIGN_OR_RETURN(Database database, Database::Open(path, create));
  HONE_RETURN_IF_ERROR(PrepareSchema(database, path));
  return Log(std::move(database));
}

Status Log::AddDeviceClass(const proto::DeviceClass& device_class) {
  return database_.Run("INSERT INTO device_classes VALUES (?, ?) ON CONFLICT DO NOTHING",
                       {device_class.key(), Blob{device_class.SerializeAsString()}});
}

Status Log::AddTask(const proto::Task& task) {
  // A task that came from an export gets its workload when it is next tuned.
  return database_.Run(
      "INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?) "
      "ON CONFLICT DO UPDATE SET workload = excluded.workload WHERE workload IS NULL",
      {task.id(), task.identity(), task.fusion(), task.layout(), task.threads(),
       task.cold_weights() ? 1 : 0, task.flops(),
       task.has_workload() ? Blob{task.workload().SerializeAsString()} : SqlValue()});
}

Status Log::AddRecord(const proto::Record& record) {
  HONE_RETURN_IF_ERROR(AddTask(record.task()));
  return database_.Run(
      "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
      {record.id(), record.task().id(), record.device_class(), record.schedule(), record.gain(),
       record.seconds(), record.generator_version(), record.created()});
}

Status Log::AddBatch(const proto::Batch& batch, const std::vector<proto::Record>& records) {
  return database_.Transaction([&] {
    const proto::Provenance& made = batch.provenance();
    HONE_RETURN_IF_ERROR(database_.Run(
        "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        {batch.id(), batch.job(), batch.task(), batch.device_class(), batch.created(),
         made.generator_version(), made.compiler(), made.flags(), batch.holder().schedule(),
         batch.holder_gain(), WriteTimes(batch.holder().seconds())}));
    int position = 0;
    for (const proto::Measurement& trial : batch.trials()) {
      HONE_RETURN_IF_ERROR(database_.Run(
          "INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
          {batch.id(), position++, trial.schedule(), proto::Outcome_Name(trial.outcome()),
           trial.reason(), WriteTimes(trial.seconds()),
           trial.outcome() == proto::OK ? trial.gflops() : SqlValue()}));
    }
    if (batch.has_duel()) {
      HONE_RETURN_IF_ERROR(database_.Run(
          "INSERT INTO duels VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
          {batch.id(), batch.duel().challenger(), WriteTimes(batch.duel().holder_seconds()),
           WriteTimes(batch.duel().challenger_seconds())}));
    }
    for (const proto::Record& record : records) HONE_RETURN_IF_ERROR(AddRecord(record));
    return OkStatus();
  });
}

Status Log::AddPlan(const proto::Plan& plan) {
  return database_.Run("INSERT INTO plans VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                       {plan.id(), plan.model(), plan.device_class(), plan.threads(),
                        plan.created(), Blob{plan.SerializeAsString()}});
}

Status Log::Import(const Selection& selection) {
  return database_.Transaction([&] {
    for (const auto& device_class : selection.device_classes)
      HONE_RETURN_IF_ERROR(AddDeviceClass(device_class));
    for (const auto& record : selection.records) HONE_RETURN_IF_ERROR(AddRecord(record));
    for (const auto& plan : selection.plans) HONE_RETURN_IF_ERROR(AddPlan(plan));
    return OkStatus();
  });
}

StatusOr<std::vector<proto::DeviceClass>> Log::DeviceClasses() {
  return QueryMessages<proto::DeviceClass>(
      database_,
      "SELECT message FROM device_classes WHERE key IN "
      "(SELECT device_class FROM records UNION SELECT device_class FROM plans) ORDER BY key");
}

StatusOr<proto::Task> Log::FindTask(const std::string& id) {
  proto::Task task;
  HONE_RETURN_IF_ERROR(database_.Run("SELECT * FROM tasks WHERE id = ?", {id}, [&](Row row) {
    ReadTask(row, &task);
    const std::string workload = row.Text();
    if (workload.empty() || !task.mutable_workload()->ParseFromString(workload))
      task.clear_workload();
  }));
  return task;
}

StatusOr<std::vector<proto::Record>> Log::RecordsFor(const std::string& identity) {
  return QueryRecords(database_,
                      "SELECT * FROM sound_records WHERE identity = ? ORDER BY gain DESC, id",
                      {identity});
}

StatusOr<std::optional<proto::Plan>> Log::NewestPlan(const std::string& model,
                                                     const std::string& device_class, int threads) {
  HONE_ASSIGN_OR_RETURN(
      const auto plans,
      QueryMessages<proto::Plan>(database_,
                                 "SELECT message FROM plans WHERE model = ? AND device_class = ? "
                                 "AND threads = ? ORDER BY created DESC, id LIMIT 1",
                                 {model, device_class, threads}));
  return plans.empty() ? std::nullopt : std::optional(plans[0]);
}

StatusOr<bool> Log::GaveWrongAnswer(const std::string& task, const std::string& device_class,
                                    const std::string& schedule) {
  bool found = false;
  HONE_RETURN_IF_ERROR(database_.Run(
      "SELECT 1 FROM wrong_schedules WHERE task = ? AND device_class = ? AND schedule = ?",
      {task, device_class, schedule}, [&](Row) { found = true; }));
  return found;
}

StatusOr<std::vector<proto::Batch>> Log::BatchesFor(const std::string& task,
                                                    const std::string& device_class) {
  std::vector<proto::Batch> batches;
  HONE_RETURN_IF_ERROR(database_.Run(
      "SELECT b.id, b.generator_version, b.holder, b.holder_gain, b.holder_seconds, t.schedule, "
      "t.outcome, t.reason, t.seconds FROM batches b JOIN trials t ON t.batch = b.id "
      "WHERE b.device_class = ? AND b.task = ? ORDER BY b.created, b.id, t.position",
      {device_class, task}, [&](Row row) {
        const std::string id = row.Text();
        if (batches.empty() || batches.back().id() != id) batches.emplace_back().set_id(id);
        proto::Batch& batch = batches.back();
        batch.mutable_provenance()->set_generator_version(static_cast<int>(row.Integer()));
        batch.mutable_holder()->set_schedule(row.Text());
        batch.set_holder_gain(row.Real());
        batch.mutable_holder()->clear_seconds();
        ReadTimes(row.Text(), batch.mutable_holder()->mutable_seconds());
        proto::Measurement* trial = batch.add_trials();
        trial->set_schedule(row.Text());
        proto::Outcome outcome = proto::OUTCOME_UNSPECIFIED;
        proto::Outcome_Parse(row.Text(), &outcome);
        trial->set_outcome(outcome);
        trial->set_reason(row.Text());
        ReadTimes(row.Text(), trial->mutable_seconds());
      }));
  return batches;
}

StatusOr<std::vector<std::string>> Log::RecentTasks(const std::string& device_class, int limit) {
  std::vector<std::string> tasks;
  HONE_RETURN_IF_ERROR(database_.Run(
      "SELECT DISTINCT task FROM batches WHERE device_class = ? ORDER BY created DESC LIMIT ?",
      {device_class, limit}, [&](Row row) { tasks.push_back(row.Text()); }));
  return tasks;
}

StatusOr<Selection> Log::Best() {
  Selection best;
  HONE_ASSIGN_OR_RETURN(best.device_classes, DeviceClasses());
  HONE_ASSIGN_OR_RETURN(
      best.records,
      QueryRecords(database_,
                   "SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY task, device_class, "
                   "generator_version ORDER BY gain DESC, id) AS place FROM sound_records) "
                   "WHERE place = 1 ORDER BY device_class, identity, task, generator_version"));
  HONE_ASSIGN_OR_RETURN(
      best.plans,
      QueryMessages<proto::Plan>(
          database_,
          "SELECT message FROM (SELECT *, row_number() OVER (PARTITION BY model, device_class, "
          "threads ORDER BY created DESC, id) AS place FROM plans) "
          "WHERE place = 1 ORDER BY device_class, model, threads"));
  return best;
}

}  // namespace hone
