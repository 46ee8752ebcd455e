#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/module/link.h"
#include "compiler/module/source_file.h"

namespace hone {

// The CUDA or OpenCL source of a library's modules. Each CUDA kernel is a file, so that they
// compile side by side, and once. Each module's OpenCL kernels are one, which the device compiles.
class DeviceCode {
 public:
  explicit DeviceCode(const InstructionSet& isa) : isa_(isa) {}

  // Returns C that defines `name`_gpu, a hone_gpu_program.
  std::string AddModule(const std::string& name, const Executable& executable);

  const std::vector<SourceFile>& files() const { return files_; }
  // C that embeds the files or, for CUDA, their cubins.
  std::string Embedding() const;

 private:
  // Returns the symbol of its contents.
  std::string AddFile(const std::string& stem, const std::string& text);

  const InstructionSet& isa_;
  std::vector<SourceFile> files_;
  std::map<std::string, std::string> symbols_;  // By the file's name.
};

}  // namespace hone
