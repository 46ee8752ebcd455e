#include "cli/build.h"

#include <limits>
#include <map>

#include "cli/print.h"
#include "cli/subject.h"

namespace hone {
namespace {

Status CheckCoverage(const Options& options, const proto::CompileReport& report) {
  const std::vector<std::string> lines = DescribeTuning(report);
  if (!options.tuning_records.empty() && report.tuned_layers() == 0 && report.layers() > 0) {
    return BadInput(
        "{} matches no layer of this model for device class '{}' ({}). Run `hone tune`, or give "
        "--no-records",
        options.tuning_records, report.device_class(), report.tasks(0).note());
  }
  if (options.require_tuned && report.tuned_layers() < report.layers()) {
    return BadInput("--require-tuned: {}", fmt::join(lines, " "));
  }
  return OkStatus();
}

}  // namespace

std::vector<std::string> DescribeTuning(const proto::CompileReport& report) {
  std::vector<std::string> lines = {fmt::format(
      "{} of {} tuned{}.", report.tuned_layers(), Count(report.layers(), "layer"),
      report.records().empty() ? ": no tuning records were read" : ", from " + report.records())};
  if (report.records().empty()) return lines;
  std::map<std::string, std::vector<std::string>> layers_by_reason;
  for (const proto::TaskReport& task : report.tasks()) {
    if (!task.has_note()) continue;
    std::vector<std::string>& layers =
        layers_by_reason[(task.tuned() ? "Nearest record, " : "Untuned, ") + task.note()];
    layers.insert(layers.end(), task.layers().begin(), task.layers().end());
  }
  for (auto& [reason, layers] : layers_by_reason) {
    constexpr size_t kNamed = 4;
    const size_t count = layers.size();
    layers.resize(std::min(count, kNamed));
    lines.push_back(fmt::format("  {}: {} ({}{}).", reason, Count(count, "layer"),
                                fmt::join(layers, ", "), count > kNamed ? ", ..." : ""));
  }
  return lines;
}

StatusOr<Built> BuildModule(const Options& options, const std::atomic<bool>* cancelled) {
  HONE_ASSIGN_OR_RETURN(std::optional<Records> records, OpenRecordsFor(options));
  Records* source = records ? &*records : nullptr;
  std::vector<SourceFile> graphs;
  const auto dump = [&](const std::string& stage, const auto& subject) {
    if (options.dump_code)
      graphs.push_back({fmt::format("{}-{}.txt", graphs.size(), stage), ToString(subject)});
  };
  HONE_ASSIGN_OR_RETURN(Subject subject, LoadSubject(options, source, dump));
  dump("layout", subject.program);
  HONE_ASSIGN_OR_RETURN(const Chosen chosen, Choose(subject, source));

  const Target& target = subject.setting.target;
  proto::CompileReport report;
  report.set_target(target.isa->name);
  report.set_device_class(target.key());
  report.mutable_cpu_features()->Assign(target.isa->cpu_features.begin(),
                                        target.isa->cpu_features.end());
  report.set_threads(subject.setting.threads);
  if (records) report.set_records(Utf8(records->path));
  report.set_layers(chosen.layers);
  report.set_tuned_layers(chosen.tuned_layers);
  report.mutable_tasks()->Assign(chosen.reports.begin(), chosen.reports.end());
  HONE_RETURN_IF_ERROR(CheckCoverage(options, report));

  HONE_ASSIGN_OR_RETURN(Toolchain toolchain, Toolchain::Create(options.cross_compiler));
  std::optional<Toolchain> host;
  if (!options.cross_compiler.empty()) {
    HONE_ASSIGN_OR_RETURN(Toolchain local, Toolchain::Create());
    host.emplace(std::move(local));
  }
  HONE_ASSIGN_OR_RETURN(CompiledModule module,
                        CompileModule(std::move(subject.program), chosen.schedules, subject.setting,
                                      options.module_name, host ? *host : toolchain, toolchain,
                                      {std::numeric_limits<double>::infinity(), cancelled}));
  report.set_kernels(module.kernels);
  report.set_weight_bytes(static_cast<double>(module.weight_bytes));
  report.set_arena_bytes(static_cast<double>(module.arena_bytes));
  return Built{std::move(toolchain), std::move(module), std::move(graphs), std::move(report)};
}

}  // namespace hone
