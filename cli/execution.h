// Running a model, here or on a worker.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/npz.h"
#include "compiler/program/workload.h"
#include "proto/report.pb.h"

namespace hone {

struct Execution {
  std::vector<Tensor> outputs;
  // One for each of --repeat, with --print-time.
  std::vector<double> seconds;
  // With --profile. Only names, schedules, times and GFLOPS are set.
  std::vector<proto::RunReport::Kernel> kernels;
  bool on_gpu = false;
};

struct Runnable {
  std::vector<NamedType> inputs;
  std::vector<std::string> output_names;
  int threads;
  std::function<StatusOr<Execution>(const std::vector<Tensor>& inputs)> run;
  Precision precision = Precision::kFp32;
};

// Both keep a reference to `options`.
StatusOr<Runnable> PrepareHere(const Options& options);
StatusOr<Runnable> PrepareOnDevice(const Options& options);

int TimedRepeats(const Options& options);
int ProfiledRuns(const Options& options);
proto::RunReport::Kernel KernelRow(const std::string& name, const std::string& workload,
                                   const std::string& schedule, double flops, double seconds);

}  // namespace hone
