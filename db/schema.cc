#include "db/schema.h"

#include <filesystem>

namespace hone {
namespace {

StatusOr<int64_t> ReadVersion(Database& database, const std::string& path, const Schema& schema) {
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
  if (!empty && (application != schema.application_id || version < 1)) {
    return BadInput("{} is a SQLite database, but not a hone {}", path, schema.noun);
  }
  if (version > std::ssize(schema.migrations)) {
    return BadInput("{} has format {}, and this hone reads up to {}; upgrade hone", path, version,
                    schema.migrations.size());
  }
  return version;
}

Status Prepare(Database& database, const std::string& path, const Schema& schema) {
  HONE_ASSIGN_OR_RETURN(const int64_t found, ReadVersion(database, path, schema));
  HONE_RETURN_IF_ERROR(database.Script(fmt::format(
      "PRAGMA synchronous = {}; PRAGMA foreign_keys = ON", schema.flush ? "FULL" : "NORMAL")));
  if (found == std::ssize(schema.migrations)) return OkStatus();
  HONE_RETURN_IF_ERROR(database.Script("PRAGMA journal_mode = WAL"));
  return database.Transaction([&]() -> Status {
    // Another process may have got here first.
    HONE_ASSIGN_OR_RETURN(int64_t version, ReadVersion(database, path, schema));
    for (; version < std::ssize(schema.migrations); ++version) {
      HONE_RETURN_IF_ERROR(database.Script(schema.migrations[version]));
    }
    return database.Script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                                       schema.application_id, version));
  });
}

}  // namespace

StatusOr<Database> OpenWithSchema(const std::string& path, bool create, const Schema& schema) {
  const auto open = [&](Database::Mode mode) -> StatusOr<Database> {
    HONE_ASSIGN_OR_RETURN(Database database, Database::Open(path, mode));
    HONE_RETURN_IF_ERROR(Prepare(database, path, schema));
    return database;
  };
  StatusOr<Database> opened = open(create ? Database::Mode::kCreate : Database::Mode::kExisting);
  if (opened.ok() || create) return opened;
  // Even reading needs to write beside the file, which a full or read-only disk forbids. Without a
  // write-ahead log, the file is whole by itself.
  std::error_code absent;
  if (std::filesystem::file_size(path + "-wal", absent) > 0 && !absent) return opened;
  StatusOr<Database> frozen = open(Database::Mode::kFrozen);
  return frozen.ok() ? std::move(frozen) : std::move(opened);
}

}  // namespace hone
