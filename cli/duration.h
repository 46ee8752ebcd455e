#pragma once

#include <string>

#include "base/status.h"

namespace hone {

// "90", "90s", "10m", "2h" or "30d", in seconds. `flag` is for the error.
StatusOr<double> ParseSeconds(const std::string& flag, const std::string& text);

}  // namespace hone
