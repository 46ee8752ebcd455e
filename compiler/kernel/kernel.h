#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/kernel/ir.h"

namespace hone {

// Independent parts, which may run in any order on any threads. Phases run one after another.
struct Phase {
  std::string name;
  ir::Function function;
  int64_t parts;
};

// Its arguments are its inputs, its output, and memory that its phases share.
struct Kernel {
  std::vector<Phase> phases;
  int64_t shared_bytes = 0;
  int64_t scratch_bytes = 0;  // For each thread, which on a GPU is each part.
  int64_t counters = 0;       // It finds them at zero, and leaves them so.
};

}  // namespace hone
