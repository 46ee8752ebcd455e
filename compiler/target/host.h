// A real machine, as the probe found it. Only the command line and the worker ask; templates get a
// Target.
#pragma once

#include <string>
#include <vector>

#include "compiler/target/probe.h"
#include "compiler/target/target.h"
#include "runtime/gpu/driver.h"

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

// The GPU that a driver has described, in `machine`. Its id is its own, unless it shares memory
// with the CPU.
StatusOr<Host> DescribeGpu(Api api, const hone_gpu_info& gpu, const Host& machine);

// This machine's GPU of that number.
StatusOr<Host> ProbeGpu(Api api, int index);

// Refuses a --gpu that would be ignored.
Status CheckGpuNumber(Api api, int gpu);

// Narrows the device to the instruction set that is asked for. An error if it cannot run that.
Status Narrow(Host& device, const TargetRequest& request);

bool HostSupports(const InstructionSet& isa);

// Confines this thread, and those it starts, to the cores that --cores chooses.
Status RestrictToCores(const std::string& cores);

}  // namespace hone
