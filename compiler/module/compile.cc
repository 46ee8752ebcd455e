#include "compiler/module/compile.h"

#include <absl/strings/ascii.h>

#include "compiler/module/library_source.h"
#include "compiler/module/loaded_module.h"
#include "compiler/target/host.h"

namespace hone {
namespace {

// Packing uses no fused arithmetic, so any instruction set gives the same bytes.
Status WriteBlob(Program program, const Executable& packer, const Setting& setting, Toolchain& host,
                 const Path& path, const Deadline& deadline) {
  HONE_ASSIGN_OR_RETURN(const Host here, ProbeHost());
  const InstructionSet& isa =
      *(here.Supports(*setting.target.isa) ? setting.target : here.target).isa;
  LibrarySource source(isa, host.jobs(), "");
  source.AddModule("packer", packer);
  HONE_ASSIGN_OR_RETURN(const Path library, host.BuildLibrary(source.Files(host.jobs()), deadline));
  HONE_ASSIGN_OR_RETURN(Descriptor file, OpenForReading(library));
  HONE_ASSIGN_OR_RETURN(const auto module, LoadedModule::Load(std::move(file)));
  std::vector<Tensor> constants;
  constants.reserve(packer.inputs.size());
  for (const Port& port : packer.inputs) {
    const std::optional<Tensor>& data = program.buffers[port.buffer].data;
    HONE_CHECK(data.has_value());
    constants.push_back(data->Reinterpreted(port.type));
  }
  program = {};
  module->Bind(std::move(constants));
  HONE_RETURN_IF_ERROR(module->Run());
  return WriteFile(path, module->TakeOutputs()[0].bytes());
}

}  // namespace

Status CheckModuleName(const std::string& name) {
  constexpr size_t kMaxLength = 64;
  const auto is_word = [](unsigned char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (name.empty() || name.size() > kMaxLength || !absl::ascii_isalpha(name[0]) ||
      !std::ranges::all_of(name, is_word) || name == "hone" || name.starts_with("hone_")) {
    return BadInput(
        "--module-name '{}' must be a letter followed by up to {} letters, digits or underscores, "
        "and not hone's own prefix",
        name, kMaxLength - 1);
  }
  return OkStatus();
}

const InstructionSet& NeededSet(const Program& program, const Target& target) {
  return program.HasNarrowConvs() ? *target.isa : target.isa->base();
}

StatusOr<CompiledModule> CompileModule(Program program, const Schedules& schedules, Setting setting,
                                       const std::string& name, Toolchain& host,
                                       Toolchain& toolchain, const Deadline& deadline) {
  setting.target.isa = &NeededSet(program, setting.target);
  HONE_RETURN_IF_ERROR(CheckModuleName(name));
  const Api api = setting.target.isa->api;
  HONE_ASSIGN_OR_RETURN(const std::string compiler, toolchain.KernelCompiler(api));
  HONE_ASSIGN_OR_RETURN(const Linked linked,
                        Link(program, schedules, setting, BlobSource::kEmbedded));
  HONE_RETURN_IF_ERROR(WriteBlob(std::move(program), linked.packer, setting, host,
                                 toolchain.folder() / LibrarySource::kBlobFile, deadline));
  LibrarySource source(*setting.target.isa, setting.threads,
                       fmt::format("hone {}, {}", kVersion, compiler));
  source.AddModule(name, linked.model);
  // The count is fixed, so that the library's bytes do not depend on the machine that builds it.
  constexpr int kKernelFiles = 8;
  std::vector<SourceFile> files = source.Files(kKernelFiles);
  HONE_ASSIGN_OR_RETURN(const Path library, toolchain.BuildLibrary(files, deadline, api));
  return CompiledModule{library, std::move(files), static_cast<int>(linked.model.calls.size()),
                        linked.model.weight_bytes, linked.model.arena_bytes};
}

std::string ModuleHeader(const std::string& name) {
  return fmt::format(R"(#ifndef HONE_MODULE_{0}_H_
#define HONE_MODULE_{0}_H_

#include "hone_module.h"

#ifdef __cplusplus
extern "C"
#endif
const hone_module* {0}_module(void);

#endif
)",
                     name);
}

}  // namespace hone
