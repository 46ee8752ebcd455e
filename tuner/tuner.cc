#include "tuner/tuner.h"

#include <algorithm>

namespace hone {
namespace {

constexpr size_t kMostSamples = 4000;

// Each demand's seconds, over all its layers.
std::vector<double> SecondsOf(const std::vector<Demand>& demands) {
  constexpr double kTypicalSecondsPerSize = 1e-11;
  double timed_seconds = 0;
  double timed_size = 0;
  for (const Demand& demand : demands) {
    timed_seconds += demand.task->holder().seconds;
    timed_size += demand.task->holder().seconds > 0 ? demand.size : 0;
  }
  const double rate = timed_size > 0 ? timed_seconds / timed_size : kTypicalSecondsPerSize;
  std::vector<double> seconds;
  seconds.reserve(demands.size());
  for (const Demand& demand : demands) {
    const double timed = demand.task->holder().seconds;
    seconds.push_back(demand.layers * (timed > 0 ? timed : demand.size * rate));
  }
  return seconds;
}

}  // namespace

double EstimatedSeconds(const std::vector<Demand>& demands) {
  double total = 0;
  for (const double seconds : SecondsOf(demands)) total += seconds;
  return total;
}

std::shared_ptr<TaskState> Tuner::Find(const std::string& id) {
  const auto found = tasks_.find(id);
  return found == tasks_.end() ? nullptr : found->second;
}

std::shared_ptr<TaskState> Tuner::Add(const std::string& id, const Workload& workload,
                                      const Setting& setting) {
  std::erase_if(memories_, [&](const auto& memory) { return memory.first == id; });
  return tasks_[id] = std::make_shared<TaskState>(Search(workload, setting, extractor_));
}

void Tuner::Sweep() {
  std::erase_if(tasks_, [&](const auto& entry) {
    if (entry.second.use_count() > 1) return false;
    if (entry.second->search().trials() > 0)
      memories_.emplace_front(entry.first, entry.second->search().Samples());
    return true;
  });
  size_t samples = 0;
  std::erase_if(memories_, [&](const auto& memory) {
    return std::exchange(samples, samples + memory.second.size() + 1) > kMostSamples;
  });
}

void Tuner::RetrainIfDue() {
  constexpr size_t kLeastSamples = kBatchSize;
  if (proposed_ < retrain_at_) return;
  std::vector<Sample> samples;
  int64_t in_flight = 0;
  for (const auto& [id, task] : tasks_) {
    std::ranges::copy(task->search().Samples(), std::back_inserter(samples));
    in_flight += task->in_flight();
  }
  for (const auto& [id, memory] : memories_) {
    if (samples.size() < kMostSamples) std::ranges::copy(memory, std::back_inserter(samples));
  }
  // Training takes time from trials, so it waits for enough new ones to matter. With many workers,
  // that is about one batch from each.
  retrain_at_ =
      proposed_ + std::clamp<int64_t>(std::ssize(samples) / 16, 8, 100) + kBatchSize * in_flight;
  if (samples.size() < kLeastSamples) return;
  if (samples.size() > kMostSamples) {
    std::vector<Sample> some;
    std::ranges::sample(samples, std::back_inserter(some), kMostSamples, random_);
    samples = std::move(some);
  }
  model_.Train(samples);
}

std::optional<Tuner::Proposal> Tuner::Propose(const std::vector<Demand>& demands, int trials) {
  // Every task gets one batch before any gets a second.
  constexpr double kFirstBatchBonus = 1e9;
  const std::vector<double> seconds = SecondsOf(demands);
  while (true) {
    size_t best = 0;
    double best_cut = 0;
    for (size_t index = 0; index < demands.size(); ++index) {
      const TaskState& task = *demands[index].task;
      const double cut =
          seconds[index] * task.Promise() * (task.unvisited() ? kFirstBatchBonus : 1);
      if (cut > best_cut) std::tie(best, best_cut) = std::pair(index, cut);
    }
    if (best_cut == 0) return std::nullopt;
    RetrainIfDue();
    if (std::optional<Challenge> challenge = demands[best].task->Begin(model_, trials, random_)) {
      proposed_ += trials;
      return Proposal{best, *std::move(challenge)};
    }
  }
}

}  // namespace hone
