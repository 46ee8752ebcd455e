#include "server/recall.h"

#include "base/numbers.h"
#include "compiler/wire/wire.h"
#include "server/lookup.h"

namespace hone {
namespace {

Status ObserveHistory(Log& log, const std::string& task, const Target& target, Search& search) {
  HONE_ASSIGN_OR_RETURN(const std::vector<proto::Batch> batches,
                        log.BatchesFor(task, target.key()));
  for (const proto::Batch& batch : batches) {
    // Another generator made other code of the same schedules.
    if (batch.provenance().generator_version() == kGeneratorVersion) ObserveBatch(search, batch);
  }
  return OkStatus();
}

}  // namespace

void ObserveBatch(Search& search, const proto::Batch& batch) {
  const double default_seconds = batch.holder_gain() * Median(batch.holder().seconds());
  for (const proto::Measurement& trial : batch.trials()) {
    const double seconds = Median(trial.seconds());
    search.Observe(trial.schedule(), seconds > 0 && default_seconds > 0
                                         ? std::optional(default_seconds / seconds)
                                         : std::nullopt);
  }
}

StatusOr<std::shared_ptr<TaskState>> RecallTask(Log& log, Tuner& tuner, const Task& task,
                                                const Setting& setting) {
  if (std::shared_ptr<TaskState> shared = tuner.Find(task.key.id())) return shared;
  std::shared_ptr<TaskState> state = tuner.Add(task.key.id(), task.workload, setting);
  HONE_RETURN_IF_ERROR(ObserveHistory(log, task.key.id(), setting.target, state->search()));
  HONE_ASSIGN_OR_RETURN(const std::vector<proto::Record> records,
                        log.RecordsFor(task.key.identity()));
  if (records.empty()) return state;

  const std::string own_class = setting.target.key();
  const Choice choice = ChooseRecord(records, task, setting, own_class);
  if (choice.source == Choice::Source::kRecord && choice.record && choice.record->gain() > 0) {
    state->SetHolder({ToString(choice.schedule), choice.record->gain(),
                      std::max(0.0, choice.record->seconds())});
  } else {
    state->search().Suggest(ToString(choice.schedule));
  }
  // Another class's best is a good first guess.
  const auto foreign = std::ranges::find_if(
      records, [&](const auto& each) { return each.device_class() != own_class; });
  if (foreign != records.end())
    state->search().Suggest(ToString(ParseSchedule(foreign->schedule()).value_or(Schedule())));
  return state;
}

Status WarmUp(Log& log, Tuner& tuner, const Target& target) {
  constexpr int kMostTasks = 64;
  HONE_ASSIGN_OR_RETURN(const std::vector<std::string> recent,
                        log.RecentTasks(target.key(), kMostTasks));
  for (const std::string& id : recent) {
    HONE_ASSIGN_OR_RETURN(const proto::Task key, log.FindTask(id));
    const StatusOr<Workload> workload = FromProto(key.workload());
    if (!workload.ok() || workload->conv() == nullptr || !CheckSupport(*workload, target).ok() ||
        key.threads() < 1 || key.threads() > kMaxThreads)
      continue;
    HONE_RETURN_IF_ERROR(ObserveHistory(
        log, id, target,
        tuner.Add(id, *workload, {target, key.threads(), key.cold_weights()})->search()));
  }
  tuner.Sweep();
  return OkStatus();
}

}  // namespace hone
