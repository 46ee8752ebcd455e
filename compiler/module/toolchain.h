#pragma once

#include <string>
#include <vector>

#include "base/file.h"
#include "base/process.h"
#include "compiler/module/library_source.h"

namespace hone {

// The system's C compiler, at work in a private folder. One call at a time.
//
// Aborted means that the compiler rejected the source. Unavailable means that nothing will build
// here: there is no compiler, or the disk is full.
class Toolchain {
 public:
  // An empty `compiler` means $HONE_CC, or else `cc`.
  static StatusOr<Toolchain> Create(const std::string& compiler = "");

  // The first line of the compiler's --version.
  const std::string& version() const { return version_; }
  // How many compilers run at once.
  int jobs() const { return jobs_; }
  const Path& folder() const { return folder_.path(); }

  // Both link with the runtime. The file lasts until the next build of its kind.
  StatusOr<Path> BuildLibrary(const std::vector<SourceFile>& sources, const Deadline& deadline);
  StatusOr<Path> BuildProgram(const std::vector<SourceFile>& sources, const Deadline& deadline);

 private:
  Toolchain(std::string compiler, TempDir folder);

  StatusOr<Path> Build(const std::vector<SourceFile>& sources, const Command& link_flags,
                       const std::string& output, const Deadline& deadline);
  Status RunAll(const std::vector<Command>& commands, const Deadline& deadline) const;

  std::string compiler_;
  TempDir folder_;
  int jobs_;
  std::string version_;
  bool runtime_built_ = false;
};

// Flags that every source file is compiled with.
const std::vector<std::string>& CommonFlags();

}  // namespace hone
