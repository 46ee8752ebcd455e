// The end of a job, in whole models. First each task's finalists run inside the model, where they
// meet their neighbours' data in the caches. Then the winners duel the defaults.
#pragma once

#include <optional>
#include <vector>

#include "compiler/wire/task.h"
#include "proto/lease.pb.h"

namespace hone {

// A schedule for each task.
using Lineup = std::vector<std::string>;

class Closing {
 public:
  struct Outcome {
    Lineup winner;
    proto::LeaseResult::Model default_times;
    proto::LeaseResult::Model winner_times;
  };

  // `finalists[0]` are the holders. `incumbent` is the model's earlier plan, which stays unless it
  // is beaten. `program` and `tasks` must outlive this.
  Closing(const Program& program, const std::vector<Task>& tasks, Lineup defaults,
          std::vector<Lineup> finalists, std::optional<Lineup> incumbent);

  bool choosing_finalists() const { return lineups_.size() > 1 && !duelling_; }
  proto::Lease::Models NextWork() const;
  // Returns the outcome once there is no more work. An error means that the defaults do not run.
  StatusOr<std::optional<Outcome>> Accept(const proto::LeaseResult& result);

 private:
  Lineup BestOfEach(const proto::LeaseResult& result) const;
  void BeginDuel(const Lineup& challenger);

  const Program& program_;
  const std::vector<Task>& tasks_;
  Lineup defaults_;
  std::optional<Lineup> incumbent_;
  std::vector<Lineup> lineups_;
  bool duelling_ = false;
};

// The time of all of a task's layers.
double TaskSeconds(const Task& task, const proto::LeaseResult::Model& times);

}  // namespace hone
