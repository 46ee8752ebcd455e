#include "compiler/templates/chain_choices.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"

namespace hone {
namespace {

double Real(int64_t value) { return static_cast<double>(value); }

// The cycles that one thread saves, roughly. Closing duels correct it.
class Benefit {
 public:
  Benefit(const Program& program, const ChainLayout& layout, const Setting& setting)
      : layout_(layout),
        lanes_(setting.target.lanes()),
        own_cache_{Real(setting.target.caches.level2)},
        shared_cache_{Real(setting.target.caches.last_level) / setting.threads},
        segments_(layout.Segments(setting.threads)),
        rounds_(Real(CeilDiv(layout.batch() * std::ssize(segments_), setting.threads))) {
    for (const auto& [buffer, pitch] : layout.inner()) {
      const double bytes = Real(program.buffers[buffer].bytes) / setting.threads;
      own_cache_.Spare(bytes, kCyclesPerByteShared);
      shared_cache_.Spare(bytes, kCyclesPerByteInMemory);
    }
    double busiest = 0;
    for (const Rows& segment : {segments_[segments_.size() / 2], segments_.back()})
      busiest = std::max(busiest, rounds_ * Cycles(layout.Needs(segment)));
    // With one large part each, a quicker thread cannot help a slower one.
    if (setting.threads > 1) busiest *= 1 + 0.025 / rounds_;
    repeated_ = busiest -
                Cycles(layout.Needs({0, layout.height()})) * Real(layout.batch()) / setting.threads;
  }

  int64_t most_rows() const { return segments_.back().count(); }

  double With(int64_t rows) const {
    constexpr double kCallCycles = 150;
    constexpr double kBytesPerCycle = 32;
    constexpr double kPatchRows = 6;
    const int64_t first = (layout_.height() - rows) / 2;
    const std::vector<Rows> needs = layout_.Needs({first, first + rows});
    double footprint = 0;
    double per_band = 0;
    std::map<int, double> windows;
    for (size_t index = 0; index < needs.size(); ++index) {
      const Step& step = layout_.steps()[index];
      const Operand& output = step.workload.output;
      const double weights = PackedBytes(step.workload);
      const double row_bytes = Real(output.strides[kHeightAxis] * SizeOf(output.dtype));
      const double fresh = Real(rows * output.shape[kHeightAxis]) / Real(layout_.height());
      const double again = std::max(0.0, Real(needs[index].count()) - fresh);
      windows[step.output.buffer] = row_bytes * Real(needs[index].count());
      footprint += weights;
      if (Transform(step.workload) > 1) {
        // A band is whole patches of Winograd's, and short ones save less.
        const double patches = std::ceil(fresh / kPatchRows);
        const double work = (fresh + 2 * patches) / (fresh * (1 + 2 / kPatchRows));
        per_band += (work - 1) * fresh * RowCycles(step.workload);
      }
      per_band += kCallCycles + (weights / 2 + again * row_bytes) / kBytesPerCycle;
    }
    for (const auto& [buffer, bytes] : windows) footprint += bytes;
    return own_cache_.Saving(footprint) + shared_cache_.Saving(footprint) - repeated_ -
           per_band * rounds_ * Real(CeilDiv(most_rows(), rows));
  }

 private:
  static constexpr double kCyclesPerByteShared = 0.09;
  static constexpr double kCyclesPerByteInMemory = 0.12;

  // One thread's share of a cache.
  struct Level {
    double capacity;
    double spared_cycles = 0;

    // For a tensor that no longer passes through the next level.
    void Spare(double bytes, double cycles_per_byte) {
      spared_cycles += bytes * cycles_per_byte * std::clamp(2 * bytes / capacity - 0.6, 0.0, 1.0);
    }
    // What is left of that, if a band does not fit either.
    double Saving(double footprint) const {
      return spared_cycles * (1 - std::clamp(2 * footprint / capacity - 1, 0.0, 1.2));
    }
  };

  // Winograd's filters are this many times larger, and its arithmetic is less.
  static double Transform(const Workload& workload) {
    const Conv* conv = workload.conv();
    const bool likely = conv != nullptr && conv->groups == 1 && conv->channels >= 8 &&
                        conv->height.kernel > conv->height.stride + 1;
    return likely ? 3 : 1;
  }

  static double PackedBytes(const Workload& workload) {
    const int weights = workload.stage().weights;
    return weights < 0 ? 0 : Transform(workload) * Real(workload.inputs[weights].extent_bytes());
  }

  double RowCycles(const Workload& workload) const {
    const Shape& shape = workload.output.shape;
    return (workload.flops() / 4 / Transform(workload) + 3 * Real(ElementCount(shape))) /
           Real(lanes_ * shape[kBatchAxis] * shape[kHeightAxis]);
  }

  double Cycles(const std::vector<Rows>& needs) const {
    double cycles = 0;
    for (size_t index = 0; index < needs.size(); ++index)
      cycles += RowCycles(layout_.steps()[index].workload) * Real(needs[index].count());
    return cycles;
  }

  const ChainLayout& layout_;
  const int lanes_;
  Level own_cache_;
  Level shared_cache_;
  const std::vector<Rows> segments_;
  const double rounds_;
  double repeated_ = 0;  // The cycles lost at the borders between threads.
};

struct Rated {
  double saving = 0;
  ChainChoice choice = {};
};

Rated Rate(const Program& program, const std::vector<Lifetime>& lives, StepRange range,
           const Setting& setting) {
  const std::optional<ChainLayout> layout = ChainLayout::Of(program, lives, range);
  if (!layout || layout->inner().empty()) return {};
  const Benefit benefit(program, *layout, setting);
  std::map<double, int64_t, std::greater<>> by_saving;
  for (const int64_t most : {1, 2, 3, 4, 6, 8, 12, 16, 24}) {
    const int64_t rows = std::min(most, benefit.most_rows());
    by_saving.emplace(benefit.With(rows), rows);
  }
  // Each step must pay for its part, or the chain ends before it.
  constexpr double kLeastPerStep = 2000;
  Rated rated = {by_saving.begin()->first - kLeastPerStep * (range.end - range.begin), {range, {}}};
  for (const auto& [saving, rows] : by_saving) rated.choice.rows.push_back(rows);
  rated.choice.rows.insert(rated.choice.rows.begin() + 1, 0);
  return rated;
}

}  // namespace

std::vector<ChainChoice> ChainChoices(const Program& program, const Setting& setting) {
  if (setting.target.isa->gpu() || !MayHaveChains(program)) return {};
  const Program apart = PrepareForAnyChain(program);
  const std::vector<Lifetime> lives = Lifetimes(apart);
  const auto count = static_cast<int>(apart.steps.size());
  // For the steps from each one on: the most that can be saved, and the chain that starts there.
  std::vector<Rated> best(count + 1);
  for (int begin = count - 1; begin >= 0; --begin) {
    best[begin].saving = best[begin + 1].saving;
    const int last = std::min(count, begin + kMostChainSteps);
    const bool large = std::ranges::any_of(
        apart.steps.begin() + begin, apart.steps.begin() + last, [&](const Step& step) {
          return 4 * apart.buffers[step.output.buffer].bytes > setting.target.caches.level2;
        });
    for (int end = begin + 2; large && end <= last; ++end) {
      Rated rated = Rate(apart, lives, {begin, end}, setting);
      if (rated.saving <= 0) continue;
      rated.saving += best[end].saving;
      if (rated.saving > best[begin].saving) best[begin] = std::move(rated);
    }
  }
  std::vector<ChainChoice> choices;
  for (int begin = 0; begin < count; begin = std::max(begin + 1, best[begin].choice.steps.end)) {
    if (!best[begin].choice.rows.empty()) choices.push_back(best[begin].choice);
  }
  return choices;
}

std::vector<Chain> ChainsAt(std::span<const ChainChoice> choices, size_t place) {
  std::vector<Chain> chains;
  for (const auto& [steps, rows] : choices) {
    const int64_t chosen = rows[std::min(place, rows.size() - 1)];
    if (chosen > 0) chains.push_back({steps.begin, steps.end, chosen});
  }
  return chains;
}

}  // namespace hone
