#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/numbers.h"
#include "cli/accuracy.h"
#include "cli/execution.h"
#include "cli/inputs.h"
#include "cli/module_file.h"
#include "cli/print.h"
#include "cli/subject.h"
#include "cli/top.h"
#include "compiler/onnx/import.h"

namespace hone {
namespace {

constexpr int kDefaultRepeat = 10;

// The model to check against, with the module's input shapes.
StatusOr<Graph> ImportReference(const std::string& path, const Runnable& runnable) {
  InputShapes shapes;
  for (const NamedType& port : runnable.inputs) shapes[port.name] = port.type.shape;
  StatusOr<Model> model = ImportOnnx(path, shapes);
  HONE_RETURN_IF_ERROR(Annotate(model.status(), "--check, with the module's input shapes"));
  const Graph& graph = model->graph;
  const auto same_input = [&](ValueId input, const NamedType& port) {
    return graph.values[input].name == port.name;
  };
  if (!std::ranges::equal(graph.inputs, runnable.inputs, same_input) ||
      graph.outputs.size() != runnable.output_names.size()) {
    return BadInput("--check: {} does not have the module's inputs and outputs", path);
  }
  return std::move(model->graph);
}

void ReportTimes(std::vector<double> times, proto::RunReport& report) {
  if (times.empty()) return;
  for (double& time : times) time *= 1e3;
  const auto count = static_cast<double>(times.size());
  const double mean = std::accumulate(times.begin(), times.end(), 0.0) / count;
  double variance = 0;
  for (const double time : times) variance += (time - mean) * (time - mean) / count;
  report.set_mean_ms(mean);
  report.set_median_ms(Median(times));
  report.set_max_ms(std::ranges::max(times));
  report.set_min_ms(std::ranges::min(times));
  report.set_std_ms(std::sqrt(variance));
}

void ReportProfile(const std::vector<proto::RunReport::Kernel>& kernels, proto::RunReport& report) {
  double total = 0;
  for (const auto& kernel : kernels) total += kernel.ms();
  for (const auto& kernel : kernels)
    (*report.add_profile() = kernel).set_share(total > 0 ? kernel.ms() / total : 0);
}

// A chain's layers each get a line below its own.
void PrintProfile(const proto::RunReport& report) {
  using Texts = std::vector<std::string>;
  Table table({"kernel", ">ms", ">GFLOPS", ">share", "workload", "schedule"});
  for (const auto& row : report.profile()) {
    const Texts schedules = absl::StrSplit(row.schedule(), "; ");
    const bool chain = schedules.size() > 1;
    table.Add({chain ? "chain" : row.name(), fmt::format("{:.4f}", row.ms()),
               row.gflops() > 0 ? fmt::format("{:.1f}", row.gflops()) : "-",
               fmt::format("{:.1f}%", 100 * row.share()), chain ? "" : row.workload(),
               schedules[0]});
    Texts names = absl::StrSplit(row.name(), " + ");
    Texts workloads = absl::StrSplit(row.workload(), "; ");
    // A layer's own name may hold the separator.
    if (names.size() >= schedules.size()) names = {row.name()};
    names.resize(schedules.size() - 1);
    workloads.resize(names.size());
    for (size_t index = 0; index < names.size(); ++index)
      table.Add({"  " + names[index], "", "", "", workloads[index], schedules[index + 1]});
  }
  table.Print();
}

void PrintReport(const proto::RunReport& report) {
  if (report.profile_size() > 0) PrintProfile(report);
  for (const auto& output : report.outputs()) {
    fmt::print("{}: {} {}[{:.0f}]", output.key(), Printable(output.name()), output.dtype(),
               fmt::join(output.shape(), ","));
    if (output.has_relative_l2_error()) {
      fmt::print(", relative L2 error {:.2g}, largest error {:.2g}", output.relative_l2_error(),
                 output.max_absolute_error());
    }
    fmt::print("\n");
  }
  PrintTop(report);
  if (report.has_error_against_fp32())
    fmt::print("In {}, the relative L2 error against fp32 is {:.2g}.\n", report.precision(),
               report.error_against_fp32());
  if (report.check_passed()) fmt::print("The outputs match the reference.\n");
  if (!report.has_mean_ms()) return;
  fmt::print("Execution time summary, on {}:\n", report.on_gpu()
                                                     ? "the GPU, without copies to and from it"
                                                     : Count(report.threads(), "thread"));
  Table table({">mean (ms)", ">median (ms)", ">max (ms)", ">min (ms)", ">std (ms)"});
  std::vector<std::string> row;
  for (const double ms :
       {report.mean_ms(), report.median_ms(), report.max_ms(), report.min_ms(), report.std_ms()}) {
    row.push_back(fmt::format("{:.4f}", ms));
  }
  table.Add(row);
  table.Print();
}

}  // namespace

int TimedRepeats(const Options& options) {
  if (!options.print_time) return 0;
  return options.repeat > 0 ? options.repeat : kDefaultRepeat;
}

int ProfiledRuns(const Options& options) {
  constexpr int kMostRuns = 1000;
  return options.profile ? std::min(options.repeat > 0 ? options.repeat : kDefaultRepeat, kMostRuns)
                         : 0;
}

proto::RunReport::Kernel KernelRow(const std::string& name, const std::string& workload,
                                   const std::string& schedule, double flops, double seconds) {
  proto::RunReport::Kernel row;
  row.set_name(Utf8(name));
  row.set_workload(workload);
  row.set_schedule(schedule);
  row.set_ms(1e3 * seconds);
  row.set_gflops(Gflops(flops, seconds));
  return row;
}

Status Run(const Options& options) {
  if (!options.output.empty())
    HONE_RETURN_IF_ERROR(CheckOutputsPath(options.output, options.inputs));
  HONE_ASSIGN_OR_RETURN(const Runnable runnable,
                        NamesDevice(options) ? PrepareOnDevice(options) : PrepareHere(options));
  HONE_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, GatherInputs(options, runnable.inputs));
  std::optional<Graph> reference;
  if (!options.check.empty()) {
    HONE_ASSIGN_OR_RETURN(reference, ImportReference(options.check, runnable));
  }
  HONE_ASSIGN_OR_RETURN(const Execution execution, runnable.run(inputs));

  proto::RunReport report;
  report.set_threads(runnable.threads);
  report.set_on_gpu(execution.on_gpu);
  report.set_precision(Name(runnable.precision));
  ReportTimes(execution.seconds, report);
  ReportProfile(execution.kernels, report);
  const std::vector<Tensor>& outputs = execution.outputs;
  for (size_t index = 0; index < outputs.size(); ++index) {
    proto::RunReport::Output* output = report.add_outputs();
    output->set_key(OutputKey(index));
    output->set_name(Utf8(runnable.output_names[index]));
    output->set_dtype(Name(outputs[index].type().dtype));
    for (const int64_t extent : outputs[index].shape())
      output->add_shape(static_cast<double>(extent));
  }
  if (options.print_top > 0) ReportTop(outputs[0], options.print_top, report);
  if (reference) {
    HONE_RETURN_IF_ERROR(CheckOutputs(*reference, inputs, outputs, runnable.precision, report));
  }
  HONE_ASSIGN_OR_RETURN(const bool compiled, IsModuleFile(options.model));
  if (runnable.precision != Precision::kFp32 && !execution.on_gpu && !compiled) {
    HONE_ASSIGN_OR_RETURN(const double error, ErrorAgainstFloat32(options, inputs, outputs));
    report.set_error_against_fp32(error);
  }
  if (!options.output.empty()) HONE_RETURN_IF_ERROR(WriteOutputs(options.output, outputs));

  HONE_RETURN_IF_ERROR(Show(options.json, report, [&] { PrintReport(report); }));
  if (reference && !report.check_passed()) {
    const auto worst = std::ranges::max(report.outputs(), std::less(), [](const auto& output) {
      return output.relative_l2_error() / output.tolerance();
    });
    return Failure("the outputs differ from those of {} by more than a relative L2 error of {:.2g}",
                   options.check, worst.tolerance());
  }
  return OkStatus();
}

}  // namespace hone
