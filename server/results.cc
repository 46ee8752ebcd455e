#include "server/results.h"

#include <algorithm>
#include <set>

#include "base/numbers.h"
#include "tuner/duel.h"

namespace hone {
namespace {

constexpr size_t kMaxText = 16384;
constexpr double kMaxSeconds = 1e6;

bool AreTimes(const Rounds& seconds) {
  constexpr int kMaxCount = 1000;
  return seconds.size() <= kMaxCount && std::ranges::all_of(seconds, [](double each) {
           return each >= 1e-10 && each <= kMaxSeconds;
         });
}

bool IsSound(const proto::Measurement& measurement) {
  return proto::Outcome_IsValid(measurement.outcome()) &&
         measurement.outcome() != proto::OUTCOME_UNSPECIFIED &&
         (measurement.outcome() == proto::OK || measurement.seconds().empty()) &&
         AreTimes(measurement.seconds()) && measurement.reason().size() <= kMaxText;
}

bool AnswersTrials(const proto::Lease::Trials& work, const proto::LeaseResult& result) {
  std::set<std::string> open(work.candidates().begin(), work.candidates().end());
  const proto::Duel& duel = result.duel();
  bool challenger_ran = false;
  for (const proto::Measurement& trial : result.trials()) {
    if (open.erase(trial.schedule()) == 0 || !IsSound(trial)) return false;
    challenger_ran = challenger_ran || (trial.schedule() == duel.challenger() && WasTimed(trial));
  }
  return result.holder().schedule() == work.holder() && IsSound(result.holder()) &&
         (!result.has_duel() || (challenger_ran && AreTimes(duel.holder_seconds()) &&
                                 AreTimes(duel.challenger_seconds())));
}

bool AnswersModels(const proto::Lease::Models& work, const proto::LeaseResult& result) {
  return result.models_size() == work.variants_size() &&
         std::ranges::all_of(result.models(), [&](const auto& model) {
           return IsSound(model.total()) &&
                  model.step_seconds_size() == work.program().steps_size() &&
                  std::ranges::all_of(model.step_seconds(),
                                      [](double each) { return each >= 0 && each <= kMaxSeconds; });
         });
}

}  // namespace

Status CheckResult(const proto::Lease& lease, const proto::LeaseResult& result) {
  const bool fits = result.provenance().ByteSizeLong() <= kMaxText &&
                    (!lease.has_trials() || AnswersTrials(lease.trials(), result)) &&
                    (!lease.has_models() || AnswersModels(lease.models(), result));
  return fits ? OkStatus() : BadInput("it sent a result that does not fit its lease");
}

bool WasTimed(const proto::Measurement& measurement) { return !measurement.seconds().empty(); }

Holder Winner(const Holder& before, const proto::LeaseResult& result) {
  const proto::Duel& duel = result.duel();
  const Verdict verdict = JudgeDuel(duel.holder_seconds(), duel.challenger_seconds());
  if (verdict.challenger_wins)
    return {duel.challenger(), before.gain * verdict.speedup, Median(duel.challenger_seconds())};
  if (WasTimed(result.holder())) {
    return {before.schedule, before.gain,
            before.seconds > 0 ? before.seconds : Median(result.holder().seconds())};
  }
  // A holder that has worked before may have been killed from outside, and keeps its place. One
  // that is wrong, or has never worked, yields to the fastest that works.
  if (before.seconds > 0 && result.holder().outcome() != proto::WRONG_ANSWER) return before;
  Holder after = {before.schedule, before.gain, 0};
  for (const proto::Measurement& trial : result.trials()) {
    const double seconds = Median(trial.seconds());
    if (seconds > 0 && (after.seconds == 0 || seconds < after.seconds))
      after = {trial.schedule(), before.gain, seconds};
  }
  return after;
}

}  // namespace hone
