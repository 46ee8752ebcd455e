#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/process.h"
#include "compiler/module/source_file.h"
#include "compiler/target/target.h"

namespace hone {

class Nvrtc;

// The system's C compiler, and NVRTC for CUDA, at work in a private folder. One call at a time.
//
// Aborted means that the compiler rejected the source. Unavailable means that nothing will build
// here: there is no compiler, or the disk is full.
class Toolchain {
 public:
  // `compiler` may include arguments. If it is empty: Debian's cross compiler for an `abi` that is
  // not this machine's, and otherwise $HONE_CC or `cc`. One for another ABI than `abi` is refused.
  static StatusOr<Toolchain> Create(const std::string& compiler = "", const Abi* abi = nullptr);

  const Abi& abi() const { return *abi_; }
  // The first line of the compiler's --version.
  const std::string& version() const { return version_; }
  // How many compilers run at once.
  int jobs() const { return jobs_; }
  const Path& folder() const { return folder_.path(); }

  // Starts it at the first call.
  StatusOr<Nvrtc*> nvrtc();
  // What compiles the kernels for that API, if anything here does.
  StatusOr<std::string> KernelCompiler(Api api);

  // Both link with the runtime for `api`, if there is one. The file lasts until the next build of
  // its kind. A source NAME.cu becomes NAME.cubin, and one that is not C is only written.
  StatusOr<Path> BuildLibrary(const std::vector<SourceFile>& sources, const Deadline& deadline,
                              Api api = Api::kCpu);
  StatusOr<Path> BuildProgram(const std::vector<SourceFile>& sources, const Deadline& deadline,
                              std::optional<Api> api);

 private:
  Toolchain(Command compiler, TempDir folder);

  StatusOr<std::string> Ask(const std::string& flag) const;

  StatusOr<Path> Build(const std::vector<SourceFile>& sources, const Command& link_flags,
                       const std::string& output, const Deadline& deadline, std::optional<Api> api);
  Status WriteCubins(const std::vector<SourceFile>& sources, const Deadline& deadline);
  Status RunAll(const std::vector<Command>& commands, const Deadline& deadline) const;

  Command compiler_;
  const Abi* abi_ = nullptr;
  TempDir folder_;
  int jobs_;
  std::string version_;
  std::set<std::string> built_;  // The runtime's files.
  std::shared_ptr<Nvrtc> nvrtc_;
};

// Writes files of the repository, by their paths, into the toolchain's folder.
Status WriteSources(const Toolchain& toolchain,
                    const std::map<std::string, std::string_view>& files);

// Flags that every source file is compiled with.
const std::vector<std::string>& CommonFlags();

}  // namespace hone
