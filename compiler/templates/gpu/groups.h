// Groups of a GPU's threads: their phases, their cost, and sums across them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/templates/access.h"
#include "compiler/templates/templates.h"

namespace hone {

// Each thread works on vectors of this many elements.
inline constexpr int kGpuLanes = 4;
inline constexpr int64_t kWarp = 32;

struct Groups {
  int64_t count;
  int64_t threads;
  int64_t local_bytes = 0;

  // Null if the GPU can launch them.
  const char* Objection(const Gpu& gpu) const;
  // `body` gets the builder and the group's number.
  Phase MakePhase(std::string name, const Workload& workload,
                  const std::function<void(Builder&, const Expr&)>& body) const;
};

// What one group does.
struct GroupWork {
  Groups groups;
  double registers;     // Of a thread.
  double instructions;  // Of a thread.
  double tensor_cycles = 0;
  double local_bytes = 0;  // Read and written.
  double near_bytes = 0;   // Loaded by all its threads, repeats included.
  double far_bytes = 0;    // Without the repeats.
  double round_trips = 1;  // To memory, one after another.
  double barriers = 0;
  double weight_bytes = 0;  // Of the whole layer.
};

Cost EstimateGroups(const GroupWork& work, const Setting& setting);

// The powers of two from `low` up to `high`, ending with the first that reaches `enough`.
Shape Doublings(int64_t low, int64_t high, int64_t enough = INT64_MAX);

// Threads that share the terms of the same results. They are `stride` apart in their group.
struct Slices {
  int64_t count;  // A power of two.
  int64_t stride;

  Expr Own(Builder& b, int64_t threads) const;
  int64_t LocalBytes(int64_t threads, int64_t vectors, DType dtype = DType::kFloat32) const;
  double Barriers() const;
  // Leaves the results in `variables` of slice 0. All of the group's threads must get here.
  void Fold(Builder& b, int64_t threads, const std::vector<Expr>& variables,
            const std::function<Expr(const Expr&, const Expr&)>& combine) const;
};

// Whether `value`, which is at most `largest`, is below `limit`.
Expr Below(const Expr& value, int64_t limit, int64_t largest);

// A count of lanes: those from `start` up to `extent` if `real`, and otherwise none. Starts are
// multiples of the lanes, up to `largest`.
Expr LanesIf(const Expr& real, const Expr& start, int64_t extent, int64_t largest);

}  // namespace hone
