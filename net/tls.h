#pragma once

#include <string>

#include "net/access_file.h"

namespace hone {

// Both in PEM.
struct KeyPair {
  std::string key;
  std::string certificate;
};

// Self-signed, and valid at any date, because many boards have no clock.
KeyPair MakeKeyPair();

// Connects to the server and compares its certificate with the one in `access`, sending no
// credential. gRPC gives one code for all these failures; this tells them apart. A wrong
// certificate is Unauthenticated.
Status DiagnoseConnection(const proto::AccessFile& access, int timeout_seconds = 5);

}  // namespace hone
