#include "db/database.h"

#include <absl/strings/str_replace.h>
#include <sqlite3.h>

#include <filesystem>

#include "base/overloaded.h"

namespace hone {
namespace {

constexpr int kBusyMilliseconds = 10000;

int Bind(sqlite3_stmt* statement, int index, const SqlValue& value) {
  return std::visit(Overloaded{[&](std::monostate) { return sqlite3_bind_null(statement, index); },
                               [&](int64_t v) { return sqlite3_bind_int64(statement, index, v); },
                               [&](double v) { return sqlite3_bind_double(statement, index, v); },
                               [&](const std::string& v) {
                                 return sqlite3_bind_text64(statement, index, v.data(), v.size(),
                                                            nullptr, SQLITE_UTF8);
                               },
                               [&](const Blob& v) {
                                 return sqlite3_bind_blob64(statement, index, v.bytes.data(),
                                                            v.bytes.size(), nullptr);
                               }},
                    value);
}

}  // namespace

int64_t Row::Integer() { return sqlite3_column_int64(statement_, column_++); }

double Row::Real() { return sqlite3_column_double(statement_, column_++); }

std::string Row::Text() {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column_));
  const size_t size = sqlite3_column_bytes(statement_, column_++);
  return size == 0 ? std::string() : std::string(bytes, size);
}

Database::Database(sqlite3* handle, std::string path)
    : handle_(handle, sqlite3_close_v2), path_(std::move(path)) {}

StatusOr<Database> Database::Open(const std::string& path, Mode mode) {
  // An absolute path, because SQLite gives names such as "file:x" a meaning of their own.
  std::string name = path.empty() ? ":memory:" : std::filesystem::absolute(path).string();
  int flags = SQLITE_OPEN_READWRITE | (mode == Mode::kCreate ? SQLITE_OPEN_CREATE : 0);
  if (mode == Mode::kFrozen) {
    name = "file://" + absl::StrReplaceAll(name, {{"%", "%25"}, {"?", "%3f"}, {"#", "%23"}}) +
           "?immutable=1";
    flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_URI;
  }
  sqlite3* handle = nullptr;
  const int result = sqlite3_open_v2(name.c_str(), &handle, flags, nullptr);
  Database database(handle, path);
  if (result != SQLITE_OK) return database.Error();
  sqlite3_busy_timeout(handle, kBusyMilliseconds);
  return database;
}

Status Database::Error() const {
  const int code = sqlite3_errcode(handle_.get());
  std::string text = sqlite3_errmsg(handle_.get());
  if (code == SQLITE_NOTADB || code == SQLITE_CORRUPT || code == SQLITE_CANTOPEN) {
    return BadInput("{} cannot be used as a tuning log: {}", path_, text);
  }
  // SQLite calls it an I/O error when the write-ahead log's index finds no room.
  std::error_code unknown;
  if (code == SQLITE_IOERR && std::filesystem::space(path_, unknown).available == 0)
    text = "the disk is full";
  return Failure("{}: {}", path_, text);
}

Status Database::Script(const std::string& sql) {
  return sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK
             ? OkStatus()
             : Error();
}

Status Database::Run(const char* sql, const std::vector<SqlValue>& parameters,
                     const std::function<void(Row)>& on_row) {
  sqlite3_stmt* statement = nullptr;
  if (const auto known = statements_.find(sql); known != statements_.end()) {
    statement = known->second.get();
  } else if (sqlite3_prepare_v2(handle_.get(), sql, -1, &statement, nullptr) == SQLITE_OK) {
    statements_.try_emplace(sql, statement, sqlite3_finalize);
  } else {
    return Error();
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> in_use(statement, sqlite3_reset);
  HONE_CHECK(sqlite3_bind_parameter_count(statement) == std::ssize(parameters));
  for (int index = 0; index < std::ssize(parameters); ++index) {
    if (Bind(statement, index + 1, parameters[index]) != SQLITE_OK) return Error();
  }
  int result = SQLITE_ROW;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
    if (on_row) on_row(Row(statement));
  }
  return result == SQLITE_DONE ? OkStatus() : Error();
}

Status Database::Transaction(const std::function<Status()>& body) {
  HONE_RETURN_IF_ERROR(Script("BEGIN IMMEDIATE"));
  Status status = body();
  if (status.ok()) status = Script("COMMIT");
  // SQLite may already have rolled back, as it does when the disk is full.
  if (!status.ok()) Script("ROLLBACK").IgnoreError();
  return status;
}

}  // namespace hone
