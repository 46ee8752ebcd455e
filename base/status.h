// Three kinds of error: BadInput is the user's to fix, Failure is the machine's, and a failed
// HONE_CHECK is a bug in hone.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/format.h>

#include <string>
#include <utility>

namespace hone {

using absl::OkStatus;
using absl::Status;
using absl::StatusOr;

template <typename... Args>
Status BadInput(fmt::format_string<Args...> format, Args&&... args) {
  return absl::InvalidArgumentError(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
Status Failure(fmt::format_string<Args...> format, Args&&... args) {
  return absl::UnavailableError(fmt::format(format, std::forward<Args>(args)...));
}

std::string Message(const Status& status);

// Puts "`context`: " before the message of an error, and keeps its kind.
Status Annotate(const Status& status, const std::string& context);

// 0, 2 for bad input, and 1 for anything else.
int ExitStatus(const Status& status);

// The C library's words for an errno value.
std::string ErrorText(int error_number);

[[noreturn]] void CheckFailed(const char* condition, const char* file, int line);

}  // namespace hone

#define HONE_CHECK(condition) \
  ((condition) ? void() : ::hone::CheckFailed(#condition, __FILE__, __LINE__))

#define HONE_RETURN_IF_ERROR(expression)                                                  \
  do {                                                                                    \
    if (::absl::Status hone_status = (expression); !hone_status.ok()) return hone_status; \
  } while (false)

#define HONE_JOIN_TOKENS(a, b) a##b
#define HONE_JOIN(a, b) HONE_JOIN_TOKENS(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define HONE_ASSIGN_OR_RETURN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return result.status();            \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define HONE_ASSIGN_OR_RETURN(target, ...) \
  HONE_ASSIGN_OR_RETURN_VIA(HONE_JOIN(hone_result_, __COUNTER__), target, __VA_ARGS__)
