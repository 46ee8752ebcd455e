// A real machine, as the probe found it. Only the command line and the worker ask; templates get a
// Target.
#pragma once

#include <string>
#include <vector>

#include "compiler/target/probe.h"
#include "compiler/target/target.h"

namespace hone {

struct Host {
  // With the most capable instruction set that the CPU runs.
  Target target;
  int threads = 1;
  std::vector<std::string> features;
  std::string id;

  bool Supports(const InstructionSet& isa) const;
};

// An error if no instruction set of hone's runs there.
StatusOr<Host> DescribeMachine(const hone_machine& machine);

// This machine's cores that --cores chooses.
StatusOr<Host> ProbeHost(const std::string& cores = "");

bool HostSupports(const InstructionSet& isa);

// Confines this thread, and those it starts, to the cores that --cores chooses.
Status RestrictToCores(const std::string& cores);

}  // namespace hone
