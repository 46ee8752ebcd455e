// The search within one task. It proposes and observes, and does nothing else.
#pragma once

#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "tuner/cost_model.h"

namespace hone {

class Search {
 public:
  // `extractor` must outlive the search.
  Search(Workload workload, Setting setting, FeatureExtractor& extractor);

  const Schedule& default_schedule() const { return default_.schedule; }
  double default_cycles() const { return default_.cost.total(); }
  int trials() const { return static_cast<int>(observed_.size()); }
  bool Tried(const Schedule& schedule) const { return observed_.contains(ToString(schedule)); }

  // A schedule to try before any other, such as the best of a similar task.
  void Suggest(const Schedule& schedule);
  // `speed` is over the default's. A failed trial has none.
  void Observe(const Schedule& schedule, std::optional<double> speed);

  // Up to `count` untried schedules: suggestions, the model's favourites, neighbours of `holder`
  // and a few by chance. Empty once the space is used up.
  std::vector<Schedule> Propose(const CostModel& model, const Schedule& holder, int count,
                                std::mt19937& random);

  // The model learns how far each trial was from its analytic cost, most of all for fast ones.
  void AppendSamples(std::vector<Sample>& samples) const;

  // Up to `count` of the fastest trials, chosen to differ from each other and from `holder`.
  std::vector<Schedule> RunnersUp(const Schedule& holder, int count) const;

 private:
  struct Observation {
    Candidate candidate;
    Features features;
    std::optional<double> speed;
  };

  // The log of the speed that the analytic cost expects.
  double Prior(const Candidate& candidate) const;
  void LoadSpace();

  Workload workload_;
  Setting setting_;
  FeatureExtractor* extractor_;
  Candidate default_;
  // Untried candidates, with their features. Filled on first use.
  bool loaded_ = false;
  std::vector<Candidate> untried_;
  std::vector<Features> untried_features_;
  std::vector<Schedule> suggestions_;
  std::map<std::string, Observation> observed_;
};

}  // namespace hone
