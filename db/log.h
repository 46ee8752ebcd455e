// The tuning log. Rows are only ever added, and all have global ids, so adding one twice changes
// nothing and logs merge. For one thread at a time; several processes may share a file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "db/database.h"
#include "proto/records.pb.h"

namespace hone {

// What an export holds.
struct Selection {
  std::vector<proto::DeviceClass> device_classes;
  std::vector<proto::Record> records;
  std::vector<proto::Plan> plans;
};

class Log {
 public:
  // A file that is not a log is bad input, and is left as it is.
  static StatusOr<Log> Open(const Path& path, bool create);
  static StatusOr<Log> InMemory() { return Open({}, true); }

  Status AddDeviceClass(const proto::DeviceClass& device_class);
  Status AddTask(const proto::Task& task);
  // Together, and durably before it returns.
  Status AddBatch(const proto::Batch& batch, const std::vector<proto::Record>& records);
  Status AddPlan(const proto::Plan& plan);
  Status Import(const Selection& selection);

  StatusOr<std::vector<proto::DeviceClass>> DeviceClasses();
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
  StatusOr<Selection> Best();

 private:
  explicit Log(Database database) : database_(std::move(database)) {}

  Status AddRecord(const proto::Record& record);

  Database database_;
};

}  // namespace hone
