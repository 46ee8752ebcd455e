#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "compiler/onnx/import.h"

namespace hone {

StatusOr<InputShapes> ParseInputShapes(const std::string& text) {
  Status malformed =
      BadInput("--input-shapes '{}' is not of the form \"data:[1,3,224,224]\"", text);
  InputShapes shapes;
  size_t start = text.find_first_not_of(" \t,;");
  while (start != std::string::npos) {
    // A name may hold colons and brackets, as in "input:0", so look for the pair.
    size_t colon = text.find(':', start);
    size_t open = std::string::npos;
    for (; colon != std::string::npos; colon = text.find(':', colon + 1)) {
      open = text.find_first_not_of(' ', colon + 1);
      if (open != std::string::npos && text[open] == '[') break;
    }
    const size_t close = text.find(']', colon);
    if (close == std::string::npos) return malformed;
    Shape shape;
    const std::string list = text.substr(open + 1, close - open - 1);
    for (const auto extent : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
      if (!absl::SimpleAtoi(extent, &shape.emplace_back())) return malformed;
      if (shape.back() < 1) return BadInput("--input-shapes '{}': extents must be positive", text);
    }
    std::string name = text.substr(start, colon - start);
    absl::StripAsciiWhitespace(&name);
    if (!shapes.emplace(name, shape).second) {
      return BadInput("--input-shapes gives '{}' twice", name);
    }
    start = text.find_first_not_of(" \t,;", close + 1);
  }
  return shapes;
}

}  // namespace hone
