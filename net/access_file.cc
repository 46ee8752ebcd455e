#include "net/access_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>

namespace hone {

namespace json = google::protobuf::util;

std::string HostAndPort::ToString() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

StatusOr<HostAndPort> ParseAddress(const std::string& text) {
  const size_t colon = text.rfind(':');
  HostAndPort address = {text.substr(0, colon)};
  const bool bracketed = address.host.starts_with('[') && address.host.ends_with(']');
  if (bracketed) address.host = address.host.substr(1, address.host.size() - 2);
  const auto allowed = [&](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_' || (bracketed && c == ':');
  };
  if (colon == std::string::npos || address.host.empty() ||
      !std::ranges::all_of(address.host, allowed) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > UINT16_MAX) {
    return BadInput("'{}' is not of the form HOST:PORT", text);
  }
  return address;
}

StatusOr<proto::AccessFile> ReadAccessFile(const Path& path) {
  constexpr int64_t kMaxBytes = 1 << 16;
  const StatusOr<std::string> text = ReadFile(path, 0, kMaxBytes);
  if (!text.ok())
    return BadInput("{}. --server takes an access file, as `hone invite` writes it",
                    Message(text.status()));
  proto::AccessFile access;
  json::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  const bool parsed = json::JsonStringToMessage(
                          std::string(absl::StripPrefix(*text, "\xEF\xBB\xBF")), &access, options)
                          .ok();
  if (parsed && access.format() > kAccessFormat) {
    return BadInput("{} has format {}, and this hone reads up to {}; upgrade hone", path.string(),
                    access.format(), kAccessFormat);
  }
  if (!parsed || access.format() < 1 || access.certificate().empty() ||
      access.credential().empty() ||
      !std::ranges::all_of(access.credential(), absl::ascii_isalnum)) {
    return BadInput("{} is not a whole access file; `hone invite` writes one", path.string());
  }
  HONE_RETURN_IF_ERROR(Annotate(ParseAddress(access.address()).status(), path.string()));
  return access;
}

Status WriteAccessFile(const Path& path, const proto::AccessFile& access) {
  json::JsonPrintOptions options;
  options.add_whitespace = true;
  std::string text;
  const bool printed = json::MessageToJsonString(access, &text, options).ok();
  HONE_CHECK(printed);
  return ReplacePrivateFile(path, text);
}

Status CheckName(const std::string& name, const std::string& what) {
  constexpr size_t kMaxLength = 64;
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("._@-").find(c) != std::string_view::npos;
  };
  if (!name.empty() && name.size() <= kMaxLength && std::ranges::all_of(name, allowed))
    return OkStatus();
  return BadInput("{} must be 1 to {} letters, digits or characters of \"._@-\"", what, kMaxLength);
}

std::string RoleName(proto::Role role) { return absl::AsciiStrToLower(proto::Role_Name(role)); }

}  // namespace hone
