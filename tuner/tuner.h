// The searches of a job's tasks, the model that they share, and the choice of which goes next.
#pragma once

#include <deque>
#include <optional>
#include <random>
#include <vector>

#include "tuner/search.h"

namespace hone {

// A task's best schedule so far.
struct Holder {
  Schedule schedule;
  double gain = 1;     // Over the default.
  double seconds = 0;  // 0 until it has been timed.
};

class Tuner {
 public:
  struct Proposal {
    int task;
    std::vector<Schedule> candidates;
  };

  Tuner() = default;
  Tuner(const Tuner&) = delete;
  Tuner& operator=(const Tuner&) = delete;

  // Tasks are numbered in order. One that serves no layers only teaches the model.
  int AddTask(const Workload& workload, const Setting& setting, int layers);
  Search& search(int task) { return tasks_[task].search; }
  const Search& search(int task) const { return tasks_[task].search; }
  const Holder& holder(int task) const { return tasks_[task].holder; }
  void SetHolder(int task, Holder holder) { tasks_[task].holder = std::move(holder); }

  // A batch of `trials` for the idle task that promises the largest cut in the model's latency. If
  // the default is untried, it is one of them without being listed. The task is busy until Finish.
  std::optional<Proposal> Propose(int trials);
  // After the batch's trials have been observed and its holder set.
  void Finish(int task);

  int untimed_tasks() const;
  // The sum over all layers. Tasks not yet timed count by their analytic cost.
  double EstimatedSeconds() const;

 private:
  struct State {
    Search search;
    int layers;
    Holder holder;
    double gain_before_batch = 1;
    int fruitless_batches = 0;
    bool busy = false;
    bool exhausted = false;
  };

  double SecondsPerCycle() const;
  static double Seconds(const State& task, double seconds_per_cycle);
  static double ExpectedCut(const State& task, double seconds_per_cycle);
  void RetrainIfDue();

  FeatureExtractor extractor_;
  std::deque<State> tasks_;
  CostModel model_;
  int trained_on_ = 0;
  std::mt19937 random_{1};
};

}  // namespace hone
