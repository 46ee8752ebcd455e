// From flags to schedules, and on to a library in a temporary folder.
#pragma once

#include <string>
#include <vector>

#include "cli/commands.h"
#include "compiler/module/compile.h"
#include "proto/report.pb.h"

namespace hone {

struct Scheduled {
  Program program;
  Setting setting;
  Schedules schedules;
  // The graph after each pass, if the flags ask for a dump.
  std::vector<SourceFile> graphs;
  proto::CompileReport report;
};

StatusOr<Scheduled> ScheduleModel(const Options& options);

struct Built {
  Toolchain toolchain;  // Owns the folder.
  CompiledModule module;
};

// Takes the program out of `scheduled`, and adds the module's sizes to its report.
StatusOr<Built> BuildModule(const Options& options, Scheduled& scheduled,
                            const std::atomic<bool>* cancelled);

// Where the schedules came from, how many layers are tuned, and why any is not.
std::vector<std::string> DescribeTuning(const proto::CompileReport& report);

}  // namespace hone
