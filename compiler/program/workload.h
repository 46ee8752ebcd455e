#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/graph/stage.h"

namespace hone {

// How a tensor lies in memory. It keeps its ONNX axes; strides are in elements.
struct Operand {
  DType dtype = DType::kFloat32;
  Shape shape;
  Shape strides;

  static Operand Dense(const Shape& shape) { return {DType::kFloat32, shape, DenseStrides(shape)}; }
  // From the first element to the end of the last, gaps included.
  int64_t extent_bytes() const;

  bool operator==(const Operand&) const = default;
};

// The operand's axes from outermost to innermost. Those that do not move come first.
Shape MemoryOrder(const Operand& operand);

// What a float conv may round its factors to. Sums are float32, except that in fp16 a CPU adds
// short runs of products in float16 first. The numbers are stored in logs.
enum class Precision : uint8_t { kFp32 = 1, kTf32 = 2, kFp16 = 3, kBf16 = 4 };

// The relative error that a model's outputs may have.
constexpr double Tolerance(Precision precision) {
  if (precision == Precision::kBf16) return 5e-2;
  return precision == Precision::kFp32 ? 1e-4 : 1e-2;
}

const char* Name(Precision precision);
StatusOr<Precision> ParsePrecision(const std::string& name);

// All that a kernel's code depends on, with no names and no data. Operands have the output's rank,
// which is four for a conv or a pool; a routine's have their own. Inputs are numbered in order of
// use, so that equal layers have equal workloads. A float32 value may be **narrowed**: stored in a
// float16 operand.
struct Workload {
  std::vector<Stage> stages;
  std::vector<Operand> inputs;
  Operand output;
  Precision precision = Precision::kFp32;
  // The input, if any, that the output overwrites. Only the epilogue reads it, or it is the rows of
  // a scatter.
  int overwrites = -1;

  static Workload Copy(const Operand& from, const Operand& to) {
    return {{Stage::Elementwise(Formula::Input(0, from.dtype))}, {from}, to};
  }

  // For code that handles a single stage.
  const Stage& stage() const;
  // The conv, if that is the single stage's anchor.
  const Conv* conv() const;
  const Routine* routine() const;
  bool integer() const { return conv() != nullptr && stage().integer(); }
  bool HasNarrowed() const;
  // A conv's, counted as the direct algorithm does them.
  double flops() const;

  bool operator==(const Workload&) const = default;
};

// Refuses a workload that breaks the rules above. For those that come from a wire or a log.
Status CheckWorkload(const Workload& workload);

// What a record must match: anchor geometry, types and precision.
std::string Identity(const Workload& workload);
// Prologue and epilogue, in the words of a SPEC where there are any.
std::string Fusion(const Workload& workload);
// Identity and fusion together.
std::string Describe(const Workload& workload);
// Strides and overlap.
std::string Layout(const Workload& workload);
// Equal for workloads that share a schedule.
std::string WorkloadKey(const Workload& workload);

}  // namespace hone
