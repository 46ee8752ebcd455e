#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/kernel/printer.h"
#include "compiler/module/device_code.h"
#include "compiler/module/link.h"

namespace hone {

std::vector<std::string> KernelFlags(const InstructionSet& isa);

// The source of a shared library that holds one or more modules. Equal functions appear once.
class LibrarySource {
 public:
  // The file, beside the sources, that holds an embedded blob.
  static constexpr const char* kBlobFile = "weights.bin";
  // Exported beside the first module's own entry, for loaders that do not know its name.
  static constexpr const char* kFirstModuleSymbol = "hone_first_module";

  // `built_with` goes into each descriptor.
  LibrarySource(const InstructionSet& isa, int threads, std::string built_with)
      : isa_(isa),
        threads_(threads),
        built_with_(std::move(built_with)),
        printer_(isa),
        device_code_(isa) {}

  // Exports `name`_module. `name` must be a C identifier.
  void AddModule(const std::string& name, const Executable& executable);

  // A CPU's kernels are spread over up to `kernel_files` files, to be compiled side by side.
  std::vector<SourceFile> Files(int kernel_files) const;

 private:
  const std::string& Symbol(const std::string& kind, const ir::Function& function);

  const InstructionSet& isa_;
  int threads_;
  std::string built_with_;
  ir::Printer printer_;
  DeviceCode device_code_;
  std::string first_module_;
  std::map<std::string, std::string> symbols_;  // By the function's text.
  std::string descriptors_;
};

}  // namespace hone
