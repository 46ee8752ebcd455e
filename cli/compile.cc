#include <absl/strings/str_split.h>

#include "cli/accuracy.h"
#include "cli/build.h"
#include "cli/inputs.h"
#include "cli/module_file.h"
#include "cli/print.h"
#include "compiler/module/host_model.h"
#include "compiler/target/host.h"

namespace hone {
namespace {

struct DumpKinds {
  bool graph = false;
  bool source = false;
};

StatusOr<DumpKinds> ParseDumpKinds(const std::string& text) {
  DumpKinds kinds;
  for (const auto word :
       absl::StrSplit(text.empty() ? "all" : text, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    const bool graph = word == "all" || word == "graph" || word == "relay";
    const bool source =
        word == "all" || word == "c" || word == "source" || word == "cu" || word == "cl";
    if (!graph && !source)
      return BadInput("--dump-code '{}' is not known; give graph, source or all",
                      std::string(word));
    kinds = {kinds.graph || graph, kinds.source || source};
  }
  return kinds;
}

Status WriteDump(const Path& folder, const std::vector<SourceFile>& files) {
  std::error_code error;
  std::filesystem::create_directory(folder, error);
  if (error) return BadInput("cannot create {}: {}", folder.string(), error.message());
  for (const SourceFile& file : files)
    HONE_RETURN_IF_ERROR(ReplaceFile(folder / file.name, file.text));
  return OkStatus();
}

// It fails where the module cannot run, or refuses random inputs.
StatusOr<double> MeasureError(const Options& options, const Path& library) {
  HONE_ASSIGN_OR_RETURN(Descriptor file, OpenForReading(library));
  HONE_ASSIGN_OR_RETURN(const auto module, LoadedModule::Load(std::move(file)));
  std::vector<NamedType> ports;
  for (const hone_port& port : module->inputs()) ports.push_back({port.name, TypeOf(port.tensor)});
  const std::vector<Tensor> inputs = FillInputs("random", ports);
  HONE_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, RunOnce(*module, inputs));
  return ErrorAgainstFloat32(options, inputs, outputs);
}

void PrintReport(const proto::CompileReport& report) {
  for (const std::string& line : DescribeTuning(report)) fmt::print("{}\n", Printable(line));
  if (report.has_int8_layers()) {
    fmt::print("{} in int8, and {} left in float{}\n", Count(report.int8_layers(), "layer"),
               report.float_layers_size(), report.float_layers().empty() ? "." : ":");
    for (const std::string& name : report.float_layers()) fmt::print("  {}\n", Printable(name));
  }
  if (report.has_error_against_fp32()) {
    fmt::print("In {}, the relative L2 error against fp32 is {:.2g} on random inputs.\n",
               report.precision(), report.error_against_fp32());
  } else if (report.precision() != Name(Precision::kFp32) && !report.has_gpu_needs()) {
    fmt::print(
        "Its error against fp32 could not be measured here; `hone run --check` on the device "
        "prints it.\n");
  }
  if (report.has_dump()) fmt::print("Dumped the code in {}/.\n", Printable(report.dump()));
  const bool gpu = report.has_gpu_needs();
  fmt::print("Wrote {}: {}, {:.1f} MB of weights, {:.1f} MB of activations, {}.\n",
             Printable(report.output()), Count(report.kernels(), "kernel"),
             report.weight_bytes() / 1e6, report.arena_bytes() / 1e6,
             gpu ? (report.has_int8_layers() ? "in int8 and " : "in ") + report.precision()
                 : "for " + Count(report.threads(), "thread"));
  fmt::print("It needs {} and {}. It is for device class '{}'.\n", report.abi(),
             gpu ? report.gpu_needs()
                 : fmt::format("a CPU with {}", fmt::join(report.cpu_features(), " ")),
             Printable(report.device_class()));
}

}  // namespace

Status Compile(const Options& options) {
  if (options.output_format != "so")
    return BadInput("--output-format '{}' is not supported; use so", options.output_format);
  const std::string output = options.output.empty() ? "module.tar" : options.output;
  HONE_RETURN_IF_ERROR(CheckModulePath(output));
  HONE_RETURN_IF_ERROR(CheckModuleName(options.module_name));
  DumpKinds dump;
  if (options.dump_code) {
    HONE_ASSIGN_OR_RETURN(dump, ParseDumpKinds(*options.dump_code));
  }

  const std::atomic<bool>& interrupted = CatchInterrupts();
  HONE_ASSIGN_OR_RETURN(Scheduled scheduled, ScheduleModel(options));
  HONE_ASSIGN_OR_RETURN(const Built built, BuildModule(options, scheduled, &interrupted));
  if (dump.graph) HONE_RETURN_IF_ERROR(WriteDump(output + ".dump", scheduled.graphs));
  if (dump.source) HONE_RETURN_IF_ERROR(WriteDump(output + ".dump", built.module.sources));
  if (dump.graph || dump.source) scheduled.report.set_dump(Utf8(output + ".dump"));
  HONE_RETURN_IF_ERROR(WriteModuleFile(output, built.module.library, options.module_name));
  scheduled.report.set_output(Utf8(output));
  if (scheduled.report.precision() != Name(Precision::kFp32) &&
      HostSupports(*scheduled.setting.target.isa)) {
    if (const StatusOr<double> error = MeasureError(options, built.module.library); error.ok())
      scheduled.report.set_error_against_fp32(*error);
  }
  return Show(options.json, scheduled.report, [&] { PrintReport(scheduled.report); });
}

}  // namespace hone
