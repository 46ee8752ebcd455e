// Builds variants of one program, and runs them in the runner on the same data. Whatever a variant
// does, the others go on: a dead runner is started again and given its data back.
#pragma once

#include <string>
#include <vector>

#include "compiler/module/link.h"
#include "proto/records.pb.h"
#include "worker/equipment.h"

namespace hone {

// Fills outputs before a run. It is a NaN, and no arithmetic produces it.
inline constexpr uint32_t kCanary = 0x7fa5a5a5;

// A Status from these calls is about the machine. A variant's own failure goes in its Measurement,
// and later calls for that variant do nothing.
class Rig {
 public:
  // `contents` has the bytes of each input and constant buffer, by index. An output that has some
  // starts with them. Everything given must outlive the rig.
  Rig(Equipment& equipment, const Program& program, const Setting& setting,
      const std::vector<std::string>& contents);

  Status Build(const std::vector<Schedules>& variants);

  proto::Measurement& result(size_t variant) { return variants_[variant].result; }
  bool ok(size_t variant) const { return variants_[variant].result.outcome() == proto::OK; }
  void Fail(size_t variant, proto::Outcome outcome, const std::string& reason);
  const Executable& executable(size_t variant) const { return variants_[variant].linked.model; }

  // Packs the weights, runs once, and returns each output at its real extents. OutOfRange has
  // the message of a control that failed the run.
  StatusOr<std::vector<std::string>> Run(size_t variant);

  // Weights come from a cycle of `cycle_bytes`, so that they are as cold as in the model. Their
  // values make no difference to the time.
  StatusOr<std::vector<double>> Time(size_t variant, const Runner::Timing& timing,
                                     int64_t cycle_bytes);

 private:
  struct Variant {
    Linked linked;
    proto::Measurement result;
    size_t library = 0;
  };

  Status BuildLibrary(const std::vector<size_t>& members);
  Status Prepare(size_t variant);
  Status Charge(size_t variant, const Status& status);
  std::vector<hone_binding> Bindings(const hone_binding& weights) const;
  Status Execute(size_t variant, std::vector<std::string>& outputs);
  double Timeout(int runs) const;

  Equipment& equipment_;
  Runner& runner_;
  const Program& program_;
  const Setting& setting_;
  const std::vector<std::string>& contents_;
  std::vector<Variant> variants_;
  std::vector<std::string> libraries_;
  int64_t blob_bytes_ = 0;  // The largest of any variant.
  bool uploaded_ = false;
  std::optional<size_t> loaded_;
};

}  // namespace hone
