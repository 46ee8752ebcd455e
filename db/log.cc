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

StatusOr<bool> Exists(Database& database, const char* sql,
                      const std::vector<SqlValue>& parameters) {
  bool found = false;
  HONE_RETURN_IF_ERROR(database.Run(sql, parameters, [&](Row) { found = true; }));
  return found;
}

template <typename Message>
Status Fill(StatusOr<std::vector<Message>> messages,
            google::protobuf::RepeatedPtrField<Message>* field) {
  if (messages.ok()) field->Assign(messages->begin(), messages->end());
  return messages.status();
}

}  // namespace

StatusOr<Log> Log::Open(const Path& path, bool create) {
  HONE_ASSIGN_OR_RETURN(Database database, OpenWithSchema(path, create, LogSchema()));
  return Log(std::move(database));
}

Status Log::AddDeviceClass(const proto::DeviceClass& device_class) {
  return database_.Run("INSERT INTO device_classes VALUES (?, ?) ON CONFLICT DO NOTHING",
                       {device_class.key(), Blob{device_class.SerializeAsString()}});
}

Status Log::AddDeviceKey(const proto::DeviceKey& key) {
  return database_.Run(
      "INSERT INTO device_keys VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE "
      "SET threads = excluded.threads, since = excluded.since WHERE since < excluded.since",
      {key.key(), key.device_class(), key.threads(), key.since()});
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
        "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        {batch.id(), batch.job(), batch.task(), batch.device_class(), batch.created(),
         made.generator_version(), made.compiler(), made.flags(), batch.holder().schedule(),
         batch.holder_gain(), WriteTimes(batch.holder().seconds()), batch.worker(),
         batch.job_seconds()}));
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

Status Log::Import(const proto::Selection& selection) {
  return database_.Transaction([&] {
    for (const auto& each : selection.device_classes()) HONE_RETURN_IF_ERROR(AddDeviceClass(each));
    for (const auto& each : selection.device_keys()) HONE_RETURN_IF_ERROR(AddDeviceKey(each));
    for (const auto& each : selection.records()) HONE_RETURN_IF_ERROR(AddRecord(each));
    for (const auto& each : selection.plans()) HONE_RETURN_IF_ERROR(AddPlan(each));
    return OkStatus();
  });
}

Status Log::Absorb(const Path& other) {
  // Opening it checks that it is a log, and gives it our schema.
  HONE_RETURN_IF_ERROR(Open(other, /*create=*/false).status());
  HONE_RETURN_IF_ERROR(
      database_.Run("ATTACH ? AS other", {std::filesystem::absolute(other).string()}));
  Status status = database_.Transaction([&] {
    return database_.Script(R"(
      INSERT OR IGNORE INTO main.device_classes SELECT * FROM other.device_classes;
      INSERT INTO main.device_keys SELECT * FROM other.device_keys WHERE true
        ON CONFLICT DO UPDATE SET threads = excluded.threads, since = excluded.since
        WHERE since < excluded.since;
      INSERT INTO main.tasks SELECT * FROM other.tasks WHERE true
        ON CONFLICT DO UPDATE SET workload = coalesce(workload, excluded.workload);
      INSERT OR IGNORE INTO main.batches SELECT * FROM other.batches;
      INSERT OR IGNORE INTO main.trials SELECT * FROM other.trials;
      INSERT OR IGNORE INTO main.duels SELECT * FROM other.duels;
      INSERT OR IGNORE INTO main.records SELECT * FROM other.records;
      INSERT OR IGNORE INTO main.plans SELECT * FROM other.plans;)");
  });
  status.Update(database_.Script("DETACH other"));
  return status;
}

StatusOr<int64_t> Log::Prune(double time) {
  int64_t trials = 0;
  const auto remove = [&] {
    HONE_RETURN_IF_ERROR(database_.Run(
        "DELETE FROM trials WHERE batch IN (SELECT id FROM batches WHERE created < ?) "
        "AND batch NOT IN (SELECT batch FROM trials WHERE outcome = 'WRONG_ANSWER')",
        {time}));
    HONE_RETURN_IF_ERROR(
        database_.Run("SELECT changes()", {}, [&](Row row) { trials = row.Integer(); }));
    for (const char* sql :
         {"DELETE FROM duels WHERE batch IN (SELECT id FROM batches WHERE created < ?)",
          "DELETE FROM batches WHERE created < ? AND id NOT IN (SELECT batch FROM trials)",
          "DELETE FROM records WHERE created < ? AND id NOT IN (SELECT id FROM ranked_records "
          "WHERE place = 1)",
          "DELETE FROM plans WHERE created < ? AND id NOT IN (SELECT id FROM ranked_plans WHERE "
          "place = 1)"}) {
      HONE_RETURN_IF_ERROR(database_.Run(sql, {time}));
    }
    return OkStatus();
  };
  HONE_RETURN_IF_ERROR(database_.Transaction(remove));
  HONE_RETURN_IF_ERROR(database_.Script("VACUUM"));
  return trials;
}

StatusOr<std::vector<proto::DeviceClass>> Log::DeviceClasses() {
  return QueryMessages<proto::DeviceClass>(database_,
                                           "SELECT message FROM device_classes ORDER BY key");
}

StatusOr<std::vector<proto::DeviceKey>> Log::DeviceKeys() {
  std::vector<proto::DeviceKey> keys;
  HONE_RETURN_IF_ERROR(
      database_.Run("SELECT * FROM device_keys ORDER BY key, device_class", {}, [&](Row row) {
        proto::DeviceKey& key = keys.emplace_back();
        key.set_key(row.Text());
        key.set_device_class(row.Text());
        key.set_threads(static_cast<int>(row.Integer()));
        key.set_since(row.Real());
      }));
  return keys;
}

StatusOr<int> Log::RecordedThreads(const std::string& device_class) {
  int threads = 0;
  HONE_RETURN_IF_ERROR(
      database_.Run("SELECT t.threads FROM records r JOIN tasks t ON t.id = r.task WHERE "
                    "r.device_class = ? ORDER BY r.created DESC LIMIT 1",
                    {device_class}, [&](Row row) { threads = static_cast<int>(row.Integer()); }));
  return threads;
}

StatusOr<bool> Log::HasBatch(const std::string& id) {
  return Exists(database_, "SELECT 1 FROM batches WHERE id = ?", {id});
}

StatusOr<Log::JobTotals> Log::TotalsOf(const std::string& job) {
  JobTotals totals;
  HONE_RETURN_IF_ERROR(database_.Run(
      "SELECT count(t.batch), total(t.outcome != 'OK'), max(b.job_seconds) FROM batches b LEFT "
      "JOIN trials t ON t.batch = b.id WHERE b.job = ?",
      {job}, [&](Row row) {
        totals = {static_cast<int>(row.Integer()), static_cast<int>(row.Integer()), row.Real()};
      }));
  return totals;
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
  return Exists(
      database_,
      "SELECT 1 FROM wrong_schedules WHERE task = ? AND device_class = ? AND schedule = ?",
      {task, device_class, schedule});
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

StatusOr<proto::Selection> Log::Select(bool only_best) {
  const std::vector<SqlValue> last_place = {only_best ? 1 : INT64_MAX};
  proto::Selection selection;
  HONE_RETURN_IF_ERROR(Fill(QueryRecords(database_,
                                         "SELECT * FROM ranked_records WHERE place <= ? ORDER BY "
                                         "device_class, identity, task, generator_version, place",
                                         last_place),
                            selection.mutable_records()));
  HONE_RETURN_IF_ERROR(
      Fill(QueryMessages<proto::Plan>(database_,
                                      "SELECT message FROM ranked_plans WHERE place <= ? ORDER BY "
                                      "device_class, model, threads, place",
                                      last_place),
           selection.mutable_plans()));
  // Classes last, so that they cover whatever another process adds meanwhile.
  HONE_RETURN_IF_ERROR(Fill(DeviceKeys(), selection.mutable_device_keys()));
  HONE_RETURN_IF_ERROR(Fill(DeviceClasses(), selection.mutable_device_classes()));
  return selection;
}

}  // namespace hone
