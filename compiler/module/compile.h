#pragma once

#include <string>
#include <vector>

#include "base/version.h"
#include "compiler/module/link.h"
#include "compiler/module/toolchain.h"

namespace hone {

struct CompiledModule {
  Path library;  // In the toolchain's folder.
  std::vector<SourceFile> sources;
  int kernels;
  int64_t weight_bytes;
  int64_t arena_bytes;
};

// Refuses a name that cannot prefix C symbols.
Status CheckModuleName(const std::string& name);

// A module of float32 convs asks for none of the target's extensions.
const InstructionSet& NeededSet(const Program& program, const Target& target);

// Builds a shared library with the program's weights in it. `host` builds the packer, which runs
// here, and `toolchain` builds the module; they may be the same.
StatusOr<CompiledModule> CompileModule(Program program, const Schedules& schedules, Setting setting,
                                       const std::string& name, Toolchain& host,
                                       Toolchain& toolchain, const Deadline& deadline);

// The header that declares a module's entry, beside hone_module.h.
std::string ModuleHeader(const std::string& name);

}  // namespace hone
