#include "bench/replay/record.h"

#include <algorithm>
#include <limits>
#include <random>
#include <span>

#include "base/numbers.h"
#include "compiler/wire/wire.h"
#include "worker/measure.h"

namespace hone {
namespace {

// Larger than a search's batches, to spend less on linking and on the default.
constexpr size_t kGroup = 32;

class Recorder {
 public:
  Recorder(Equipment& equipment, Recording& recording)
      : equipment_(equipment), recording_(recording) {
    for (const auto& [schedule, speeds] : recording.speeds) {
      if (schedule != recording.default_schedule) others_.push_back(schedule);
    }
    // So that a disturbed batch does not fall on one corner of the space.
    std::ranges::shuffle(others_, std::mt19937(1));
  }

  Status Run() {
    constexpr size_t kFinalists = 15;
    recording_.speeds[recording_.default_schedule] = {1, 1};
    for (size_t at = 0; at < others_.size(); at += kGroup)
      HONE_RETURN_IF_ERROR(
          Observe(std::span(others_).subspan(at, std::min(kGroup, others_.size() - at))));
    HONE_RETURN_IF_ERROR(Refine(std::max(2 * kFinalists, others_.size() / 20), /*rounds=*/7));
    return Refine(kFinalists, /*rounds=*/31);
  }

 private:
  // An ordinary lease, with the default as its holder.
  Status Observe(std::span<const std::string> schedules) {
    proto::Lease::Trials work;
    *work.mutable_workload() = ToProto(recording_.workload);
    work.set_default_schedule(recording_.default_schedule);
    work.set_holder(recording_.default_schedule);
    work.mutable_candidates()->Assign(schedules.begin(), schedules.end());
    proto::LeaseResult result;
    HONE_RETURN_IF_ERROR(MeasureTrials(equipment_, checkers_, recording_.setting, work,
                                       std::numeric_limits<double>::infinity(), result));
    if (result.holder().outcome() != proto::OK)
      return Failure("the default schedule failed: {}", result.holder().reason());
    for (const proto::Measurement& trial : result.trials()) {
      if (trial.outcome() != proto::OK) continue;
      const double speed = Median(result.holder().seconds()) / Median(trial.seconds());
      recording_.speeds[trial.schedule()] = {speed, speed};
    }
    return OkStatus();
  }

  // Lucky leaders fall back and others take their places, so it goes on until all of the best
  // `count` have had their rounds.
  Status Refine(size_t count, int rounds) {
    const auto speed = [&](const std::string& each) { return recording_.speeds[each].refined; };
    while (true) {
      std::ranges::sort(others_, std::greater(), speed);
      std::vector<std::string> due;
      for (const std::string& each : std::span(others_).first(std::min(count, others_.size()))) {
        if (due.size() < kGroup && speed(each) > 0 && rounds_[each] < rounds) due.push_back(each);
      }
      if (due.empty()) return OkStatus();
      HONE_RETURN_IF_ERROR(TimeAgain(due, rounds));
    }
  }

  // Each burst is next to one of the default. Earlier times chose these schedules, so they are
  // biased, and are left out.
  Status TimeAgain(const std::vector<std::string>& schedules, int rounds) {
    constexpr Runner::Timing kBurst = {
        .warm_up_seconds = 3e-4, .min_seconds = 8e-4, .min_runs = 2, .max_runs = 20};
    const Checker& checker = checkers_.For(recording_.workload);
    const size_t reference = schedules.size();
    std::vector<Schedules> variants(reference + 1);
    for (size_t index = 0; index <= reference; ++index) {
      HONE_ASSIGN_OR_RETURN(
          Schedule schedule,
          ParseSchedule(index == reference ? recording_.default_schedule : schedules[index]));
      variants[index] = Schedules::For(checker.program().steps[0].workload, std::move(schedule));
    }
    Rig rig(equipment_, checker.program(), recording_.setting, checker.contents());
    HONE_RETURN_IF_ERROR(rig.Build(variants));
    // As in a lease, a run fills the weights and touches the scratch before any timing.
    for (size_t index = 0; index <= reference; ++index)
      HONE_RETURN_IF_ERROR(rig.Run(index).status());
    const int64_t cycle_bytes = recording_.setting.weight_cycle_bytes;
    std::vector<std::vector<double>> ratios(reference);
    for (int round = 0; round < rounds; ++round) {
      for (size_t index = 0; index < reference; ++index) {
        HONE_ASSIGN_OR_RETURN(const auto theirs, rig.Time(reference, kBurst, cycle_bytes));
        HONE_ASSIGN_OR_RETURN(const auto own, rig.Time(index, kBurst, cycle_bytes));
        if (rig.ok(index)) ratios[index].push_back(Median(theirs) / Median(own));
      }
    }
    if (!rig.ok(reference))
      return Failure("the default schedule failed: {}", rig.result(reference).reason());
    for (size_t index = 0; index < reference; ++index) {
      recording_.speeds[schedules[index]].refined = rig.ok(index) ? Median(ratios[index]) : 0;
      rounds_[schedules[index]] = rounds;
    }
    return OkStatus();
  }

  Equipment& equipment_;
  Recording& recording_;
  CheckerCache checkers_;
  std::vector<std::string> others_;  // Than the default.
  std::map<std::string, int> rounds_;
};

}  // namespace

Status MeasureSpace(Equipment& equipment, Recording& recording) {
  return Recorder(equipment, recording).Run();
}

}  // namespace hone
