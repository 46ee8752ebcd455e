#include "tuner/search.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace hone {
namespace {

// The analytic cost is rough, but not so rough that the best lies beyond these.
constexpr size_t kMostCandidates = 1500;
constexpr double kWorstCostRatio = 2.5;

// The log of the speed that the analytic cost expects.
double Prior(const Features& features) { return -std::log(features[kCostRatioColumn]); }

// Picks by score, lowering that of each schedule that is like one already picked.
class Picker {
 public:
  explicit Picker(double penalty) : penalty_(penalty) {}

  void Offer(const std::string& schedule, const Features& features, double score) {
    offers_.push_back({&schedule, &features, score});
  }

  void Avoid(const Features& features) {
    for (Offered& offer : offers_) {
      const int distance = Distance(*offer.features, features);
      offer.score -= penalty_ * 2 / (1 << std::min(distance, 16));
      if (distance == 0) offer.schedule = nullptr;
    }
  }

  // Appends the best that passes `wanted`, if there is one.
  void Pick(std::vector<std::string>& picked,
            const std::function<bool(const Features&)>& wanted = nullptr) {
    const Offered* best = nullptr;
    for (const Offered& offer : offers_) {
      if (offer.schedule == nullptr || (best != nullptr && offer.score <= best->score)) continue;
      if (!wanted || wanted(*offer.features)) best = &offer;
    }
    if (best == nullptr) return;
    picked.push_back(*best->schedule);
    Avoid(*best->features);
  }

 private:
  struct Offered {
    const std::string* schedule;  // Null once it is taken.
    const Features* features;
    double score;
  };

  double penalty_;
  std::vector<Offered> offers_;
};

}  // namespace

const std::string& Search::DefaultSchedule() {
  if (default_.empty()) {
    const Schedule schedule = hone::DefaultSchedule(workload_, setting_);
    default_ = ToString(schedule);
    default_cycles_ = Estimate(workload_, setting_, schedule).value().total();
  }
  return default_;
}

std::optional<Features> Search::FeaturesOf(const std::string& schedule) {
  const StatusOr<Schedule> parsed = ParseSchedule(schedule);
  const StatusOr<Cost> cost =
      parsed.ok() ? Estimate(workload_, setting_, *parsed) : parsed.status();
  if (!cost.ok()) return std::nullopt;
  DefaultSchedule();
  return extractor_->Extract(workload_, setting_, {*parsed, *cost}, default_cycles_);
}

void Search::LoadSpace() {
  loaded_ = true;
  proposed_.insert(DefaultSchedule());
  std::vector<Candidate> space = Space(workload_, setting_);
  std::ranges::stable_sort(space, std::less(),
                           [](const Candidate& each) { return each.cost.total(); });
  // Each algorithm gets its own quota, so that a large space does not crowd out a small one.
  std::map<std::string, size_t> kept;
  for (const Candidate& candidate : space) {
    if (candidate.cost.total() > kWorstCostRatio * default_cycles_) break;
    const size_t place = ++kept[candidate.schedule.algorithm];
    if (place > kMostCandidates / kept.size()) continue;
    candidates_.push_back({ToString(candidate.schedule),
                           extractor_->Extract(workload_, setting_, candidate, default_cycles_)});
  }
  candidates_.shrink_to_fit();
}

void Search::Rank(const CostModel& model) {
  if (!loaded_) LoadSpace();
  if (std::exchange(ranked_by_, model.version()) == model.version()) return;
  std::erase_if(candidates_, [&](const Entry& entry) { return Taken(entry.schedule); });
  std::vector<Features> rows(candidates_.size());
  std::ranges::transform(candidates_, rows.begin(), &Entry::features);
  const std::vector<float> residuals = model.Predict(rows);
  for (size_t index = 0; index < rows.size(); ++index)
    candidates_[index].score = Prior(rows[index]) + residuals[index];
  std::ranges::stable_sort(candidates_, std::greater(), &Entry::score);
}

void Search::Shelve() {
  candidates_ = std::vector<Entry>();
  loaded_ = false;
  ranked_by_ = -1;
}

void Search::Observe(const std::string& schedule, std::optional<double> speed) {
  if (const std::optional<Features> features = FeaturesOf(schedule))
    observed_[schedule] = {*features, speed};
}

std::vector<std::string> Search::Propose(const CostModel& model, const std::string& holder,
                                         int count, std::mt19937& random) {
  constexpr int kShortlist = 300;
  constexpr double kFirstBatchPenalty = 0.05;
  constexpr double kLaterPenalty = 0.015;
  Rank(model);
  proposed_.insert(holder);
  const Features centre = FeaturesOf(holder).value_or(Features());
  const auto is_neighbour = [&](const Features& features) {
    return Distance(features, centre) == 1;
  };
  const bool first = trials() <= 1;

  std::vector<std::string> picked;
  for (const std::string& suggestion : suggestions_) {
    if (std::ssize(picked) < count && !Tried(suggestion) && FeaturesOf(suggestion) &&
        proposed_.insert(suggestion).second) {
      picked.push_back(suggestion);
    }
  }
  Picker picker(first ? kFirstBatchPenalty : kLaterPenalty);
  int offered = 0;
  for (const Entry& entry : candidates_) {
    if ((offered >= kShortlist && !is_neighbour(entry.features)) || Taken(entry.schedule)) continue;
    picker.Offer(entry.schedule, entry.features, entry.score);
    ++offered;
  }
  picker.Avoid(centre);
  std::bernoulli_distribution lucky(0.01);
  while (std::ssize(picked) < count) {
    const size_t before = picked.size();
    if (before % 6 == 5) picker.Pick(picked, [&](const Features&) { return lucky(random); });
    if (before % 3 == 1 && !first) picker.Pick(picked, is_neighbour);
    if (picked.size() == before) picker.Pick(picked);
    if (picked.size() == before) break;
  }
  proposed_.insert(picked.begin(), picked.end());
  return picked;
}

std::vector<Sample> Search::Samples() const {
  double best = 0;
  for (const auto& [text, each] : observed_) best = std::max(best, each.speed.value_or(0));
  std::vector<Sample> samples;
  double offset = 0;
  double total_weight = 0;
  for (const auto& [text, each] : observed_) {
    if (!each.speed) continue;
    const double residual = std::log(*each.speed) - Prior(each.features);
    const double weight = std::max(0.05, std::pow(*each.speed / best, 3));
    if (!std::isfinite(residual)) continue;
    samples.push_back({each.features, static_cast<float>(residual), static_cast<float>(weight)});
    offset += residual * weight;
    total_weight += weight;
  }
  // Only differences within a task mean anything.
  for (Sample& sample : samples) sample.label -= static_cast<float>(offset / total_weight);
  return samples;
}

std::vector<std::string> Search::RunnersUp(const std::string& holder, int count) {
  constexpr double kPenalty = 0.06;
  Picker picker(kPenalty);
  for (const auto& [text, each] : observed_) {
    if (each.speed) picker.Offer(text, each.features, std::log(*each.speed));
  }
  picker.Avoid(FeaturesOf(holder).value_or(Features()));
  std::vector<std::string> picked;
  for (int round = 0; round < count; ++round) picker.Pick(picked);
  return picked;
}

}  // namespace hone
