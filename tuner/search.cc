#include "tuner/search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace hone {
namespace {

// The analytic cost is rough, but not so rough that the best lies beyond these.
constexpr size_t kMostCandidates = 3000;
constexpr double kWorstCostRatio = 2.5;

// In how many knobs two schedules differ.
int Distance(const Schedule& a, const Schedule& b) {
  constexpr int kUnrelated = 8;
  if (a.algorithm != b.algorithm) return kUnrelated;
  int distance = 0;
  for (const auto& [name, value] : a.knobs) {
    const auto other = b.knobs.find(name);
    distance += other == b.knobs.end() || other->second != value ? 1 : 0;
  }
  for (const auto& [name, value] : b.knobs) distance += a.knobs.contains(name) ? 0 : 1;
  return distance;
}

// Picks by score, lowering that of each schedule that is like one already picked.
class Picker {
 public:
  Picker(std::vector<const Schedule*> schedules, std::vector<double> scores, double penalty)
      : schedules_(std::move(schedules)),
        scores_(std::move(scores)),
        penalty_(penalty),
        taken_(scores_.size()) {}

  void Avoid(const Schedule& schedule) {
    for (size_t index = 0; index < scores_.size(); ++index) {
      const int distance = Distance(*schedules_[index], schedule);
      scores_[index] -= std::ldexp(penalty_, 1 - distance);
      if (distance == 0) taken_[index] = true;
    }
  }

  // Appends the best that passes `wanted`, if there is one.
  void Pick(std::vector<Schedule>& picked,
            const std::function<bool(const Schedule&)>& wanted = nullptr) {
    std::optional<size_t> best;
    for (size_t index = 0; index < scores_.size(); ++index) {
      if (taken_[index] || (best && scores_[index] <= scores_[*best])) continue;
      if (!wanted || wanted(*schedules_[index])) best = index;
    }
    if (best) Avoid(picked.emplace_back(*schedules_[*best]));
  }

 private:
  std::vector<const Schedule*> schedules_;
  std::vector<double> scores_;
  double penalty_;
  std::vector<bool> taken_;
};

}  // namespace

Search::Search(Workload workload, Setting setting, FeatureExtractor& extractor)
    : workload_(std::move(workload)), setting_(std::move(setting)), extractor_(&extractor) {
  default_.schedule = DefaultSchedule(workload_, setting_);
  default_.cost = Estimate(workload_, setting_, default_.schedule).value();
}

double Search::Prior(const Candidate& candidate) const {
  return std::log(default_cycles() / candidate.cost.total());
}

void Search::LoadSpace() {
  loaded_ = true;
  std::vector<Candidate> space = Space(workload_, setting_);
  std::ranges::stable_sort(space, std::less(),
                           [](const Candidate& each) { return each.cost.total(); });
  // Each algorithm gets its own quota, so that a large space does not crowd out a small one.
  std::map<std::string, size_t> kept;
  for (Candidate& candidate : space) {
    if (candidate.cost.total() > kWorstCostRatio * default_cycles()) break;
    if (++kept[candidate.schedule.algorithm] > kMostCandidates / kept.size()) continue;
    if (candidate.schedule == default_.schedule || Tried(candidate.schedule)) continue;
    untried_features_.push_back(
        extractor_->Extract(workload_, setting_, candidate, default_cycles()));
    untried_.push_back(std::move(candidate));
  }
}

void Search::Suggest(const Schedule& schedule) {
  if (schedule != default_.schedule && std::ranges::count(suggestions_, schedule) == 0 &&
      Estimate(workload_, setting_, schedule).ok()) {
    suggestions_.push_back(schedule);
  }
}

void Search::Observe(const Schedule& schedule, std::optional<double> speed) {
  const StatusOr<Cost> cost = Estimate(workload_, setting_, schedule);
  if (!cost.ok()) return;
  const Candidate candidate = {schedule, *cost};
  observed_[ToString(schedule)] = {
      candidate, extractor_->Extract(workload_, setting_, candidate, default_cycles()), speed};
  const auto found = std::ranges::find(untried_, schedule, &Candidate::schedule);
  if (found == untried_.end()) return;
  untried_features_.erase(untried_features_.begin() + (found - untried_.begin()));
  untried_.erase(found);
}

std::vector<Schedule> Search::Propose(const CostModel& model, const Schedule& holder, int count,
                                      std::mt19937& random) {
  constexpr size_t kShortlist = 400;
  constexpr double kFirstBatchPenalty = 0.05;
  constexpr double kLaterPenalty = 0.015;
  if (!loaded_) LoadSpace();
  const std::vector<float> residuals = model.Predict(untried_features_);
  const auto score = [&](size_t index) { return Prior(untried_[index]) + residuals[index]; };
  std::vector<size_t> order(untried_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), score);

  const auto is_neighbour = [&](const Schedule& schedule) {
    return Distance(schedule, holder) == 1;
  };
  std::vector<const Schedule*> schedules;
  std::vector<double> scores;
  for (const size_t index : order) {
    if (schedules.size() >= kShortlist && !is_neighbour(untried_[index].schedule)) continue;
    schedules.push_back(&untried_[index].schedule);
    scores.push_back(score(index));
  }
  const bool first = trials() <= 1;
  Picker picker(schedules, scores, first ? kFirstBatchPenalty : kLaterPenalty);
  picker.Avoid(holder);

  std::vector<Schedule> picked;
  std::erase_if(suggestions_, [&](const Schedule& each) { return each == holder || Tried(each); });
  for (const Schedule& suggestion : suggestions_) {
    if (std::ssize(picked) < count) picker.Avoid(picked.emplace_back(suggestion));
  }
  std::bernoulli_distribution lucky(0.01);
  while (std::ssize(picked) < count) {
    const size_t before = picked.size();
    if (before % 6 == 5) picker.Pick(picked, [&](const Schedule&) { return lucky(random); });
    if (before % 3 == 1 && !first) picker.Pick(picked, is_neighbour);
    if (picked.size() == before) picker.Pick(picked);
    if (picked.size() == before) break;
  }
  return picked;
}

void Search::AppendSamples(std::vector<Sample>& samples) const {
  double best = 0;
  double offset = 0;
  double total_weight = 0;
  for (const auto& [text, each] : observed_) best = std::max(best, each.speed.value_or(0));
  const size_t first = samples.size();
  for (const auto& [text, each] : observed_) {
    if (!each.speed) continue;
    const double residual = std::log(*each.speed) - Prior(each.candidate);
    const double weight = std::max(0.05, std::pow(*each.speed / best, 3));
    samples.push_back({each.features, static_cast<float>(residual), static_cast<float>(weight)});
    offset += residual * weight;
    total_weight += weight;
  }
  // Only differences within a task mean anything.
  for (size_t index = first; index < samples.size(); ++index) {
    samples[index].label -= static_cast<float>(offset / total_weight);
  }
}

std::vector<Schedule> Search::RunnersUp(const Schedule& holder, int count) const {
  constexpr double kPenalty = 0.06;
  std::vector<const Schedule*> schedules;
  std::vector<double> scores;
  for (const auto& [text, each] : observed_) {
    if (!each.speed) continue;
    schedules.push_back(&each.candidate.schedule);
    scores.push_back(std::log(*each.speed));
  }
  Picker picker(schedules, scores, kPenalty);
  picker.Avoid(holder);
  std::vector<Schedule> picked;
  for (int round = 0; round < count; ++round) picker.Pick(picked);
  return picked;
}

}  // namespace hone
