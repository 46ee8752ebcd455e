#include "tuner/tuner.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

// A task is done after this many batches in a row that gained less than kProgress.
constexpr int kPatience = 8;
constexpr double kProgress = 1.01;

}  // namespace

int Tuner::AddTask(const Workload& workload, const Setting& setting, int layers) {
  Search search(workload, setting, extractor_);
  Holder holder = {search.default_schedule()};
  tasks_.push_back({std::move(search), layers, std::move(holder)});
  return static_cast<int>(tasks_.size()) - 1;
}

double Tuner::SecondsPerCycle() const {
  constexpr double kTypicalSeconds = 1 / 3e9;
  double seconds = 0;
  double cycles = 0;
  for (const State& task : tasks_) {
    if (task.holder.seconds == 0) continue;
    seconds += task.holder.seconds * task.holder.gain;
    cycles += task.search.default_cycles();
  }
  return cycles > 0 ? seconds / cycles : kTypicalSeconds;
}

double Tuner::Seconds(const State& task, double seconds_per_cycle) {
  return task.layers * (task.holder.seconds > 0 ? task.holder.seconds
                                                : task.search.default_cycles() * seconds_per_cycle);
}

double Tuner::ExpectedCut(const State& task, double seconds_per_cycle) {
  if (task.layers == 0 || task.busy || task.exhausted || task.fruitless_batches >= kPatience)
    return 0;
  // Every task gets one batch before any gets a second.
  constexpr double kFirstBatchBonus = 1e6;
  if (task.holder.seconds == 0 && task.fruitless_batches == 0) {
    return kFirstBatchBonus * Seconds(task, seconds_per_cycle);
  }
  // Gains shrink as trials add up. A default that was far off suggests that more is to be found.
  const double headroom = std::min(task.holder.gain - 1, 0.3) + 0.1;
  return Seconds(task, seconds_per_cycle) * headroom * std::pow(0.7, task.fruitless_batches) /
         (task.search.trials() + 10);
}

void Tuner::RetrainIfDue() {
  constexpr int kLeastSamples = 20;
  constexpr size_t kMostSamples = 4000;
  int trials = 0;
  for (const State& task : tasks_) trials += task.search.trials();
  // Training takes time from trials, so it waits for enough new ones to matter.
  if (trials < kLeastSamples || trials < trained_on_ + std::clamp(trained_on_ / 16, 8, 100)) return;
  std::vector<Sample> samples;
  for (const State& task : tasks_) {
    if (task.layers > 0 || samples.size() < kMostSamples) task.search.AppendSamples(samples);
  }
  if (samples.size() > kMostSamples) {
    std::ranges::shuffle(samples, random_);
    samples.resize(kMostSamples);
  }
  model_.Train(samples);
  trained_on_ = trials;
}

std::optional<Tuner::Proposal> Tuner::Propose(int trials) {
  RetrainIfDue();
  const double seconds_per_cycle = SecondsPerCycle();
  const auto cut = [&](const State& task) { return ExpectedCut(task, seconds_per_cycle); };
  while (true) {
    const auto best = std::ranges::max_element(tasks_, std::less(), cut);
    if (best == tasks_.end() || cut(*best) <= 0) return std::nullopt;
    const bool holder_is_new = !best->search.Tried(best->holder.schedule);
    Proposal proposal = {static_cast<int>(best - tasks_.begin()),
                         best->search.Propose(model_, best->holder.schedule,
                                              trials - (holder_is_new ? 1 : 0), random_)};
    if (proposal.candidates.empty() && !holder_is_new && best->holder.seconds > 0) {
      best->exhausted = true;
      continue;
    }
    best->busy = true;
    best->gain_before_batch = best->holder.gain;
    return proposal;
  }
}

void Tuner::Finish(int task) {
  State& state = tasks_[task];
  state.busy = false;
  const bool improved = state.holder.gain >= state.gain_before_batch * kProgress;
  state.fruitless_batches = improved ? 0 : state.fruitless_batches + 1;
}

int Tuner::untimed_tasks() const {
  return static_cast<int>(std::ranges::count_if(tasks_, [](const State& task) {
    return task.layers > 0 && task.holder.seconds == 0 && !task.exhausted;
  }));
}

double Tuner::EstimatedSeconds() const {
  const double seconds_per_cycle = SecondsPerCycle();
  double total = 0;
  for (const State& task : tasks_) total += Seconds(task, seconds_per_cycle);
  return total;
}

}  // namespace hone
