#include "bench/replay/replay.h"

#include <algorithm>
#include <functional>
#include <set>

#include "tuner/duel.h"
#include "tuner/tuner.h"

namespace hone {
namespace {

using Trials = std::vector<std::string>;

std::set<std::string> GoodSchedules(const Recording& recording) {
  constexpr double kTolerance = 1.02;
  double best = 0;
  for (const auto& [schedule, speeds] : recording.speeds) best = std::max(best, speeds.refined);
  std::set<std::string> good;
  for (const auto& [schedule, speeds] : recording.speeds) {
    if (speeds.refined * kTolerance >= best) good.insert(schedule);
  }
  return good;
}

void Observe(const Recording& recording, const std::string& schedule, Search& search) {
  const double speed = recording.speeds.at(schedule).observed;
  search.Observe(schedule, speed > 0 ? std::optional(speed) : std::nullopt);
}

// What a worker and a job do with a batch. The one that looks fastest challenges the holder, and
// refined speeds stand in for the rounds of their duel.
void PlayBatch(const Recording& recording, const Challenge& challenge, TaskState& task,
               Trials& tried) {
  const auto speeds = [&](const std::string& schedule) { return recording.speeds.at(schedule); };
  const std::string& holder = challenge.holder.schedule;
  Trials batch = challenge.candidates;
  if (!task.search().Tried(holder)) batch.insert(batch.begin(), holder);
  std::string challenger = holder;
  double fastest = speeds(holder).refined;
  for (const std::string& schedule : batch) {
    Observe(recording, schedule, task.search());
    tried.push_back(schedule);
    if (speeds(schedule).observed > fastest)
      std::tie(challenger, fastest) = std::pair(schedule, speeds(schedule).observed);
  }
  const auto rounds = [&](const std::string& schedule) {
    Rounds seconds;
    seconds.Resize(4, speeds(schedule).refined > 0 ? 1 / speeds(schedule).refined : 0);
    return seconds;
  };
  const std::string& winner =
      JudgeDuel(rounds(holder), rounds(challenger)).challenger_wins ? challenger : holder;
  task.Finish(challenge, {winner, speeds(winner).refined, 1 / speeds(winner).refined});
}

// Goes on until the search ends by itself, or has tried a good schedule and `least` in all.
Trials Play(const Recording& recording, TaskState& task, int least,
            const std::function<std::optional<Challenge>()>& propose) {
  const std::set<std::string> good = GoodSchedules(recording);
  Trials tried;
  while (task.Promise() > 0 &&
         (std::ssize(tried) < least || std::ranges::find_first_of(tried, good) == tried.end())) {
    const std::optional<Challenge> challenge = propose();
    if (!challenge) break;
    PlayBatch(recording, *challenge, task, tried);
  }
  return tried;
}

Trials PlayAnalytic(const Recording& recording, int seed) {
  FeatureExtractor extractor;
  TaskState task(Search(recording.workload, recording.setting, extractor));
  std::mt19937 random(seed);
  return Play(recording, task, 0, [&] { return task.Begin(CostModel(), kBatchSize, random); });
}

Trials PlayLearned(const Recording& recording, Tuner& tuner, int least) {
  const Demand demand = {tuner.Add("searched", recording.workload, recording.setting), 1, 1};
  return Play(recording, *demand.task, least, [&]() -> std::optional<Challenge> {
    std::optional<Tuner::Proposal> proposal = tuner.Propose({demand}, kBatchSize);
    return proposal ? std::optional(std::move(proposal->challenge)) : std::nullopt;
  });
}

void Score(const Recording& recording, const Trials& tried, int seeds, Effort& effort) {
  const auto found = std::ranges::find_first_of(tried, GoodSchedules(recording));
  const bool missed = found == tried.end();
  effort.misses += missed ? 1 : 0;
  effort.trials +=
      static_cast<double>(missed ? std::ssize(recording.speeds) : found - tried.begin() + 1) /
      seeds;
}

}  // namespace

std::vector<Comparison> CompareSearches(const std::vector<Recording>& recordings, int seeds) {
  std::vector<Comparison> results(recordings.size());
  for (size_t index = 0; index < recordings.size(); ++index) {
    const Recording& recording = recordings[index];
    const std::set<std::string> good = GoodSchedules(recording);
    const auto size = static_cast<double>(recording.speeds.size());
    results[index].good = static_cast<int>(good.size());
    // Random search too begins with the default.
    results[index].random.trials =
        good.contains(recording.default_schedule) ? 1 : 1 + size / (results[index].good + 1);
  }
  for (int seed = 1; seed <= seeds; ++seed) {
    std::vector<Trials> histories;
    for (size_t index = 0; index < recordings.size(); ++index) {
      const Recording& recording = recordings[index];
      Score(recording, PlayAnalytic(recording, seed), seeds, results[index].analytic);
      Tuner tuner(seed);
      Trials& tried = histories.emplace_back(PlayLearned(recording, tuner, kWarmTrials));
      Score(recording, tried, seeds, results[index].cold);
      tried.resize(std::min<size_t>(tried.size(), kWarmTrials));
    }
    for (size_t index = 0; index < recordings.size(); ++index) {
      Tuner tuner(seed);
      for (size_t other = 0; other < recordings.size(); ++other) {
        if (other == index) continue;
        const Recording& recording = recordings[other];
        const auto task = tuner.Add(std::to_string(other), recording.workload, recording.setting);
        for (const std::string& each : histories[other]) Observe(recording, each, task->search());
      }
      Score(recordings[index], PlayLearned(recordings[index], tuner, 0), seeds,
            results[index].warm);
    }
  }
  return results;
}

}  // namespace hone
