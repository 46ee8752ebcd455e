#pragma once

namespace hone {

inline constexpr const char* kVersion = "0.1.0";

}  // namespace hone
