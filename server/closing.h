// The end of a job, in whole models. First the finalists of each task and each chain run inside the
// model, where they meet their neighbours' data in the caches. Then the winners duel the defaults.
#pragma once

#include <optional>
#include <vector>

#include "compiler/templates/chain_choices.h"
#include "compiler/wire/task.h"
#include "proto/lease.pb.h"

namespace hone {

struct Lineup {
  std::vector<std::string> schedules;  // One for each task.
  std::vector<Chain> chains;

  bool operator==(const Lineup&) const = default;
};

class Closing {
 public:
  struct Outcome {
    Lineup winner;
    proto::LeaseResult::Model default_times;
    proto::LeaseResult::Model winner_times;
  };

  // `finalists[0]` has the holders. `incumbent` is the model's earlier plan, which stays unless it
  // is beaten. `program` and `tasks` must outlive this.
  Closing(const Program& program, const std::vector<Task>& tasks, std::vector<ChainChoice> chains,
          Lineup defaults, std::vector<Lineup> finalists, Lineup incumbent);

  bool choosing_finalists() const { return lineups_.size() > 1 && !duelling_; }
  proto::Lease::Models NextWork() const;
  // Returns the outcome once there is no more work. An error means that the defaults do not run.
  StatusOr<std::optional<Outcome>> Accept(const proto::LeaseResult& result);

  // The mean time of a task's layers that no chain can have, or 0 if there are none.
  double LayerSeconds(size_t task, const proto::LeaseResult::Model& times) const;

 private:
  Lineup BestOfEach(const proto::LeaseResult& result) const;
  void BeginDuel(const Lineup& challenger);

  const Program& program_;
  const std::vector<Task>& tasks_;
  std::vector<ChainChoice> chains_;
  std::vector<std::vector<int>> lone_steps_;  // Of each task.
  Lineup defaults_;
  Lineup incumbent_;
  std::vector<Lineup> lineups_;
  bool duelling_ = false;
};

}  // namespace hone
