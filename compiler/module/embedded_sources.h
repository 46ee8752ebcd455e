#pragma once

#include <map>
#include <string>
#include <string_view>

namespace hone {

// The files of runtime/, by path from the repository's root. The build generates the definition.
const std::map<std::string, std::string_view>& RuntimeSources();
const std::map<std::string, std::string_view>& NvrtcSources();

}  // namespace hone
