#pragma once

#include <string>

#include "base/file.h"
#include "proto/service.pb.h"

namespace hone {

// Certificates are for this name, so that they hold through any port forward.
inline constexpr const char* kServerName = "hone-server";
inline constexpr int kAccessFormat = 1;

struct HostAndPort {
  std::string host;  // Without the brackets of an IPv6 address.
  int port = 0;

  std::string ToString() const;
};

StatusOr<HostAndPort> ParseAddress(const std::string& text);

StatusOr<proto::AccessFile> ReadAccessFile(const Path& path);
Status WriteAccessFile(const Path& path, const proto::AccessFile& access);

// For credentials and device keys. `what` names the flag or field in the error.
Status CheckName(const std::string& name, const std::string& what);

// "worker", "viewer", "user" or "admin".
std::string RoleName(proto::Role role);

}  // namespace hone
