#include "server/query.h"

#include <map>
#include <set>

#include "base/numbers.h"
#include "compiler/program/spec.h"
#include "compiler/wire/wire.h"
#include "server/lookup.h"

namespace hone {
namespace {

struct Machine {
  Target target;
  int threads;
};

// The log's classes that fit, with the thread counts that their workers offered, or 0.
StatusOr<std::vector<std::pair<proto::DeviceClass, int>>> FittingClasses(
    Log& log, const proto::Placement& placement) {
  HONE_RETURN_IF_ERROR(ParseTarget(placement.target()).status());
  HONE_ASSIGN_OR_RETURN(const std::vector<proto::DeviceClass> classes, log.DeviceClasses());
  HONE_ASSIGN_OR_RETURN(const std::vector<proto::DeviceKey> keys, log.DeviceKeys());
  std::vector<std::pair<proto::DeviceClass, int>> fitting;
  for (const proto::DeviceClass& each : classes) {
    int threads = 0;
    for (const proto::DeviceKey& key : keys) {
      if (key.device_class() == each.key() && Fits(placement, key.key(), each))
        threads = std::max(threads, key.threads());
    }
    if (threads > 0 || Fits(placement, "", each)) fitting.emplace_back(each, threads);
  }
  return fitting;
}

Status UnknownDevice(Log& log, const proto::Placement& placement) {
  HONE_ASSIGN_OR_RETURN(const std::vector<proto::DeviceKey> keys, log.DeviceKeys());
  HONE_ASSIGN_OR_RETURN(const std::vector<proto::DeviceClass> classes, log.DeviceClasses());
  std::set<std::string> names;
  for (const proto::DeviceKey& key : keys) names.insert("'" + key.key() + "'");
  for (const proto::DeviceClass& each : classes) names.insert("'" + each.key() + "'");
  return BadInput(
      "the records have no device '{}'{}; they have {}", placement.device(),
      placement.target().empty() ? "" : fmt::format(" that fits --target '{}'", placement.target()),
      names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", ")));
}

StatusOr<Machine> Resolve(Log& log, const proto::Placement& placement,
                          const std::optional<Setting>& fallback, const AttachedWorkers& attached) {
  HONE_ASSIGN_OR_RETURN(const TargetRequest wanted, ParseTarget(placement.target()));
  const bool named = !placement.device().empty();
  if (fallback && (named ? placement.device() == fallback->target.key() : wanted.native())) {
    return Machine{fallback->target, fallback->threads};
  }
  HONE_ASSIGN_OR_RETURN(const auto classes, FittingClasses(log, placement));
  const std::vector<proto::DeviceKey> present =
      named && attached ? attached(placement.device()) : std::vector<proto::DeviceKey>();
  // A key outlives its boards. Classes that are attached now come first, then those with records.
  int best_standing = named ? 0 : 1;
  std::vector<Machine> machines;
  std::vector<std::string> keys;
  for (const auto& [each, offered] : classes) {
    HONE_ASSIGN_OR_RETURN(const int recorded, log.RecordedThreads(each.key()));
    const auto live = std::ranges::find(present, each.key(), &proto::DeviceKey::device_class);
    const int standing = live != present.end() ? 2 : std::min(recorded, 1);
    if (standing < best_standing || (!named && each.emulated())) continue;
    if (standing > std::exchange(best_standing, standing)) {
      machines.clear();
      keys.clear();
    }
    int threads = offered > 0 ? offered : recorded;
    if (live != present.end()) threads = live->threads();
    if (!named && fallback && each.key() == fallback->target.key()) threads = fallback->threads;
    HONE_ASSIGN_OR_RETURN(const Target target, FromProto(each));
    machines.push_back({target, std::clamp(threads, 1, kMaxThreads)});
    keys.push_back(each.key());
  }
  if (machines.size() > 1) return Ambiguous(keys);
  if (machines.size() == 1) return machines[0];
  if (named) return UnknownDevice(log, placement);
  if (fallback && wanted.Fits(fallback->target))
    return Machine{fallback->target, fallback->threads};
  const Abi* here = fallback ? fallback->target.isa->abi : nullptr;
  HONE_ASSIGN_OR_RETURN(const Target generic, wanted.Generic(here != nullptr ? *here : Abis()[0]));
  constexpr int kThreadsOfABoard = 4;
  return Machine{generic,
                 fallback && here == generic.isa->abi ? fallback->threads : kThreadsOfABoard};
}

void ReportRecord(const proto::Record& record, proto::TaskReport& report) {
  report.set_ms(1e3 * record.seconds());
  report.set_gflops(Gflops(record.task().flops(), record.seconds()));
  report.set_gain(record.gain());
  report.set_device_class(record.device_class());
  report.set_threads(record.task().threads());
}

proto::TaskReport Report(const Task& task, const Choice& choice) {
  constexpr std::array<const char*, 4> kSources = {"plan", "record", "nearest", "default"};
  proto::TaskReport report;
  report.set_id(task.key.id());
  report.set_spec(task.spec);
  report.set_count(static_cast<int>(task.steps.size()));
  report.set_flops(task.key.flops());
  report.set_tuned(choice.source != Choice::Source::kDefault);
  report.set_schedule(ToString(choice.schedule));
  report.set_source(kSources.at(static_cast<size_t>(choice.source)));
  if (!choice.note.empty()) report.set_note(choice.note);
  if (choice.record) ReportRecord(*choice.record, report);
  return report;
}

StatusOr<proto::BestReply> ListAll(Log& log, const proto::Placement& placement) {
  HONE_ASSIGN_OR_RETURN(const proto::Selection best, SelectForExport(log, placement));
  proto::BestReply reply;
  for (const proto::Record& record : best.records()) {
    const proto::Task& task = record.task();
    proto::TaskReport* row = reply.add_tasks();
    row->set_id(task.id());
    row->set_spec(fmt::format("{}{}{},weights={}", task.identity(),
                              task.fusion().empty() ? "" : ",", task.fusion(),
                              task.cold_weights() ? "cold" : "hot"));
    row->set_flops(task.flops());
    row->set_tuned(true);
    row->set_schedule(record.schedule());
    row->set_source("record");
    ReportRecord(record, *row);
  }
  return reply;
}

template <typename Field, typename Keep>
void KeepIf(Field* field, Keep keep) {
  field->erase(std::remove_if(field->begin(), field->end(), std::not_fn(keep)), field->end());
}

}  // namespace

bool Fits(const proto::Placement& placement, const std::string& key,
          const proto::DeviceClass& device_class) {
  const std::string& device = placement.device();
  if (!device.empty() && device != key && device != device_class.key()) return false;
  if (placement.target().empty()) return true;
  // An emulator's times never stand for a real board's, unless it is asked for by name.
  if (device.empty() && device_class.emulated()) return false;
  const StatusOr<TargetRequest> wanted = ParseTarget(placement.target());
  const StatusOr<Target> target = FromProto(device_class);
  return wanted.ok() && target.ok() && wanted->Fits(*target);
}

Status Ambiguous(const std::vector<std::string>& classes) {
  return BadInput("several device classes fit; choose one with --device: '{}'",
                  fmt::join(classes, "', '"));
}

StatusOr<proto::BestReply> FindBest(Log& log, const proto::BestRequest& request,
                                    const AttachedWorkers& attached) {
  const proto::Placement& placement = request.placement();
  if (placement.threads() < 0 || placement.threads() > kMaxThreads)
    return BadInput("threads must be from 0 to {}", kMaxThreads);
  if (!request.has_program() && !request.has_conv2d()) return ListAll(log, placement);

  std::optional<bool> cold;
  if (placement.has_cold_weights()) cold = placement.cold_weights();
  Program program;
  if (request.has_conv2d()) {
    HONE_ASSIGN_OR_RETURN(const ConvSpec spec, ParseConvSpec(request.conv2d()));
    program = Lower(spec.graph);
    ApplyPrecision(program, spec.precision);
    if (spec.cold_weights) cold = spec.cold_weights;
  } else {
    HONE_ASSIGN_OR_RETURN(program, FromProto(request.program()));
  }
  std::optional<Setting> fallback;
  if (request.has_fallback()) {
    HONE_ASSIGN_OR_RETURN(fallback, FromProto(request.fallback()));
  }
  HONE_ASSIGN_OR_RETURN(const Machine machine, Resolve(log, placement, fallback, attached));
  const Setting setting =
      MakeSetting(machine.target, placement.threads() > 0 ? placement.threads() : machine.threads,
                  program.weight_bytes(), cold);
  HONE_RETURN_IF_ERROR(CheckSupport(program, setting.target));
  std::string source = setting.target.key();
  if (!request.records_from().empty()) {
    proto::Placement other;
    other.set_device(request.records_from());
    const StatusOr<Machine> lender = Resolve(log, other, std::nullopt, nullptr);
    HONE_RETURN_IF_ERROR(Annotate(lender.status(), "--records-from"));
    source = lender->target.key();
  }

  const std::vector<Task> tasks = ExtractTasks(program, setting);
  HONE_RETURN_IF_ERROR(CheckTaskCount(tasks));
  HONE_ASSIGN_OR_RETURN(const ModelChoice chosen,
                        ChooseSchedules(log, program, tasks, setting, source));
  proto::BestReply reply;
  *reply.mutable_setting() = ToProto(setting);
  for (size_t index = 0; index < tasks.size(); ++index)
    *reply.add_tasks() = Report(tasks[index], chosen.schedules[index]);
  if (chosen.chains) *reply.mutable_chains() = ToProto(*chosen.chains);
  return reply;
}

StatusOr<proto::Selection> SelectForExport(Log& log, const proto::Placement& placement,
                                           const proto::JobRequest* job) {
  proto::Placement wanted = placement;
  std::set<std::string> tasks;
  std::string model;
  if (job != nullptr) {
    HONE_ASSIGN_OR_RETURN(const Program program, FromProto(job->program()));
    HONE_ASSIGN_OR_RETURN(const Setting setting, FromProto(job->setting()));
    for (const Task& task : ExtractTasks(program, setting)) tasks.insert(task.key.id());
    model = ModelFingerprint(program);
    wanted.Clear();
    wanted.set_device(setting.target.key());
    wanted.set_threads(setting.threads);
  }
  HONE_ASSIGN_OR_RETURN(proto::Selection best, log.Best());
  HONE_ASSIGN_OR_RETURN(const auto fitting, FittingClasses(log, wanted));
  if (fitting.empty() && !wanted.device().empty()) return UnknownDevice(log, wanted);
  std::set<std::string> classes;
  for (const auto& [each, threads] : fitting) classes.insert(each.key());
  const auto fits = [&](const std::string& device_class, int threads) {
    return classes.contains(device_class) && (wanted.threads() == 0 || wanted.threads() == threads);
  };
  KeepIf(best.mutable_records(), [&](const proto::Record& each) {
    return fits(each.device_class(), each.task().threads()) &&
           (job == nullptr || tasks.contains(each.task().id()));
  });
  KeepIf(best.mutable_plans(), [&](const proto::Plan& each) {
    return fits(each.device_class(), each.threads()) && (job == nullptr || each.model() == model);
  });
  KeepIf(best.mutable_device_keys(),
         [&](const proto::DeviceKey& each) { return classes.contains(each.device_class()); });
  KeepIf(best.mutable_device_classes(),
         [&](const proto::DeviceClass& each) { return classes.contains(each.key()); });
  return best;
}

}  // namespace hone
