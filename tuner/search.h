// The search within one task. It proposes and observes, and does nothing else. Schedules are text.
#pragma once

#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "tuner/cost_model.h"

namespace hone {

class Search {
 public:
  // Does no work until it is first asked for something. `extractor` must outlive it.
  Search(Workload workload, Setting setting, FeatureExtractor& extractor)
      : workload_(std::move(workload)), setting_(std::move(setting)), extractor_(&extractor) {}

  const std::string& DefaultSchedule();
  int trials() const { return static_cast<int>(observed_.size()); }
  bool Tried(const std::string& schedule) const { return observed_.contains(schedule); }

  // A schedule to try before any other, such as the best of a similar task.
  void Suggest(const std::string& schedule) { suggestions_.push_back(schedule); }
  // `speed` is over the default's. A failed trial has none.
  void Observe(const std::string& schedule, std::optional<double> speed);

  // Up to `count` schedules that have never been tried or proposed: suggestions, the model's
  // favourites, neighbours of `holder` and a few by chance. Empty once the space is used up.
  std::vector<std::string> Propose(const CostModel& model, const std::string& holder, int count,
                                   std::mt19937& random);

  // Frees the list of candidates, which is made again if it is needed.
  void Shelve();

  // The model learns how far each trial was from its analytic cost, most of all for fast ones.
  std::vector<Sample> Samples() const;

  // Up to `count` of the fastest trials, chosen to differ from each other and from `holder`.
  std::vector<std::string> RunnersUp(const std::string& holder, int count);

 private:
  struct Observation {
    Features features;
    std::optional<double> speed;
  };

  // Nothing if the schedule is illegal.
  std::optional<Features> FeaturesOf(const std::string& schedule);
  void LoadSpace();
  // Sorts the candidates by what `model` expects of them, and drops those that are taken.
  void Rank(const CostModel& model);
  bool Taken(const std::string& schedule) const {
    return Tried(schedule) || proposed_.contains(schedule);
  }

  struct Entry {
    std::string schedule;
    Features features;
    double score = 0;
  };

  Workload workload_;
  Setting setting_;
  FeatureExtractor* extractor_;
  std::string default_;
  double default_cycles_ = 0;
  bool loaded_ = false;
  int ranked_by_ = -1;
  std::vector<Entry> candidates_;
  std::vector<std::string> suggestions_;
  std::set<std::string> proposed_;
  std::map<std::string, Observation> observed_;
};

}  // namespace hone
