#pragma once

#include <string>

#include "db/database.h"

namespace hone {

// Brings an empty or older log to the current schema. Anything else is refused untouched.
Status PrepareSchema(Database& database, const std::string& path);

}  // namespace hone
