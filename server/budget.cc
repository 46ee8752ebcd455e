#include "server/budget.h"

#include <algorithm>
#include <utility>

#include "tuner/task_state.h"

namespace hone {
namespace {

constexpr int kFinalists = 3;
constexpr double kGuessSeconds = 0.05;  // For a trial.
constexpr double kLeastSeconds = 1e-3;

}  // namespace

void Budget::Resume(int trials, double seconds) {
  trials_ = trials;
  spent_ = seconds;
}

void Budget::BeginLease(double now, int planned_trials) {
  if (leases_++ == 0) counted_until_ = now;
  trials_under_way_ += planned_trials;
}

void Budget::EndLease(int planned_trials, std::optional<double> now) {
  if (now) spent_ += *now - std::exchange(counted_until_, *now);
  --leases_;
  trials_under_way_ -= planned_trials;
}

void Budget::NoteSpeed(double lease_seconds, int built) {
  batch_seconds_ += lease_seconds;
  built_ += built;
}

double Budget::SecondsPerTrial() const {
  // Starts from a guess that counts as a few trials.
  constexpr int kGuessWeight = 4;
  return (batch_seconds_ + kGuessSeconds * kGuessWeight) / (built_ + kGuessWeight);
}

double Budget::TimingSeconds() const {
  constexpr double kLongest = 1;
  return seconds_ > 0 ? std::min(kLongest, seconds_ / 40) : kLongest;
}

double Budget::ModelsSeconds(int variants, double model_seconds) const {
  constexpr double kBuildShareOfTrial = 0.7;
  constexpr double kSeedSecondsPerByte = 3e-9;
  constexpr double kPackSecondsPerByte = 1e-9;
  constexpr int kLeastRuns = 10;
  // A device that is slow at trials is slow at moving weights too.
  const double bytes = static_cast<double>(model_.weight_bytes) *
                       std::max(1.0, SecondsPerTrial() / kGuessSeconds / 2);
  const double each =
      (model_.tasks + 2) * SecondsPerTrial() * kBuildShareOfTrial + bytes * kPackSecondsPerByte;
  return bytes * kSeedSecondsPerByte + variants * each +
         std::max(TimingSeconds(), variants * kLeastRuns * model_seconds);
}

double Budget::ClosingSeconds(int finalists, double model_seconds) const {
  if (finalists == 0) return 0;
  return ModelsSeconds(2, model_seconds) +
         (finalists > 1 ? ModelsSeconds(finalists, model_seconds) : 0);
}

int Budget::Finalists(double model_seconds) const {
  if (!model_.has_closing) return 0;
  if (seconds_ == 0) return trials_ >= kBatchSize * model_.tasks ? kFinalists : 1;
  if (ClosingSeconds(kFinalists, model_seconds) <= seconds_ / 5) return kFinalists;
  return ClosingSeconds(1, model_seconds) <= seconds_ / 2 ? 1 : 0;
}

double Budget::SearchSecondsLeft(double now, double model_seconds) const {
  if (seconds_ == 0) return 0;
  return std::max(kLeastSeconds, seconds_ - Elapsed(now) -
                                     ClosingSeconds(Finalists(model_seconds), model_seconds));
}

double Budget::ClosingSecondsLeft(double now, double model_seconds, bool duel) const {
  if (seconds_ == 0) return 0;
  return std::max(kLeastSeconds,
                  seconds_ - Elapsed(now) - (duel ? 0 : ClosingSeconds(1, model_seconds)));
}

int Budget::NextBatchSize(double now, int untimed_tasks, double model_seconds) const {
  double affordable = max_trials_ > 0 ? max_trials_ - trials_ - trials_under_way_ : INT32_MAX;
  if (seconds_ > 0) {
    // One more for the holder. The first batch always runs.
    const double in_time = SearchSecondsLeft(now, model_seconds) / SecondsPerTrial() - 1;
    affordable =
        std::min(affordable,
                 trials_ + trials_under_way_ > 0 || spent_ > 0 ? in_time : std::max(in_time, 1.0));
  }
  if (affordable < 1) return 0;
  // On a small budget, every task still gets a turn, and a challenger if possible.
  const double share = std::max(std::min(affordable, 2.0), affordable / std::max(untimed_tasks, 1));
  return static_cast<int>(std::min<double>(kBatchSize, share));
}

}  // namespace hone
