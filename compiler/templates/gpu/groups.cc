#include "compiler/templates/gpu/groups.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

// How many slices one round of a fold joins.
constexpr int64_t kRadix = 8;

}  // namespace

const char* Groups::Objection(const Gpu& gpu) const {
  if (threads > gpu.group_threads) return "the group has more threads than the GPU allows";
  if (local_bytes > gpu.local_bytes) return "the group needs more local memory than the GPU has";
  return count > INT32_MAX / 2 ? "there are too many groups" : nullptr;
}

Phase Groups::MakePhase(std::string name, const Workload& workload,
                        const std::function<void(Builder&, const Expr&)>& body) const {
  Phase phase = hone::MakePhase(std::move(name), workload.inputs.size(), count, body);
  phase.function.threads = threads;
  phase.function.local_bytes = RoundUp(local_bytes, 16);
  return phase;
}

// The figures are round ones from the vendors' guides. No GPU has been measured to fit them.
Cost EstimateGroups(const GroupWork& work, const Setting& setting) {
  constexpr double kLaunchCycles = 1500;
  constexpr double kUnitThreads = 1536;
  constexpr double kUnitRegisters = 65536;
  constexpr double kLocalBytesPerCycle = 128;
  constexpr double kNearBytesPerCycle = 64;
  constexpr double kFarBytesPerCycle = 28;
  constexpr double kMemoryBytesPerCycle = 12;
  // The part of the lesser costs that the greatest does not hide.
  constexpr double kExposed = 0.25;
  const Gpu& gpu = setting.target.gpu;
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const double threads = real(RoundUp(work.groups.threads, gpu.software ? 1 : kWarp));
  const double turns = real(CeilDiv(work.groups.count, gpu.units));
  const double resident = std::max(
      1.0, std::floor(std::min({kUnitThreads / threads, kUnitRegisters / (work.registers * threads),
                                real(gpu.local_bytes) / real(work.groups.local_bytes + 1), 16.0})));
  const double waves = std::ceil(turns / resident);
  const double spills = std::max(1.0, work.registers / (gpu.fast_local_memory ? 255 : 96));

  const double issue = threads * work.instructions * spills / setting.target.isa->rates.plain;
  const double near = work.near_bytes / kNearBytesPerCycle +
                      work.local_bytes / (gpu.fast_local_memory ? kLocalBytesPerCycle : 32);
  Cost cost;
  // A warp that is alone on its scheduler issues about every other cycle.
  cost.arithmetic =
      std::max(turns * (std::max({issue, work.tensor_cycles, near}) +
                        kExposed * std::min(std::max(issue, work.tensor_cycles), near)),
               waves * 2 * work.instructions);
  cost.cache_stalls = turns * work.far_bytes / kFarBytesPerCycle;
  if (setting.cold_weights)
    cost.weight_stalls = work.weight_bytes / (kMemoryBytesPerCycle * real(gpu.units));
  // A CPU waits little for memory, and saves every thread's registers at a barrier.
  cost.overhead =
      gpu.software
          ? turns * threads * work.barriers * work.registers / 4
          : waves * (work.round_trips * (setting.cold_weights ? 700 : 450) + work.barriers * 40);
  std::array parts = {&cost.arithmetic, &cost.cache_stalls, &cost.weight_stalls, &cost.overhead};
  const double* greatest = std::ranges::max(parts, std::less(), [](const double* x) { return *x; });
  // One group has nothing to do while it waits.
  const bool alone = std::min(turns, resident) <= 1;
  for (double* part : parts) {
    if (part != greatest) *part *= alone ? 3 * kExposed : kExposed;
  }
  cost.overhead += kLaunchCycles + 10 * turns;
  cost.imbalance = turns * real(gpu.units) / real(work.groups.count);
  cost.block_bytes = work.far_bytes;
  cost.slab_bytes = real(work.groups.local_bytes);
  return cost;
}

Shape Doublings(int64_t low, int64_t high, int64_t enough) {
  Shape values = {low};
  while (2 * values.back() <= high && values.back() < enough) values.push_back(2 * values.back());
  return values;
}

Expr Slices::Own(Builder& b, int64_t threads) const {
  if (count == 1) return 0;
  return b.Let(count * stride == threads ? b.thread() / stride : b.thread() / stride % count);
}

int64_t Slices::LocalBytes(int64_t threads, int64_t vectors, DType dtype) const {
  return count == 1 ? 0 : threads * vectors * kGpuLanes * SizeOf(dtype);
}

double Slices::Barriers() const { return std::ceil(std::log2(count) / std::log2(kRadix)); }

void Slices::Fold(Builder& b, int64_t threads, const std::vector<Expr>& variables,
                  const std::function<Expr(const Expr&, const Expr&)>& combine) const {
  if (count == 1) return;
  const Expr slice = Own(b, threads);
  const Expr own =
      b.Let(Reinterpret(b.local_memory(), variables[0].type().dtype) + b.thread() * kGpuLanes);
  const auto place = [&](size_t vector, int64_t distance) {
    return own + (static_cast<int64_t>(vector) * threads + distance * stride) * kGpuLanes;
  };
  for (int64_t left = count; left > 1;) {
    const int64_t next = std::max<int64_t>(1, left / kRadix);
    b.If(And(next - 1 < slice, Below(slice, left, count - 1)), [&] {
      for (size_t vector = 0; vector < variables.size(); ++vector)
        b.Store(place(vector, 0), variables[vector]);
    });
    b.Perform(Instruction::kBarrier);
    b.If(slice < next, [&] {
      for (int64_t distance = next; distance < left; distance += next) {
        for (size_t vector = 0; vector < variables.size(); ++vector) {
          b.Set(variables[vector],
                combine(variables[vector], ir::Load(place(vector, distance), {kGpuLanes})));
        }
      }
    });
    left = next;
  }
}

Expr Below(const Expr& value, int64_t limit, int64_t largest) {
  return largest < limit ? Expr(0) < 1 : value < limit;
}

Expr LanesIf(const Expr& real, const Expr& start, int64_t extent, int64_t largest) {
  if (extent % kGpuLanes == 0)
    return Select(And(real, Below(start, extent, largest)), kGpuLanes, 0);
  return Select(real, extent - start, 0);
}

}  // namespace hone
