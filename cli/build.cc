#include "cli/build.h"

#include <limits>
#include <map>

#include "cli/print.h"
#include "cli/subject.h"
#include "compiler/module/nvrtc.h"
#include "compiler/target/host.h"
#include "compiler/wire/task.h"
#include "compiler/wire/wire.h"
#include "server/lookup.h"

namespace hone {
namespace {

Status CheckCoverage(const Options& options, bool named, const proto::CompileReport& report) {
  const std::vector<std::string> lines = DescribeTuning(report);
  if (named && report.tuned_layers() == 0 && report.layers() > 0) {
    return BadInput(
        "{} matches no layer of this model for device class '{}' ({}). Run `hone tune`, or give "
        "--no-records",
        report.records(), report.device_class(), report.tasks(0).note());
  }
  if (options.require_tuned && report.tuned_layers() < report.layers()) {
    return BadInput("--require-tuned: {}", fmt::join(lines, " "));
  }
  return OkStatus();
}

// Only in a model that has anything quantised.
void ListFloatLayers(const Program& program, proto::CompileReport& report) {
  const auto quantized = [](const Step& step) {
    return step.workload.integer() || step.workload.stage().epilogue.Uses(Formula::Op::kSaturate);
  };
  if (std::ranges::none_of(program.steps, quantized)) return;
  report.set_int8_layers(0);
  for (const Step& step : program.steps) {
    if (step.workload.integer()) {
      report.set_int8_layers(report.int8_layers() + 1);
    } else if (step.workload.conv() != nullptr) {
      report.add_float_layers(Utf8(step.name));
    }
  }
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
        layers_by_reason[(task.tuned() ? "From the " + task.source() +
                                             (task.source() == "plan" ? "" : " record")
                                       : "Untuned") +
                         ", " + task.note()];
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

StatusOr<Scheduled> ScheduleModel(const Options& options) {
  HONE_ASSIGN_OR_RETURN(Records records, Records::Open(options));
  Scheduled scheduled;
  const auto dump = [&](const std::string& stage, const auto& subject) {
    if (options.dump_code)
      scheduled.graphs.push_back(
          {fmt::format("{:02}-{}.txt", scheduled.graphs.size(), stage), ToString(subject)});
  };
  HONE_ASSIGN_OR_RETURN(Subject subject, LoadSubject(options, dump));
  dump("layout", subject.program);
  HONE_ASSIGN_OR_RETURN(const proto::BestReply best, records.Best(options, &subject));
  HONE_ASSIGN_OR_RETURN(scheduled.setting, FromProto(best.setting()));
  scheduled.program = std::move(subject.program);

  proto::CompileReport& report = scheduled.report;
  for (const Task& task : ExtractTasks(scheduled.program, scheduled.setting)) {
    const proto::TaskReport& row = best.tasks(report.tasks_size());
    *report.add_tasks() = row;
    // A server of another release may know other schedules.
    const StatusOr<Schedule> schedule = LegalSchedule(row.schedule(), task, scheduled.setting);
    HONE_RETURN_IF_ERROR(
        Annotate(schedule.status(), "version mismatch: a schedule from " + records.name()));
    scheduled.schedules.by_workload[WorkloadKey(task.workload)] = *schedule;
    report.set_layers(report.layers() + row.count());
    report.set_tuned_layers(report.tuned_layers() + (row.tuned() ? row.count() : 0));
  }
  if (best.has_chains()) scheduled.schedules.chains = FromProto(best.chains());
  const Target& target = scheduled.setting.target;
  report.set_target(target.isa->name);
  report.set_abi(target.isa->abi->name);
  report.set_device_class(target.key());
  const std::vector<std::string>& features = NeededSet(scheduled.program, target).cpu_features;
  report.mutable_cpu_features()->Assign(features.begin(), features.end());
  ListFloatLayers(scheduled.program, report);
  report.set_threads(scheduled.setting.threads);
  report.set_precision(Name(scheduled.program.precision()));
  report.set_records(records.name());
  HONE_RETURN_IF_ERROR(
      CheckCoverage(options, records.named() || !options.records_from.empty(), report));
  return scheduled;
}

StatusOr<Built> BuildModule(const Options& options, Scheduled& scheduled,
                            const std::atomic<bool>* cancelled) {
  const Abi* abi = scheduled.setting.target.isa->abi;
  HONE_ASSIGN_OR_RETURN(Toolchain toolchain, Toolchain::Create(options.cross_compiler, abi));
  HONE_ASSIGN_OR_RETURN(const Host here, ProbeHost());
  std::optional<Toolchain> host;
  if (!options.cross_compiler.empty() || abi != here.target.isa->abi) {
    HONE_ASSIGN_OR_RETURN(Toolchain local, Toolchain::Create());
    host.emplace(std::move(local));
  }
  HONE_ASSIGN_OR_RETURN(
      CompiledModule module,
      CompileModule(std::move(scheduled.program), scheduled.schedules, scheduled.setting,
                    options.module_name, host ? *host : toolchain, toolchain,
                    {std::numeric_limits<double>::infinity(), cancelled}));
  proto::CompileReport& report = scheduled.report;
  const InstructionSet& isa = *scheduled.setting.target.isa;
  if (isa.api == Api::kOpenCl) report.set_gpu_needs("a GPU with OpenCL 1.2");
  if (isa.api == Api::kCuda) {
    HONE_ASSIGN_OR_RETURN(const Nvrtc* nvrtc, toolchain.nvrtc());
    report.set_gpu_needs(fmt::format("an {} GPU with a driver for CUDA {} or later", isa.name,
                                     nvrtc->version() / 1000));
  }
  report.set_kernels(module.kernels);
  report.set_weight_bytes(static_cast<double>(module.weight_bytes));
  report.set_arena_bytes(static_cast<double>(module.arena_bytes));
  return Built{std::move(toolchain), std::move(module)};
}

}  // namespace hone
