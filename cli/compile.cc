#include <absl/strings/str_split.h>

#include "cli/build.h"
#include "cli/module_file.h"
#include "cli/print.h"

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

void PrintReport(const proto::CompileReport& report) {
  for (const std::string& line : DescribeTuning(report)) fmt::print("{}\n", Printable(line));
  if (report.has_dump()) fmt::print("Dumped the code in {}/.\n", Printable(report.dump()));
  const bool gpu = report.has_gpu_needs();
  fmt::print("Wrote {}: {}, {:.1f} MB of weights, {:.1f} MB of activations, {}.\n",
             Printable(report.output()), Count(report.kernels(), "kernel"),
             report.weight_bytes() / 1e6, report.arena_bytes() / 1e6,
             gpu ? "in " + report.precision() : "for " + Count(report.threads(), "thread"));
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
  return Show(options.json, scheduled.report, [&] { PrintReport(scheduled.report); });
}

}  // namespace hone
