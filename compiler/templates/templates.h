// The rest of hone's view of the templates.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/kernel/kernel.h"
#include "compiler/program/program.h"
#include "compiler/target/target.h"
#include "compiler/templates/schedule.h"

namespace hone {

// Raise it when the same schedule gives different code, or a program can say more than before. Logs
// record it, and a worker must have its server's.
inline constexpr int kGeneratorVersion = 5;

// Where a workload will run.
struct Setting {
  Target target;
  int threads = 1;
  // Whether the model's weights are too many to stay in cache from one run to the next.
  bool cold_weights = false;
  // A layer's weights are read again only after this many bytes of other weights. For timing.
  int64_t weight_cycle_bytes = 0;
};

inline constexpr int kMaxThreads = 1024;
// The most elements that an operand may span on a GPU, whose indices have 32 bits.
inline constexpr int64_t kMostGpuElements = int64_t{1} << 30;

// Refuses work that no template does on the target. The functions below need it to have passed.
Status CheckSupport(const Workload& workload, const Target& target);
Status CheckSupport(const Program& program, const Target& target);

// A longer cycle leaves no more out of the cache.
int64_t LongestWeightCycle(const Target& target);

// For a model with `weight_bytes` of weights. `cold` overrides what follows from them.
Setting MakeSetting(const Target& target, int threads, int64_t weight_bytes,
                    std::optional<bool> cold = std::nullopt);

// An analytic estimate of one thread's cycles. Its parts are also features for the learned model.
struct Cost {
  double arithmetic = 0;     // In the inner loops.
  double overhead = 0;       // Staging, transforms, epilogues and barriers.
  double cache_stalls = 0;   // Waiting for the shared cache.
  double weight_stalls = 0;  // Waiting for weights on their first use.
  double imbalance = 1;      // The busiest thread's work over the mean. Already in the above.
  double block_bytes = 0;    // What a part keeps rereading.
  double slab_bytes = 0;     // The weights that consecutive register tiles share.

  double total() const { return arithmetic + overhead + cache_stalls + weight_stalls; }
};

struct Candidate {
  Schedule schedule;
  Cost cost;
};

struct Implementation {
  Kernel kernel;
  // For a conv: turns the weights, its one input, into the `packed_bytes` that `kernel` reads in
  // their place.
  Kernel packer = {};
  int64_t packed_bytes = 0;
};

// The schedules worth trying. All are legal, and there is at least one.
std::vector<Candidate> Space(const Workload& workload, const Setting& setting);

// The first of the space's lowest cost.
Schedule DefaultSchedule(const Workload& workload, const Setting& setting);

// Both refuse an illegal schedule, with the reason. Legality does not depend on threads or caches.
StatusOr<Cost> Estimate(const Workload& workload, const Setting& setting, const Schedule& schedule);
StatusOr<Implementation> Generate(const Workload& workload, const Setting& setting,
                                  const Schedule& schedule);

}  // namespace hone
