#include <algorithm>

#include "base/numbers.h"
#include "base/text.h"
#include "cli/build.h"
#include "cli/execution.h"
#include "cli/module_file.h"
#include "cli/subject.h"
#include "compiler/module/loaded_module.h"

namespace hone {
namespace {

StatusOr<Descriptor> OpenLibrary(const Options& options) {
  HONE_ASSIGN_OR_RETURN(const bool compiled, IsModuleFile(options.model));
  if (!compiled) {
    HONE_ASSIGN_OR_RETURN(const Options here, OnThisMachine(options));
    HONE_ASSIGN_OR_RETURN(Scheduled scheduled, ScheduleModel(here));
    std::ranges::for_each(DescribeTuning(scheduled.report), Notice);
    HONE_ASSIGN_OR_RETURN(const Built built, BuildModule(here, scheduled, nullptr));
    return OpenForReading(built.module.library);
  }
  // Scripts give a GPU's module its --device or its --target, which must then be the right one.
  const bool names_gpu = options.target == Name(Api::kCuda) || options.target == Name(Api::kOpenCl);
  if (!options.input_shapes.empty() || !options.requantize.empty() ||
      (!options.target.empty() && !names_gpu) || !options.tuning_records.empty() ||
      options.no_records || !options.records_from.empty()) {
    return BadInput(
        "{} is already compiled; give --target, --input-shapes, --requantize and records to `hone "
        "compile`",
        options.model);
  }
  StatusOr<Descriptor> library = OpenModuleFile(options.model);
  HONE_RETURN_IF_ERROR(Annotate(library.status(), options.model));
  return library;
}

// A conv's description names its precision.
Precision PrecisionOf(const hone_module& module) {
  for (const hone_kernel_info& kernel : std::span(module.kernels, module.kernel_count)) {
    for (const Precision precision : {Precision::kBf16, Precision::kFp16, Precision::kTf32}) {
      if (std::strstr(kernel.workload, fmt::format(",precision={}", Name(precision)).c_str()))
        return precision;
    }
  }
  return Precision::kFp32;
}

Status CheckAgreement(const Options& options, const hone_module& module, Precision precision) {
  HONE_ASSIGN_OR_RETURN(const TargetRequest wanted, ParseTarget(options.target));
  const InstructionSet* gpu = FindGpuInstructionSet(module.target, Abis()[0].name);
  if (gpu == nullptr && options.gpu != 0)
    return BadInput("{} was compiled for {}, and --gpu is for GPUs", options.model, module.target);
  if ((!options.target.empty() || !options.device.empty()) &&
      wanted.api != (gpu != nullptr ? gpu->api : Api::kCpu)) {
    return BadInput("{} was compiled for {}, not for {}", options.model, module.target,
                    Name(wanted.api));
  }
  HONE_ASSIGN_OR_RETURN(const bool compiled, IsModuleFile(options.model));
  if (compiled && ParsePrecision(options.precision).value_or(precision) != precision) {
    return BadInput("{} was compiled in {}; give --precision to `hone compile`", options.model,
                    Name(precision));
  }
  return OkStatus();
}

StatusOr<Execution> Execute(const Options& options, LoadedModule& module,
                            const std::vector<Tensor>& inputs) {
  Execution execution;
  module.Bind(inputs);
  HONE_RETURN_IF_ERROR(module.Run());  // Also the warm-up.
  execution.on_gpu = module.gpu_seconds().has_value();
  execution.seconds.resize(TimedRepeats(options));
  for (double& seconds : execution.seconds) {
    const double start = MonotonicSeconds();
    for (int run = 0; run < options.number; ++run) {
      HONE_RETURN_IF_ERROR(module.Run());
      seconds += module.gpu_seconds().value_or(0);
    }
    seconds = (execution.on_gpu ? seconds : MonotonicSeconds() - start) / options.number;
  }
  const hone_module& descriptor = module.descriptor();
  std::vector<std::vector<double>> times(options.profile ? descriptor.kernel_count : 0);
  std::vector<double> seconds(descriptor.kernel_count);
  for (int run = 0; run < ProfiledRuns(options); ++run) {
    HONE_RETURN_IF_ERROR(module.Run(seconds.data()));
    for (size_t kernel = 0; kernel < times.size(); ++kernel)
      times[kernel].push_back(seconds[kernel]);
  }
  for (size_t kernel = 0; kernel < times.size(); ++kernel) {
    const hone_kernel_info& info = descriptor.kernels[kernel];
    execution.kernels.push_back(
        KernelRow(info.name, info.workload, info.schedule, info.flops, Median(times[kernel])));
  }
  execution.outputs = module.TakeOutputs();
  return execution;
}

}  // namespace

StatusOr<Runnable> PrepareHere(const Options& options) {
  HONE_ASSIGN_OR_RETURN(Descriptor library, OpenLibrary(options));
  StatusOr<std::unique_ptr<LoadedModule>> loaded =
      LoadedModule::Load(std::move(library), options.threads, options.gpu);
  HONE_RETURN_IF_ERROR(Annotate(loaded.status(), options.model));
  const std::shared_ptr<LoadedModule> module = *std::move(loaded);
  Runnable runnable = {
      {}, {}, module->threads(), [&options, module](const std::vector<Tensor>& inputs) {
        return Execute(options, *module, inputs);
      }};
  runnable.precision = PrecisionOf(module->descriptor());
  HONE_RETURN_IF_ERROR(CheckAgreement(options, module->descriptor(), runnable.precision));
  for (const hone_port& port : module->inputs())
    runnable.inputs.push_back({port.name, TypeOf(port.tensor)});
  for (const hone_port& port : module->outputs()) runnable.output_names.emplace_back(port.name);
  return runnable;
}

}  // namespace hone
