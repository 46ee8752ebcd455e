// One task's search, shared by all the jobs that have the task, so that nothing is measured twice.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tuner/search.h"

namespace hone {

// Larger batches spread the cost of linking and of the holder; smaller ones learn sooner.
inline constexpr int kBatchSize = 12;

// A task's best schedule so far.
struct Holder {
  std::string schedule = {};  // Empty means the default, before it has been worked out.
  double gain = 1;            // Over the default.
  double seconds = 0;         // 0 until it has been timed.
};

// Candidates that are out with a worker, and the holder that they challenge.
struct Challenge {
  Holder holder;
  std::vector<std::string> candidates;
  // How many workers have vanished with these same candidates.
  int losses = 0;
};

class TaskState {
 public:
  explicit TaskState(Search search) : search_(std::move(search)) {}

  Search& search() { return search_; }
  const Search& search() const { return search_; }
  const Holder& holder() const { return holder_; }
  void SetHolder(Holder holder) { holder_ = std::move(holder); }
  int in_flight() const { return in_flight_; }
  bool unvisited() const {
    return holder_.seconds == 0 && in_flight_ == 0 && fruitless_ == 0 && !exhausted_;
  }

  // The share of its time that one more batch may save. 0 if it wants none for now.
  double Promise() const;

  // At most `trials`, which count an untried holder. Each challenge ends in one of the next three.
  std::optional<Challenge> Begin(const CostModel& model, int trials, std::mt19937& random);
  // After its trials have been observed. `winner` is who would hold the task if nothing else had
  // happened meanwhile. Candidates that were not tried go out again.
  void Finish(const Challenge& challenge, const Holder& winner);
  void Return(Challenge challenge);
  // Its worker vanished. Returns the candidate, if this leaves one to blame.
  std::optional<std::string> Lose(Challenge challenge);

  // Whether `winner` takes over. Otherwise the holder has changed since the challenge began.
  bool Succeeds(const Challenge& challenge) const {
    return challenge.holder.schedule == holder_.schedule;
  }

  // How slow `worker` is beside the others that have timed this task, given its time for a schedule
  // as fast as the default. Nothing if there are too few to tell.
  std::optional<double> ComparePace(const std::string& worker, double seconds);

 private:
  Search search_;
  Holder holder_;
  std::deque<Challenge> waiting_;
  std::map<std::string, double> paces_;
  int in_flight_ = 0;
  int fruitless_ = 0;
  int repeated_losses_ = 0;
  bool exhausted_ = false;
};

}  // namespace hone
