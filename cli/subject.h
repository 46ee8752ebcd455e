// What a command works on, and for which machine.
#pragma once

#include <optional>
#include <vector>

#include "cli/commands.h"
#include "compiler/module/link.h"
#include "compiler/passes/passes.h"
#include "proto/report.pb.h"
#include "server/lookup.h"

namespace hone {

struct Records {
  std::string path;
  Log log;
};

// The source that the flags name or, failing that, hone.db if it is there.
StatusOr<std::optional<Records>> OpenRecordsFor(const Options& options);

// Applies --cores, and refuses a --precision or --device that this machine cannot serve.
Status ApplyMachineFlags(const Options& options);

struct Subject {
  Program program;
  Setting setting;
  std::vector<Task> tasks;
};

// Reads the model or the SPEC, and optimises it. With `records`, --target may select one of their
// device classes.
StatusOr<Subject> LoadSubject(const Options& options, Records* records = nullptr,
                              const PassObserver& observe = nullptr);

proto::TaskReport ReportTask(const Subject& subject, const Task& task);
void ReportRecord(const proto::Record& record, proto::TaskReport& report);

struct Chosen {
  Schedules schedules;
  std::vector<proto::TaskReport> reports;
  int layers = 0;
  int tuned_layers = 0;
};

// Without `records`, the defaults.
StatusOr<Chosen> Choose(const Subject& subject, Records* records);

}  // namespace hone
