#include "cli/subject.h"

#include "base/numbers.h"
#include "cli/print.h"
#include "compiler/onnx/import.h"
#include "compiler/program/spec.h"
#include "compiler/target/host.h"
#include "compiler/wire/wire.h"
#include "db/export.h"

namespace hone {
namespace {

bool NamesClass(const Options& options) {
  return !options.device.empty() && options.device != "cpu";
}

StatusOr<Target> SelectTarget(const Options& options, const Host& host, Records* records) {
  HONE_ASSIGN_OR_RETURN(const InstructionSet* const isa, ParseTarget(options.target));
  Target local = host.target;
  if (isa != nullptr) local.isa = isa;
  if (options.device == "cpu" || options.device == local.key() ||
      (isa == nullptr && !NamesClass(options)))
    return local;

  std::vector<proto::DeviceClass> fitting;
  if (records != nullptr) {
    HONE_ASSIGN_OR_RETURN(fitting, records->log.DeviceClasses());
  }
  std::erase_if(fitting, [&](const proto::DeviceClass& each) {
    return (isa != nullptr && each.instruction_set() != isa->name) ||
           (NamesClass(options) && each.key() != options.device);
  });
  if (fitting.size() == 1) return FromProto(fitting[0]);
  if (NamesClass(options)) {
    return BadInput(
        "--device '{}' is neither cpu nor a device class in the records; `hone best` lists those",
        options.device);
  }
  if (fitting.empty()) return HostSupports(*local.isa) ? local : Target{local.isa};
  std::vector<std::string> keys(fitting.size());
  std::ranges::transform(fitting, keys.begin(), &proto::DeviceClass::key);
  return BadInput("--target '{}' fits several device classes in {}; choose one with --device: '{}'",
                  options.target, records->path, fmt::join(keys, "', '"));
}

StatusOr<ConvSpec> ReadGraph(const Options& options) {
  if (options.model.empty() == options.conv2d.empty())
    return BadInput("give either a model file or --conv2d SPEC");
  if (!options.conv2d.empty()) {
    if (!options.input_shapes.empty()) return BadInput("--input-shapes does not apply to --conv2d");
    return ParseConvSpec(options.conv2d);
  }
  HONE_ASSIGN_OR_RETURN(const InputShapes shapes, ParseInputShapes(options.input_shapes));
  HONE_ASSIGN_OR_RETURN(Model model, ImportOnnx(options.model, shapes));
  std::ranges::for_each(model.notices, Notice);
  return ConvSpec{std::move(model.graph), std::nullopt};
}

const char* Name(Choice::Source source) {
  constexpr std::array<const char*, 4> kNames = {"plan", "record", "nearest", "default"};
  return kNames.at(static_cast<size_t>(source));
}

}  // namespace

StatusOr<std::optional<Records>> OpenRecordsFor(const Options& options) {
  std::error_code unknown;
  const bool named = !options.tuning_records.empty();
  if (options.no_records || (!named && !std::filesystem::exists(kDefaultLog, unknown)))
    return std::nullopt;
  const std::string path = named ? options.tuning_records : kDefaultLog;
  HONE_ASSIGN_OR_RETURN(Log log, OpenRecords(path));
  return Records{path, std::move(log)};
}

Status ApplyMachineFlags(const Options& options) {
  if (options.precision != "fp32")
    return BadInput("--precision '{}' is not supported; use fp32", options.precision);
  if (options.device == "cuda" || options.device == "cl") {
    return BadInput("--device '{}' is not supported; use cpu", options.device);
  }
  return options.cores.empty() ? OkStatus() : RestrictToCores(options.cores);
}

StatusOr<Subject> LoadSubject(const Options& options, Records* records,
                              const PassObserver& observe) {
  HONE_ASSIGN_OR_RETURN(const Host host, ProbeHost());
  HONE_ASSIGN_OR_RETURN(const Target target, SelectTarget(options, host, records));
  HONE_ASSIGN_OR_RETURN(ConvSpec source, ReadGraph(options));
  Optimize(source.graph, observe);
  Subject subject;
  subject.program = Lower(source.graph);
  subject.setting = MakeSetting(target, options.threads > 0 ? options.threads : host.threads,
                                subject.program.weight_bytes(), source.cold_weights);
  subject.tasks = ExtractTasks(subject.program, subject.setting);
  return subject;
}

proto::TaskReport ReportTask(const Subject& subject, const Task& task) {
  proto::TaskReport report;
  report.set_id(task.key.id());
  report.set_spec(task.spec);
  report.set_count(static_cast<int>(task.steps.size()));
  for (const int step : task.steps) report.add_layers(Utf8(subject.program.steps[step].name));
  report.set_flops(task.key.flops());
  return report;
}

void ReportRecord(const proto::Record& record, proto::TaskReport& report) {
  report.set_ms(1e3 * record.seconds());
  report.set_gflops(Gflops(record.task().flops(), record.seconds()));
  report.set_gain(record.gain());
  report.set_device_class(record.device_class());
  report.set_threads(record.task().threads());
}

StatusOr<Chosen> Choose(const Subject& subject, Records* records) {
  HONE_ASSIGN_OR_RETURN(Log empty, Log::InMemory());
  HONE_ASSIGN_OR_RETURN(
      const std::vector<Choice> choices,
      ChooseSchedules(records != nullptr ? records->log : empty, ModelFingerprint(subject.program),
                      subject.tasks, subject.setting));
  Chosen chosen;
  for (size_t index = 0; index < choices.size(); ++index) {
    const Choice& choice = choices[index];
    chosen.schedules[WorkloadKey(subject.tasks[index].workload)] = choice.schedule;
    proto::TaskReport& report =
        chosen.reports.emplace_back(ReportTask(subject, subject.tasks[index]));
    report.set_tuned(choice.source != Choice::Source::kDefault);
    report.set_schedule(ToString(choice.schedule));
    report.set_source(Name(choice.source));
    if (!choice.note.empty())
      report.set_note(records != nullptr ? choice.note : "no tuning records");
    if (choice.record) ReportRecord(*choice.record, report);
    chosen.layers += report.count();
    chosen.tuned_layers += report.tuned() ? report.count() : 0;
  }
  return chosen;
}

}  // namespace hone
