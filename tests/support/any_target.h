// Runs graphs with each instruction set: those of ARM under qemu, and those of GPUs where there is
// one.
#pragma once

#include "compiler/module/link.h"
#include "tests/support/support.h"
#include "worker/equipment.h"

namespace hone {

inline auto TestedInstructionSets() {
  return testing::Values("x86-64-v4", "x86-64-v3", "x86-64", "aarch64", "armv7", "opencl", "cuda");
}

// qemu is the oldest core that has an ARM set or, if " as max" follows its name, the newest.
bool IsEmulated(const std::string& isa);
bool CanRun(const std::string& isa);
Equipment EquipmentFor(const std::string& isa);

// Optimises the graph, and runs it on buffers that end at a guard page.
std::vector<Tensor> RunWith(const std::string& isa, const Graph& graph,
                            const std::vector<Tensor>& inputs, const Schedules& schedules = {});

}  // namespace hone
