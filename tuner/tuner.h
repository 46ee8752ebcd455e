// The tasks of one device class, the model that they share, and the choice of which goes next.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "tuner/task_state.h"

namespace hone {

// A job's stake in a task.
struct Demand {
  std::shared_ptr<TaskState> task;
  int layers;
  // Any measure of one layer's work, for as long as it has not been timed.
  double size;
};

// The sum over all layers. Those not yet timed are taken to be as quick for their size as the rest.
double EstimatedSeconds(const std::vector<Demand>& demands);

class Tuner {
 public:
  struct Proposal {
    size_t demand;
    Challenge challenge;
  };

  explicit Tuner(uint32_t seed = 1) : random_(seed) {}
  Tuner(const Tuner&) = delete;
  Tuner& operator=(const Tuner&) = delete;

  // Null unless some job holds the task. When the last lets go, only its samples are kept.
  std::shared_ptr<TaskState> Find(const std::string& id);
  std::shared_ptr<TaskState> Add(const std::string& id, const Workload& workload,
                                 const Setting& setting);
  // Frees the tasks that no job holds.
  void Sweep();

  // A batch of `trials` for the task that promises the largest cut in this model's latency.
  std::optional<Proposal> Propose(const std::vector<Demand>& demands, int trials);

 private:
  void RetrainIfDue();

  FeatureExtractor extractor_;
  std::map<std::string, std::shared_ptr<TaskState>> tasks_;
  std::deque<std::pair<std::string, std::vector<Sample>>> memories_;  // Newest first.
  CostModel model_;
  int64_t proposed_ = 0;
  int64_t retrain_at_ = 0;
  std::mt19937 random_;
};

}  // namespace hone
