// From flags to a library in a temporary folder, for `hone compile` and `hone run`.
#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"
#include "compiler/module/compile.h"
#include "proto/report.pb.h"

namespace hone {

struct Built {
  Toolchain toolchain;  // Owns the folder.
  CompiledModule module;
  // The graph after each pass, if the flags ask for a dump.
  std::vector<SourceFile> graphs;
  proto::CompileReport report;
};

StatusOr<Built> BuildModule(const Options& options, const std::atomic<bool>* cancelled);

// Where the schedules came from, how many layers are tuned, and why any is not.
std::vector<std::string> DescribeTuning(const proto::CompileReport& report);

}  // namespace hone
