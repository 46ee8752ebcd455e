#include <algorithm>
#include <limits>
#include <numeric>

#include "base/numbers.h"
#include "compiler/wire/wire.h"
#include "worker/measure.h"

namespace hone {
namespace {

constexpr size_t kHolder = 0;

// Short bursts in turn, so that drift touches all candidates alike.
constexpr Runner::Timing kBurst = {
    .warm_up_seconds = 3e-4, .min_seconds = 8e-4, .min_runs = 2, .max_runs = 20};
// After each round, those this much slower than the best drop out.
constexpr std::array kCutoffs = {1.25, 1.1, 1.05, 1.05};
constexpr int kDuelRounds = 8;
constexpr int kLeastDuelRounds = 4;

// In a model, a CUDA kernel's launch overlaps with the end of the one before, and a timer would add
// as much as a small layer takes. So several runs share one graph and one pair of timers.
int Repeats(const Workload& workload, const Setting& setting) {
  constexpr double kMostFlops = 2e10;
  constexpr double kMostWeightBytes = 256e6;
  if (setting.target.isa->api != Api::kCuda) return 1;
  const auto weight_bytes =
      static_cast<double>(workload.inputs[std::max(workload.stage().weights, 0)].extent_bytes());
  return static_cast<int>(std::clamp(
      std::min(kMostFlops / workload.flops(), kMostWeightBytes / weight_bytes), 1.0, 8.0));
}

class TrialRun {
 public:
  TrialRun(Equipment& equipment, Checker& checker, const Setting& setting, double stop_at)
      : equipment_(equipment),
        checker_(checker),
        setting_(setting),
        stop_at_(stop_at),
        rig_(equipment, checker.program(), setting, checker.contents(),
             Repeats(workload(), setting)) {}

  Status Run(const proto::Lease::Trials& work, proto::LeaseResult& result) {
    std::vector<std::string> texts = {work.holder()};
    texts.insert(texts.end(), work.candidates().begin(), work.candidates().end());
    count_ = texts.size();
    const auto trial_zero =
        static_cast<size_t>(std::ranges::find(texts, work.default_schedule()) - texts.begin());
    if (!checker_.has_oracle() && trial_zero == count_) texts.push_back(work.default_schedule());
    HONE_RETURN_IF_ERROR(Build(texts));

    checked_.resize(texts.size());
    if (!checker_.has_oracle()) HONE_RETURN_IF_ERROR(Check(trial_zero));
    // A GPU has its first round while the host still compiles the later candidates.
    const bool gpu = setting_.target.isa->gpu();
    for (size_t variant = 0; variant < count_; ++variant) {
      if (variant != kHolder && OutOfTime()) count_ = variant;
      if (variant < count_) HONE_RETURN_IF_ERROR(Check(variant));
      if (variant < count_ && gpu) HONE_RETURN_IF_ERROR(AddBurst(variant));
    }
    HONE_RETURN_IF_ERROR(Race(/*first_round_done=*/gpu));
    HONE_RETURN_IF_ERROR(Duel(result));
    HONE_ASSIGN_OR_RETURN(const Thermostat::Verdict verdict, CoolDown());
    if (verdict == Thermostat::Verdict::kRecovered) HONE_RETURN_IF_ERROR(TimeAgain(result));
    result.set_throttled(verdict == Thermostat::Verdict::kStillSlow);

    for (size_t variant = 0; variant < count_; ++variant) {
      proto::Measurement& measurement =
          *(variant == kHolder ? result.mutable_holder() : result.add_trials());
      measurement = rig_.result(variant);
      measurement.set_gflops(Gflops(workload().flops(), Median(measurement.seconds())));
    }
    return OkStatus();
  }

 private:
  const Workload& workload() const { return checker_.program().steps[0].workload; }
  bool OutOfTime() const { return MonotonicSeconds() > stop_at_; }

  double Seconds(size_t variant) {
    return rig_.ok(variant) ? Median(rig_.result(variant).seconds())
                            : std::numeric_limits<double>::infinity();
  }

  Status Build(const std::vector<std::string>& texts) {
    std::vector<Schedules> variants;
    for (const std::string& text : texts) {
      HONE_ASSIGN_OR_RETURN(Schedule schedule, ParseSchedule(text));
      variants.push_back(Schedules::For(workload(), std::move(schedule)));
    }
    HONE_RETURN_IF_ERROR(rig_.Build(variants));
    for (size_t variant = 0; variant < texts.size(); ++variant)
      rig_.result(variant).set_schedule(texts[variant]);
    return OkStatus();
  }

  // If trial 0 fails, the first schedule that passes the reference gives the oracle.
  Status Check(size_t variant) {
    if (checked_[variant]) return OkStatus();
    checked_[variant] = true;
    HONE_ASSIGN_OR_RETURN(std::vector<std::string> outputs, rig_.Run(variant));
    if (!rig_.ok(variant)) return OkStatus();
    const Status verdict = checker_.has_oracle()
                               ? checker_.Check(std::move(outputs[0]))
                               : checker_.Adopt(std::move(outputs[0]), *setting_.target.isa);
    if (!verdict.ok()) rig_.Fail(variant, proto::WRONG_ANSWER, Message(verdict));
    return OkStatus();
  }

  StatusOr<std::vector<double>> Burst(size_t variant) {
    return rig_.Time(variant, kBurst, setting_.weight_cycle_bytes);
  }

  Status AddBurst(size_t variant) {
    HONE_ASSIGN_OR_RETURN(const std::vector<double> times, Burst(variant));
    rig_.result(variant).mutable_seconds()->Add(times.begin(), times.end());
    return OkStatus();
  }

  Status TimeAgain(proto::LeaseResult& result) {
    for (size_t variant = 0; variant < count_; ++variant) rig_.result(variant).clear_seconds();
    result.clear_duel();
    HONE_RETURN_IF_ERROR(Race(/*first_round_done=*/false));
    return Duel(result);
  }

  StatusOr<Thermostat::Verdict> CoolDown() {
    if (!equipment_.runner.running() || setting_.target.emulated || setting_.target.isa->gpu())
      return Thermostat::Verdict::kSteady;
    const Thermostat::Senses senses = {
        [&] { return equipment_.runner.Pace(); },
        [&](double seconds) {
          return Deadline{MonotonicSeconds() + seconds, equipment_.cancelled.get()}.Sleep();
        }};
    return equipment_.thermostat.Check(senses, MonotonicSeconds() - started_,
                                       stop_at_ - MonotonicSeconds());
  }

  Status Race(bool first_round_done) {
    std::vector<size_t> runners(count_);
    std::iota(runners.begin(), runners.end(), 0);
    for (const double cutoff : kCutoffs) {
      double best = std::numeric_limits<double>::infinity();
      for (const size_t variant : runners) {
        if (!first_round_done) HONE_RETURN_IF_ERROR(AddBurst(variant));
        best = std::min(best, Seconds(variant));
      }
      first_round_done = false;
      // Judged by its best run, so that one disturbance does not drop a good candidate.
      std::erase_if(runners, [&](size_t variant) {
        return variant != kHolder &&
               (!rig_.ok(variant) ||
                std::ranges::min(rig_.result(variant).seconds()) > cutoff * best);
      });
      if (runners.size() == 1 || OutOfTime()) break;
    }
    return OkStatus();
  }

  Status Duel(proto::LeaseResult& result) {
    size_t challenger = kHolder;
    for (size_t variant = 0; variant < count_; ++variant) {
      if (Seconds(variant) < Seconds(challenger)) challenger = variant;
    }
    if (challenger == kHolder || !rig_.ok(kHolder)) return OkStatus();
    proto::Duel duel;
    duel.set_challenger(rig_.result(challenger).schedule());
    for (int round = 0; round < (OutOfTime() ? kLeastDuelRounds : kDuelRounds); ++round) {
      for (const bool holder : {round % 2 == 0, round % 2 != 0}) {
        HONE_ASSIGN_OR_RETURN(const std::vector<double> times,
                              Burst(holder ? kHolder : challenger));
        (holder ? duel.mutable_holder_seconds() : duel.mutable_challenger_seconds())
            ->Add(Median(times));
      }
    }
    if (rig_.ok(kHolder) && rig_.ok(challenger)) *result.mutable_duel() = duel;
    return OkStatus();
  }

  Equipment& equipment_;
  Checker& checker_;
  const Setting& setting_;
  double stop_at_;
  double started_ = MonotonicSeconds();
  Rig rig_;
  std::vector<bool> checked_;
  size_t count_ = 0;  // The holder and the candidates that there is time for.
};

}  // namespace

Checker& CheckerCache::For(const Workload& workload) {
  constexpr int64_t kBudgetBytes = int64_t{256} << 20;
  const auto found = std::ranges::find_if(recent_, [&](const Checker& checker) {
    return checker.program().steps[0].workload == workload;
  });
  if (found == recent_.end()) {
    recent_.emplace_front(workload);
  } else {
    recent_.splice(recent_.begin(), recent_, found);
  }
  int64_t bytes = 0;
  std::erase_if(recent_, [&](const Checker& checker) {
    bytes += checker.bytes();
    return &checker != &recent_.front() && bytes > kBudgetBytes;
  });
  return recent_.front();
}

Status MeasureTrials(Equipment& equipment, CheckerCache& checkers, const Setting& setting,
                     const proto::Lease::Trials& work, double stop_at, proto::LeaseResult& result) {
  HONE_ASSIGN_OR_RETURN(const Workload workload, FromProto(work.workload()));
  return TrialRun(equipment, checkers.For(workload), setting, stop_at).Run(work, result);
}

}  // namespace hone
