#include "server/closing.h"

#include <algorithm>

#include "compiler/wire/wire.h"
#include "tuner/duel.h"

namespace hone {

double TaskSeconds(const Task& task, const proto::LeaseResult::Model& times) {
  double seconds = 0;
  for (const int step : task.steps) seconds += times.step_seconds(step);
  return seconds;
}

Closing::Closing(const Program& program, const std::vector<Task>& tasks, Lineup defaults,
                 std::vector<Lineup> finalists, std::optional<Lineup> incumbent)
    : program_(program),
      tasks_(tasks),
      defaults_(std::move(defaults)),
      incumbent_(std::move(incumbent)),
      lineups_(std::move(finalists)) {
  if (lineups_.size() == 1) BeginDuel(Lineup(lineups_[0]));
}

void Closing::BeginDuel(const Lineup& challenger) {
  duelling_ = true;
  lineups_ = {defaults_};
  for (const Lineup& lineup : {incumbent_.value_or(defaults_), challenger}) {
    if (std::ranges::count(lineups_, lineup) == 0) lineups_.push_back(lineup);
  }
}

proto::Lease::Models Closing::NextWork() const {
  proto::Lease::Models work;
  *work.mutable_program() = ToProto(program_);
  for (const Lineup& lineup : lineups_) {
    std::vector<std::string> texts(program_.steps.size());
    for (size_t task = 0; task < tasks_.size(); ++task) {
      for (const int step : tasks_[task].steps) texts[step] = lineup[task];
    }
    work.add_variants()->mutable_schedules()->Assign(texts.begin(), texts.end());
  }
  return work;
}

Lineup Closing::BestOfEach(const proto::LeaseResult& result) const {
  constexpr double kMargin = 0.995;
  Lineup best = lineups_[0];
  for (size_t task = 0; task < tasks_.size(); ++task) {
    std::optional<double> to_beat;
    for (int variant = 0; variant < result.models_size(); ++variant) {
      const proto::LeaseResult::Model& model = result.models(variant);
      if (model.total().outcome() != proto::OK) continue;
      const double seconds = TaskSeconds(tasks_[task], model);
      if (to_beat && seconds >= *to_beat) continue;
      to_beat = variant == 0 ? seconds * kMargin : seconds;
      best[task] = lineups_[variant][task];
    }
  }
  return best;
}

StatusOr<std::optional<Closing::Outcome>> Closing::Accept(const proto::LeaseResult& result) {
  if (!duelling_) {
    BeginDuel(BestOfEach(result));
    return std::nullopt;
  }
  const auto times = [&](int variant) -> const proto::Measurement& {
    return result.models(variant).total();
  };
  if (times(0).outcome() != proto::OK) {
    return Failure("the whole model failed with its default schedules: {}", times(0).reason());
  }
  int winner = 0;
  for (int variant = 1; variant < result.models_size(); ++variant) {
    // Each has already won layer by layer, so here it only must not be slower.
    if (times(variant).outcome() == proto::OK &&
        JudgeDuel(times(winner).seconds(), times(variant).seconds()).speedup > 1) {
      winner = variant;
    }
  }
  return Outcome{lineups_[winner], result.models(0), result.models(winner)};
}

}  // namespace hone
