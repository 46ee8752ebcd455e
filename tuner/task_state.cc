#include "tuner/task_state.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace hone {
namespace {

// A task is done after this many batches in a row that gained less than kProgress.
constexpr int kPatience = 8;
constexpr double kProgress = 1.01;
// More batches at once would all be proposed blind.
constexpr int kMostInFlight = 16;
// Then the workload itself, or its holder, is what kills workers.
constexpr int kMostRepeatedLosses = 5;

}  // namespace

double TaskState::Promise() const {
  if (repeated_losses_ >= kMostRepeatedLosses || in_flight_ >= kMostInFlight) return 0;
  if (waiting_.empty() && (exhausted_ || fruitless_ >= kPatience)) return 0;
  // Gains shrink as trials add up. A default that was far off suggests that more is to be found.
  const double headroom = std::clamp(holder_.gain - 1, 0.0, 0.3) + 0.1;
  return headroom * std::pow(0.7, std::min(fruitless_, kPatience)) /
         (search_.trials() + 10 + kBatchSize * in_flight_);
}

std::optional<Challenge> TaskState::Begin(const CostModel& model, int trials,
                                          std::mt19937& random) {
  if (holder_.schedule.empty()) holder_.schedule = search_.DefaultSchedule();
  const bool holder_is_new = !search_.Tried(holder_.schedule);
  const int room = trials - (holder_is_new ? 1 : 0);
  Challenge challenge = {holder_, {}};
  if (waiting_.empty()) {
    challenge.candidates = search_.Propose(model, holder_.schedule, room, random);
    exhausted_ = room > 0 && challenge.candidates.empty();
  } else {
    std::vector<std::string>& queue = waiting_.front().candidates;
    const auto end = queue.begin() + std::min<int64_t>(room, std::ssize(queue));
    challenge = {holder_, {queue.begin(), end}, waiting_.front().losses};
    queue.erase(queue.begin(), end);
    if (queue.empty()) waiting_.pop_front();
    std::erase(challenge.candidates, holder_.schedule);
  }
  // A batch without candidates is only worth having to time the holder.
  if (challenge.candidates.empty() && room > 0 && (in_flight_ > 0 || holder_.seconds > 0))
    return std::nullopt;
  ++in_flight_;
  return challenge;
}

void TaskState::Return(Challenge challenge) {
  --in_flight_;
  if (!challenge.candidates.empty()) waiting_.push_back(std::move(challenge));
}

void TaskState::Finish(const Challenge& challenge, const Holder& winner) {
  repeated_losses_ = 0;
  Challenge rest = {{}, challenge.candidates};
  std::erase_if(rest.candidates,
                [&](const std::string& schedule) { return search_.Tried(schedule); });
  const bool improved = winner.gain >= holder_.gain * kProgress;
  fruitless_ = improved ? 0 : fruitless_ + 1;
  if (Succeeds(challenge)) {
    holder_ = winner;
  } else if (winner.gain > holder_.gain) {
    // It beat an earlier holder, so it gets a duel with the present one.
    rest.candidates.push_back(winner.schedule);
  }
  Return(std::move(rest));
  if (fruitless_ >= kPatience) search_.Shelve();
}

// Most losses are the network's or the board's, so a batch first goes out again as it is. After a
// second loss its candidates go out alone, and one that is lost twice more is to blame.
std::optional<std::string> TaskState::Lose(Challenge challenge) {
  --in_flight_;
  if (++challenge.losses < 2) {
    waiting_.push_back(std::move(challenge));
    return std::nullopt;
  }
  ++repeated_losses_;
  if (challenge.candidates.size() == 1) return challenge.candidates[0];
  for (const std::string& schedule : challenge.candidates) waiting_.push_back({{}, {schedule}});
  return std::nullopt;
}

std::optional<double> TaskState::ComparePace(const std::string& worker, double seconds) {
  constexpr size_t kMostWorkers = 32;
  if (paces_.size() >= kMostWorkers) paces_.clear();
  paces_[worker] = seconds;
  if (paces_.size() < 2) return std::nullopt;
  std::vector<double> all;
  all.reserve(paces_.size());
  for (const auto& [name, pace] : paces_) all.push_back(pace);
  // Of two that disagree, the slower is the likelier to be at fault.
  return seconds / (all.size() == 2 ? std::ranges::min(all) : Median(all));
}

}  // namespace hone
