#pragma once

#include <string>
#include <string_view>

namespace hone {

// 128 bits of SHA-256, in hexadecimal. Logs store these, so the function must never change.
std::string Fingerprint(std::string_view bytes);

// 128 random bits in hexadecimal: unique across machines, so that logs merge.
std::string NewId();

}  // namespace hone
