#pragma once

#include <string>

namespace hone {

// A line on standard error.
void Notice(const std::string& text);

// Text from a user's file as valid UTF-8, which messages need.
std::string Utf8(const std::string& text);
// The same with control characters spelled out too, so that it cannot steer a terminal.
std::string Printable(const std::string& text);

// "1 layer", "2 layers".
std::string Count(size_t count, const std::string& noun);

}  // namespace hone
