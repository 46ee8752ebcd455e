// Builds variants of one program, and runs them in the runner on the same data. Whatever a variant
// does, the others go on: a dead runner is started again and given its data back.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "worker/equipment.h"
#include "worker/variants.h"

namespace hone {

// Fills outputs before a run. As float32 and as float16, it is a NaN that no arithmetic produces.
inline constexpr uint32_t kCanary = 0x7fa57fa5;

// The byte at `offset` of a buffer that is filled with it.
inline char CanaryByte(int64_t offset) { return static_cast<char>(kCanary >> offset % 4 * 8); }

// A Status from these calls is about the machine. A variant's own failure goes in its Measurement,
// and later calls for that variant do nothing.
class Rig {
 public:
  // `contents` has the bytes of each input and constant buffer, by index. An output that has some
  // starts with them. Everything given must outlive the rig. A timed run is the mean of `repeats`
  // in one launch, each with the next weights of the setting's cycle.
  Rig(Equipment& equipment, const Program& program, const Setting& setting,
      const std::vector<std::string>& contents, int repeats = 1);

  // CUDA kernels go on compiling in the background, while the first variants are in use.
  Status Build(const std::vector<Schedules>& variants) { return variants_.Build(variants); }

  proto::Measurement& result(size_t variant) { return variants_[variant].result; }
  bool ok(size_t variant) const { return variants_.ok(variant); }
  void Fail(size_t variant, proto::Outcome outcome, const std::string& reason) {
    variants_.Fail(variant, outcome, reason);
  }
  const Executable& executable(size_t variant) { return variants_[variant].linked.model; }

  // Packs the weights, runs once, and returns each output at its real extents. OutOfRange has
  // the message of a control that failed the run.
  StatusOr<std::vector<std::string>> Run(size_t variant);

  // Weights come from a cycle of `cycle_bytes`, so that they are as cold as in the model. Their
  // values make no difference to the time.
  StatusOr<std::vector<double>> Time(size_t variant, const Runner::Timing& timing,
                                     int64_t cycle_bytes);

 private:
  Status Prepare(size_t variant);
  Status Attempt(size_t variant, const std::function<Status()>& work);
  hone_binding Blob(size_t variant);
  std::vector<hone_binding> Bindings(const hone_binding& weights) const;
  Status Pack(size_t variant);
  Status CheckMargins(size_t variant, const Port& port);
  Status Execute(size_t variant, std::vector<std::string>& outputs);
  double Timeout(int runs) const;

  Equipment& equipment_;
  Runner& runner_;
  const Program& program_;
  const Setting& setting_;
  const std::vector<std::string>& contents_;
  // Of canaries, around each output.
  const int64_t lead_bytes_;
  const int64_t trail_bytes_;
  Variants variants_;
  // What the runner has.
  bool uploaded_ = false;
  std::set<size_t> loaded_;
  std::optional<size_t> packed_by_;
};

}  // namespace hone
