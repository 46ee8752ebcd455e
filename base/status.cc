#include "base/status.h"

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace hone {

std::string Message(const Status& status) { return std::string(status.message()); }

Status Annotate(const Status& status, const std::string& context) {
  if (status.ok()) return status;
  return {status.code(), context + ": " + Message(status)};
}

int ExitStatus(const Status& status) {
  return status.ok() ? 0 : (absl::IsInvalidArgument(status) ? 2 : 1);
}

std::string ErrorText(int error_number) { return std::generic_category().message(error_number); }

void CheckFailed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "hone: internal error at {}:{}: {} does not hold. Please report this.\n", file,
             line, condition);
  std::abort();
}

}  // namespace hone
