// Random workloads and schedules, and their check against the reference.
#pragma once

#include <string>
#include <vector>

#include "tests/support/dice.h"
#include "tests/support/support.h"
#include "worker/equipment.h"

namespace hone {

class WorkloadMaker {
 public:
  // By default, small enough that the checker compares every element.
  WorkloadMaker(uint64_t seed, int lanes, int64_t most_outputs = 20000)
      : dice_(seed), lanes_(lanes), most_outputs_(most_outputs) {}

  Dice& dice() { return dice_; }

  // The families are direct, pointwise, winograd, paired, grouped, depthwise, pool and elementwise.
  // A `tidy` one has channels last, in whole and aligned vectors.
  Workload Make(const std::string& family, bool tidy = false);
  // The same conv or pool on codes, with any of the epilogues that passes give one.
  Workload Quantized(const Workload& original);
  // Stores most of a float conv's or pool's operands in float16.
  void Narrow(Workload& workload);

 private:
  int64_t Channels();
  Window MakeWindow(bool dense);
  Anchor MakeAnchor(const std::string& family);
  Operand Lay(const Shape& shape);
  Formula Input(const Operand& operand);
  Formula Broadcasting(Shape shape);
  Formula Epilogue(Formula x);
  void Fill(const Anchor& anchor);

  Dice dice_;
  int64_t lanes_;
  int64_t most_outputs_;
  bool tidy_ = false;
  Workload workload_;
};

// The conv of a SPEC.
Workload WorkloadOf(const std::string& spec);

// Moves knobs to any of `values` that keep the schedule legal.
Schedule Wander(Dice& dice, Schedule schedule, const std::vector<const char*>& knobs,
                const Shape& values, const Workload& workload, const Setting& setting);

// Runs each schedule as a trial is run, and checks it against the reference.
void ExpectRight(Equipment& equipment, const Setting& setting, const Workload& workload,
                 const std::vector<Schedule>& schedules);

}  // namespace hone
