#include "server/lookup.h"

#include <algorithm>

#include "compiler/wire/wire.h"

namespace hone {
namespace {

// The ways in which a record's context differs, and how much they matter.
std::pair<int, std::string> Differences(const proto::Task& recorded, const proto::Task& wanted) {
  int distance = 0;
  std::vector<std::string> ways;
  const auto differs = [&](bool condition, int weight, std::string way) {
    if (!condition) return;
    distance += weight;
    ways.push_back(std::move(way));
  };
  differs(recorded.threads() != wanted.threads(),
          8 * std::min(kMaxThreads, std::abs(std::clamp(recorded.threads(), -1, kMaxThreads + 1) -
                                             wanted.threads())),
          fmt::format("--threads {}", recorded.threads()));
  differs(recorded.cold_weights() != wanted.cold_weights(), 4,
          recorded.cold_weights() ? "cold weights" : "hot weights");
  differs(recorded.fusion() != wanted.fusion(), 2,
          recorded.fusion().empty() ? "nothing fused" : recorded.fusion());
  differs(recorded.layout() != wanted.layout(), 1, "another layout");
  return {distance, fmt::format("tuned with {}", fmt::join(ways, " and "))};
}

Choice FromPlan(const proto::Plan& plan, const proto::Plan::Choice& entry, const Schedule& schedule,
                const Task& task, const Choice& otherwise) {
  proto::Record figures;
  *figures.mutable_task() = task.key;
  figures.set_device_class(plan.device_class());
  figures.set_seconds(entry.seconds());
  figures.set_gain(entry.gain());
  const bool overtaken = otherwise.source == Choice::Source::kRecord &&
                         otherwise.schedule != schedule && otherwise.record &&
                         otherwise.record->created() > plan.created();
  return {Choice::Source::kPlan, schedule, figures,
          overtaken ? "there is a newer record, which tuning the model again will try in it" : ""};
}

}  // namespace

StatusOr<Schedule> LegalSchedule(const std::string& text, const Task& task,
                                 const Setting& setting) {
  HONE_ASSIGN_OR_RETURN(Schedule schedule, ParseSchedule(text));
  HONE_RETURN_IF_ERROR(Estimate(task.workload, setting, schedule).status());
  return schedule;
}

Status CheckTaskCount(const std::vector<Task>& tasks) {
  constexpr size_t kMaxTasks = 1000;
  if (tasks.size() <= kMaxTasks) return OkStatus();
  return BadInput("the model has {} different convs, and the limit is {}", tasks.size(), kMaxTasks);
}

Choice ChooseRecord(std::vector<proto::Record> records, const Task& task, const Setting& setting,
                    const std::string& device_class) {
  const bool varies = setting.target.isa->gpu() || task.workload.precision != Precision::kFp32;
  std::string precision = varies ? fmt::format(" in {}", Name(task.workload.precision)) : "";
  if (task.workload.integer()) precision = " in int8";
  std::string note =
      records.empty() ? "no record of this conv" + precision
                      : fmt::format("tuned only for device class '{}'", records[0].device_class());
  std::erase_if(records,
                [&](const proto::Record& each) { return each.device_class() != device_class; });
  std::ranges::stable_sort(records, std::less(), [&](const proto::Record& each) {
    return Differences(each.task(), task.key).first;
  });
  for (const proto::Record& record : records) {
    const StatusOr<Schedule> schedule = LegalSchedule(record.schedule(), task, setting);
    if (!schedule.ok()) {
      note = "its record does not apply: " + Message(schedule.status());
      continue;
    }
    const auto [distance, ways] = Differences(record.task(), task.key);
    return distance == 0 ? Choice{Choice::Source::kRecord, *schedule, record}
                         : Choice{Choice::Source::kNearest, *schedule, record, ways};
  }
  return Choice{Choice::Source::kDefault, DefaultSchedule(task.workload, setting), std::nullopt,
                note};
}

StatusOr<ModelChoice> ChooseSchedules(Log& log, const Program& program,
                                      const std::vector<Task>& tasks, const Setting& setting,
                                      const std::string& device_class) {
  HONE_ASSIGN_OR_RETURN(const std::optional<proto::Plan> plan,
                        log.NewestPlan(ModelFingerprint(program), device_class, setting.threads));
  std::map<std::string, proto::Plan::Choice> planned;
  if (plan) {
    for (const proto::Plan::Choice& each : plan->choices()) planned[each.task()] = each;
  }
  ModelChoice chosen;
  for (const Task& task : tasks) {
    HONE_ASSIGN_OR_RETURN(std::vector<proto::Record> records, log.RecordsFor(task.key.identity()));
    Choice choice = ChooseRecord(std::move(records), task, setting, device_class);
    if (const auto entry = planned.find(task.key.id()); plan && entry != planned.end()) {
      HONE_ASSIGN_OR_RETURN(const bool wrong, log.GaveWrongAnswer(task.key.id(), device_class,
                                                                  entry->second.schedule()));
      const StatusOr<Schedule> schedule = LegalSchedule(entry->second.schedule(), task, setting);
      if (schedule.ok() && !wrong) choice = FromPlan(*plan, entry->second, *schedule, task, choice);
    }
    if (choice.source != Choice::Source::kDefault && device_class != setting.target.key()) {
      choice.source = Choice::Source::kNearest;
      choice.note = fmt::format("borrowed from '{}'", device_class);
    }
    chosen.schedules.push_back(std::move(choice));
  }
  if (plan && plan->has_chains() && !setting.target.isa->gpu()) {
    std::vector<Chain> chains = FromProto(plan->chains());
    if (PrepareForChains(program, chains).ok()) chosen.chains = std::move(chains);
  }
  return chosen;
}

}  // namespace hone
