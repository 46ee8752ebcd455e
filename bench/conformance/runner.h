// Runs folders in the layout of ONNX's conformance suite, through the reference interpreter and
// through compiled code.
#pragma once

#include <string>

#include "compiler/module/toolchain.h"
#include "compiler/templates/templates.h"

namespace hone {

struct Verdict {
  enum class Kind : uint8_t {
    kPassed,
    // Once the inputs that say shapes, axes and the like were made constants, as in real models.
    kPassedFrozen,
    kRefused,
    kWrong,
  };

  Kind kind;
  std::string detail = {};
};

// The case folders in `root` whose names match `pattern` as a whole, sorted.
std::vector<Path> ListCases(const Path& root, const std::string& pattern = ".*");

Verdict RunCase(const Path& folder, const Setting& setting, Toolchain& toolchain);

}  // namespace hone
