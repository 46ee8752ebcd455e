// A thin layer over one SQLite connection. Values are always bound, never pasted into SQL.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace hone {

struct Blob {
  std::string bytes;
};

using SqlValue = std::variant<std::monostate, int64_t, double, std::string, Blob>;

class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  // Each reads the next column. NULL reads as zero or as empty.
  int64_t Integer();
  double Real();
  std::string Text();

 private:
  sqlite3_stmt* statement_;
  int column_ = 0;
};

// For one thread at a time. A damaged file is bad input.
class Database {
 public:
  enum class Mode : uint8_t {
    kCreate,
    kExisting,
    // Writes nothing, not even the index of a write-ahead log. Nobody may change the file
    // meanwhile.
    kFrozen,
  };

  // An empty `path` opens a database in memory.
  static StatusOr<Database> Open(const std::string& path, Mode mode);

  // Any number of statements, without parameters.
  Status Script(const std::string& sql);
  // `sql` must be a literal: statements are kept by its address.
  Status Run(const char* sql, const std::vector<SqlValue>& parameters = {},
             const std::function<void(Row)>& on_row = nullptr);
  // Stores all that `body` wrote, or none of it.
  Status Transaction(const std::function<Status()>& body);

 private:
  Database(sqlite3* handle, std::string path);
  Status Error() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::string path_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

// Runs a query whose one column holds serialised messages.
template <typename Message>
StatusOr<std::vector<Message>> QueryMessages(Database& database, const char* sql,
                                             const std::vector<SqlValue>& parameters = {}) {
  std::vector<Message> messages;
  bool intact = true;
  HONE_RETURN_IF_ERROR(database.Run(sql, parameters, [&](Row row) {
    intact = messages.emplace_back().ParseFromString(row.Text()) && intact;
  }));
  if (!intact) return BadInput("the database holds a damaged {}", Message::descriptor()->name());
  return messages;
}

}  // namespace hone
