#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/numbers.h"
#include "cli/build.h"
#include "cli/module_file.h"
#include "cli/npz.h"
#include "cli/print.h"
#include "compiler/module/loaded_module.h"
#include "compiler/onnx/import.h"
#include "compiler/reference/interpreter.h"

namespace hone {
namespace {

constexpr int kDefaultRepeat = 10;

StatusOr<Descriptor> OpenLibrary(const Options& options) {
  HONE_ASSIGN_OR_RETURN(const bool compiled, IsModuleFile(options.model));
  if (!compiled) {
    HONE_ASSIGN_OR_RETURN(const Built built, BuildModule(options, nullptr));
    std::ranges::for_each(DescribeTuning(built.report), Notice);
    return OpenForReading(built.module.library);
  }
  if (!options.input_shapes.empty() || !options.target.empty() || !options.tuning_records.empty() ||
      options.no_records) {
    return BadInput(
        "{} is already compiled; give --target, --input-shapes and records to `hone compile`",
        options.model);
  }
  if (!options.device.empty() && options.device != "cpu")
    return BadInput("--device '{}' is not supported; use cpu", options.device);
  StatusOr<Descriptor> library = OpenModuleFile(options.model);
  HONE_RETURN_IF_ERROR(Annotate(library.status(), options.model));
  return library;
}

StatusOr<std::vector<Tensor>> GatherInputs(const Options& options, const LoadedModule& module) {
  std::vector<NamedType> wanted;
  for (const hone_port& port : module.inputs()) wanted.push_back({port.name, TypeOf(port.tensor)});
  if (!options.inputs.empty()) return ReadInputs(options.inputs, wanted);
  if (options.fill_mode.empty() && !wanted.empty())
    Notice("no --inputs were given, so they are seeded random numbers");
  const float low = options.fill_mode == "zeros" ? 0 : (options.fill_mode == "ones" ? 1 : -1);
  const float high = options.fill_mode == "zeros" ? 0 : 1;
  std::vector<Tensor> inputs;
  inputs.reserve(wanted.size());
  for (const NamedType& input : wanted)
    inputs.push_back(Tensor::Random(input.type.shape, inputs.size(), low, high));
  return inputs;
}

// The model to check against, with the module's input shapes.
StatusOr<Graph> ImportReference(const std::string& path, const LoadedModule& module) {
  InputShapes shapes;
  for (const hone_port& port : module.inputs()) shapes[port.name] = TypeOf(port.tensor).shape;
  StatusOr<Model> model = ImportOnnx(path, shapes);
  HONE_RETURN_IF_ERROR(Annotate(model.status(), "--check, with the module's input shapes"));
  const Graph& graph = model->graph;
  const auto same_input = [&](ValueId input, const hone_port& port) {
    return graph.values[input].name == port.name;
  };
  if (!std::ranges::equal(graph.inputs, module.inputs(), same_input) ||
      graph.outputs.size() != module.outputs().size()) {
    return BadInput("--check: {} does not have the module's inputs and outputs", path);
  }
  return std::move(model->graph);
}

Status MeasureTime(const Options& options, LoadedModule& module, proto::RunReport& report) {
  std::vector<double> times(options.repeat > 0 ? options.repeat : kDefaultRepeat);
  for (double& time : times) {
    const double start = MonotonicSeconds();
    for (int run = 0; run < options.number; ++run) HONE_RETURN_IF_ERROR(module.Run());
    time = 1e3 * (MonotonicSeconds() - start) / options.number;
  }
  const auto count = static_cast<double>(times.size());
  const double mean = std::accumulate(times.begin(), times.end(), 0.0) / count;
  double variance = 0;
  for (const double time : times) variance += (time - mean) * (time - mean) / count;
  report.set_mean_ms(mean);
  report.set_median_ms(Median(times));
  report.set_max_ms(std::ranges::max(times));
  report.set_min_ms(std::ranges::min(times));
  report.set_std_ms(std::sqrt(variance));
  return OkStatus();
}

Status MeasureProfile(const Options& options, LoadedModule& module, proto::RunReport& report) {
  constexpr int kMostRuns = 1000;
  const hone_module& descriptor = module.descriptor();
  std::vector<std::vector<double>> times(descriptor.kernel_count);
  std::vector<double> seconds(descriptor.kernel_count);
  for (int run = 0; run < std::clamp(options.repeat, kDefaultRepeat, kMostRuns); ++run) {
    HONE_RETURN_IF_ERROR(module.Run(seconds.data()));
    for (size_t kernel = 0; kernel < seconds.size(); ++kernel)
      times[kernel].push_back(seconds[kernel]);
  }
  std::ranges::transform(times, seconds.begin(), Median<std::vector<double>>);
  const double total = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  for (size_t kernel = 0; kernel < seconds.size(); ++kernel) {
    const hone_kernel_info& info = descriptor.kernels[kernel];
    proto::RunReport::Kernel* row = report.add_profile();
    row->set_name(Utf8(info.name));
    row->set_workload(info.workload);
    row->set_schedule(info.schedule);
    row->set_ms(1e3 * seconds[kernel]);
    row->set_gflops(Gflops(info.flops, seconds[kernel]));
    row->set_share(seconds[kernel] / total);
  }
  return OkStatus();
}

void Check(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
           proto::RunReport& report) {
  report.set_check_passed(true);
  for (int index = 0; index < std::ssize(actual); ++index) {
    const Difference difference = Compare(actual[index], expected[index]);
    report.mutable_outputs(index)->set_relative_l2_error(difference.relative_l2);
    report.mutable_outputs(index)->set_max_absolute_error(difference.max_absolute);
    if (!difference.acceptable()) report.set_check_passed(false);
  }
}

void PrintReport(const proto::RunReport& report) {
  if (report.profile_size() > 0) {
    Table table({"kernel", ">ms", ">GFLOPS", ">share", "workload", "schedule"});
    for (const auto& row : report.profile()) {
      table.Add({row.name(), fmt::format("{:.4f}", row.ms()),
                 row.gflops() > 0 ? fmt::format("{:.1f}", row.gflops()) : "-",
                 fmt::format("{:.1f}%", 100 * row.share()), row.workload(), row.schedule()});
    }
    table.Print();
  }
  for (const auto& output : report.outputs()) {
    fmt::print("{}: {} float32[{:.0f}]", output.key(), Printable(output.name()),
               fmt::join(output.shape(), ","));
    if (output.has_relative_l2_error()) {
      fmt::print(", relative L2 error {:.2g}, largest error {:.2g}", output.relative_l2_error(),
                 output.max_absolute_error());
    }
    fmt::print("\n");
  }
  if (report.check_passed()) fmt::print("The outputs match the reference.\n");
  if (!report.has_mean_ms()) return;
  fmt::print("Execution time summary, on {}:\n", Count(report.threads(), "thread"));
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

Status Run(const Options& options) {
  if (!options.output.empty()) HONE_RETURN_IF_ERROR(CheckWritable(options.output));
  HONE_ASSIGN_OR_RETURN(Descriptor library, OpenLibrary(options));
  const StatusOr<std::unique_ptr<LoadedModule>> loaded =
      LoadedModule::Load(std::move(library), options.threads);
  HONE_RETURN_IF_ERROR(Annotate(loaded.status(), options.model));
  LoadedModule& module = **loaded;
  HONE_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, GatherInputs(options, module));
  std::optional<Graph> reference;
  if (!options.check.empty()) {
    HONE_ASSIGN_OR_RETURN(reference, ImportReference(options.check, module));
  }

  proto::RunReport report;
  report.set_threads(module.threads());
  module.Bind(inputs);
  HONE_RETURN_IF_ERROR(module.Run());  // Also the warm-up.
  if (options.print_time) HONE_RETURN_IF_ERROR(MeasureTime(options, module, report));
  if (options.profile) HONE_RETURN_IF_ERROR(MeasureProfile(options, module, report));
  const std::vector<Tensor> outputs = module.TakeOutputs();
  for (size_t index = 0; index < outputs.size(); ++index) {
    proto::RunReport::Output* output = report.add_outputs();
    output->set_key(OutputKey(index));
    output->set_name(Utf8(module.outputs()[index].name));
    for (const int64_t extent : outputs[index].shape())
      output->add_shape(static_cast<double>(extent));
  }
  if (reference) Check(outputs, Interpret(*reference, inputs), report);
  if (!options.output.empty()) HONE_RETURN_IF_ERROR(WriteOutputs(options.output, outputs));

  if (options.json) {
    PrintJson(report);
  } else {
    PrintReport(report);
  }
  if (reference && !report.check_passed()) {
    return Failure("the outputs differ from those of {} by more than a relative L2 error of 1e-4",
                   options.check);
  }
  return OkStatus();
}

}  // namespace hone
