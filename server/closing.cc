#include "server/closing.h"

#include <algorithm>
#include <numeric>

#include "compiler/wire/wire.h"
#include "tuner/duel.h"

namespace hone {

namespace {

// Among those that ran, by `seconds` of their times. The first has the benefit of the doubt.
template <typename Seconds>
int Fastest(const proto::LeaseResult& result, Seconds seconds) {
  constexpr double kMargin = 0.995;
  int best = 0;
  std::optional<double> to_beat;
  for (int variant = 0; variant < result.models_size(); ++variant) {
    if (result.models(variant).total().outcome() != proto::OK) continue;
    const double own = seconds(result.models(variant));
    if (to_beat && own >= *to_beat) continue;
    to_beat = variant == 0 ? own * kMargin : own;
    best = variant;
  }
  return best;
}

}  // namespace

Closing::Closing(const Program& program, const std::vector<Task>& tasks,
                 std::vector<ChainChoice> chains, Lineup defaults, std::vector<Lineup> finalists,
                 Lineup incumbent)
    : program_(program),
      tasks_(tasks),
      chains_(std::move(chains)),
      defaults_(std::move(defaults)),
      incumbent_(std::move(incumbent)),
      lineups_(std::move(finalists)) {
  std::vector<bool> chained(program.steps.size());
  for (const auto& [steps, rows] : chains_)
    std::fill(chained.begin() + steps.begin, chained.begin() + steps.end, true);
  for (size_t task = 0; task < tasks.size(); ++task) {
    std::vector<int>& lone = lone_steps_.emplace_back(tasks[task].steps);
    std::erase_if(lone, [&](int step) { return chained[step]; });
    if (!lone.empty()) continue;
    // Here it is the chains that compete.
    for (Lineup& lineup : lineups_) lineup.schedules[task] = lineups_[0].schedules[task];
  }
  if (lineups_.size() == 1) BeginDuel(Lineup(lineups_[0]));
}

double Closing::LayerSeconds(size_t task, const proto::LeaseResult::Model& times) const {
  double seconds = 0;
  for (const int step : lone_steps_[task])
    seconds += times.step_seconds(step) / static_cast<double>(lone_steps_[task].size());
  return seconds;
}

void Closing::BeginDuel(const Lineup& challenger) {
  duelling_ = true;
  lineups_ = {defaults_};
  for (const Lineup& lineup : {incumbent_, challenger}) {
    if (std::ranges::count(lineups_, lineup) == 0) lineups_.push_back(lineup);
  }
}

proto::Lease::Models Closing::NextWork() const {
  proto::Lease::Models work;
  *work.mutable_program() = ToProto(program_);
  for (const Lineup& lineup : lineups_) {
    std::vector<std::string> texts(program_.steps.size());
    for (size_t task = 0; task < tasks_.size(); ++task) {
      for (const int step : tasks_[task].steps) texts[step] = lineup.schedules[task];
    }
    proto::Lease::Models::Variant* variant = work.add_variants();
    variant->mutable_schedules()->Assign(texts.begin(), texts.end());
    *variant->mutable_chains() = ToProto(lineup.chains);
  }
  return work;
}

Lineup Closing::BestOfEach(const proto::LeaseResult& result) const {
  Lineup best;
  for (size_t task = 0; task < tasks_.size(); ++task) {
    const int variant =
        Fastest(result, [&](const auto& times) { return LayerSeconds(task, times); });
    best.schedules.push_back(lineups_[variant].schedules[task]);
  }
  for (const ChainChoice& choice : chains_) {
    const int variant = Fastest(result, [&](const auto& times) {
      const auto first = times.step_seconds().begin();
      return std::accumulate(first + choice.steps.begin, first + choice.steps.end, 0.0);
    });
    std::ranges::copy_if(lineups_[variant].chains, std::back_inserter(best.chains),
                         [&](const Chain& chain) { return chain.begin == choice.steps.begin; });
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
