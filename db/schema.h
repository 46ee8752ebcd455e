#pragma once

#include <string>

#include "db/database.h"

namespace hone {

struct Schema {
  const char* noun;
  int64_t application_id;
  // Entry N takes a file from version N to N + 1. Released entries never change.
  std::vector<const char*> migrations;
  // Whether a commit waits for the disk. Without that, it survives a kill but not a power cut.
  bool flush;
};

const Schema& LogSchema();

// Opens an empty or older file and brings it up to date. Anything else is refused untouched.
StatusOr<Database> OpenWithSchema(const std::string& path, bool create, const Schema& schema);

}  // namespace hone
