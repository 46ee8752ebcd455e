#include "base/ids.h"

#include <openssl/rand.h>
#include <openssl/sha.h>

#include <array>

#include "base/status.h"

namespace hone {
namespace {

constexpr int kIdBytes = 16;

std::string Hex(const unsigned char* bytes) {
  return fmt::format("{:02x}", fmt::join(bytes, bytes + kIdBytes, ""));
}

}  // namespace

std::string Fingerprint(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return Hex(digest.data());
}

std::string NewId() {
  std::array<unsigned char, kIdBytes> bytes{};
  HONE_CHECK(RAND_bytes(bytes.data(), kIdBytes) == 1);
  return Hex(bytes.data());
}

}  // namespace hone
