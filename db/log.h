// The tuning log. Only Prune removes rows, and all have global ids, so adding one twice changes
// nothing and logs merge. For one thread at a time; several processes may share a file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "db/database.h"
#include "proto/records.pb.h"

namespace hone {

class Log {
 public:
  // A file that is not a log is bad input, and is left as it is.
  static StatusOr<Log> Open(const Path& path, bool create);
  static StatusOr<Log> InMemory() { return Open({}, true); }

  Status AddDeviceClass(const proto::DeviceClass& device_class);
  Status AddDeviceKey(const proto::DeviceKey& key);
  Status AddTask(const proto::Task& task);
  // Together, and durably before it returns.
  Status AddBatch(const proto::Batch& batch, const std::vector<proto::Record>& records);
  Status AddPlan(const proto::Plan& plan);
  Status Import(const proto::Selection& selection);
  // Adds every row of the log in another file.
  Status Absorb(const Path& other);
  // Removes batches from before `time`, except those that found a wrong answer, and the records and
  // plans of that age that Best leaves out. Returns how many trials went.
  StatusOr<int64_t> Prune(double time);

  StatusOr<std::vector<proto::DeviceClass>> DeviceClasses();
  StatusOr<std::vector<proto::DeviceKey>> DeviceKeys();
  // That of the class's newest record, or 0 if it has none.
  StatusOr<int> RecordedThreads(const std::string& device_class);
  StatusOr<bool> HasBatch(const std::string& id);
  StatusOr<proto::Task> FindTask(const std::string& id);
  // Those of every context and class, best first.
  StatusOr<std::vector<proto::Record>> RecordsFor(const std::string& identity);
  StatusOr<std::optional<proto::Plan>> NewestPlan(const std::string& model,
                                                  const std::string& device_class, int threads);
  StatusOr<bool> GaveWrongAnswer(const std::string& task, const std::string& device_class,
                                 const std::string& schedule);
  // Oldest first, without their duels.
  StatusOr<std::vector<proto::Batch>> BatchesFor(const std::string& task,
                                                 const std::string& device_class);
  // The tasks that were measured last.
  StatusOr<std::vector<std::string>> RecentTasks(const std::string& device_class, int limit);
  // The best record of each task, class and generator version, and each model's newest plan, in an
  // order that depends only on the contents.
  StatusOr<proto::Selection> Best() { return Select(/*only_best=*/true); }
  StatusOr<proto::Selection> AllRecords() { return Select(/*only_best=*/false); }

  struct JobTotals {
    int trials = 0;
    int failed_trials = 0;
    double seconds = 0;
  };
  StatusOr<JobTotals> TotalsOf(const std::string& job);

 private:
  explicit Log(Database database) : database_(std::move(database)) {}

  Status AddRecord(const proto::Record& record);
  StatusOr<proto::Selection> Select(bool only_best);

  Database database_;
};

}  // namespace hone
