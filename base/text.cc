#include "base/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <google/protobuf/stubs/common.h>

#include <cerrno>

namespace hone {

void Notice(const std::string& text) {
  std::string lines;
  for (const auto line : absl::StrSplit(text, '\n'))
    lines += (lines.empty() ? std::string(program_invocation_short_name) + ": " : "  ") +
             Printable(std::string(line)) + "\n";
  std::fputs(lines.c_str(), stderr);
}

std::string Utf8(const std::string& text) {
  std::string buffer(text.size(), '\0');
  return {google::protobuf::internal::UTF8CoerceToStructurallyValid(text, buffer.data(), '?'),
          text.size()};
}

std::string Printable(const std::string& text) {
  std::string result;
  for (const char c : Utf8(text)) {
    result += absl::ascii_iscntrl(c) ? fmt::format("\\x{:02x}", c) : std::string(1, c);
  }
  return result;
}

std::string Count(size_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace hone
