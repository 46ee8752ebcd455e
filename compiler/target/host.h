// The local machine. Only the command line and the worker ask; templates get a Target.
#pragma once

#include <string>

#include "compiler/target/target.h"

namespace hone {

struct Host {
  // With the most capable instruction set that the CPU runs.
  Target target;
  // The allowed physical cores of the fastest kind, within any CPU quota.
  int threads = 1;
};

StatusOr<Host> ProbeHost();

bool HostSupports(const InstructionSet& isa);

// Confines this thread, and those it starts, to "big", "little", "all" or a list such as "0,2-3".
Status RestrictToCores(const std::string& cores);

}  // namespace hone
