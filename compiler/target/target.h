// A target is data: what a kernel may assume of the device, and how to spell its instructions.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/status.h"
#include "compiler/graph/tensor.h"

namespace hone {

// Operations that C cannot say, or that a compiler must not be left to choose.
enum class Instruction : uint8_t {
  kMulAdd,        // (a, b, c): a * b + c
  kMax,           // (a, b): a > b ? a : b
  kMin,           // (a, b): a < b ? a : b
  kSqrt,          // (a)
  kScaleByPower,  // (a, b): a * 2^b, for whole b from -126 to 127
  kLoadFirst,     // (p, n): the first n lanes from p, and zeros. Any n is allowed.
  kStoreFirst,    // (p, n, a)
  kGather,        // (p, n, stride)
  kScatter,       // (p, n, stride, a)
};

// The C body of an instruction on whole vectors of one type, over the parameters named above.
struct Spelling {
  Instruction instruction;
  DType dtype;
  const char* body;
};

struct InstructionSet {
  std::string name;
  int vector_bytes = 0;
  int vector_registers = 0;
  std::vector<std::string> cpu_features;
  std::vector<std::string> compiler_flags;
  // An instruction that is not here gets a plain fallback.
  std::vector<Spelling> spellings;
};

// From the most capable to the least. The last runs on every machine that hone does.
const std::vector<InstructionSet>& InstructionSets();

// Null if there is none of that name.
const InstructionSet* FindInstructionSet(const std::string& name);

// The instruction set that a --target names, or null for the local machine's own.
StatusOr<const InstructionSet*> ParseTarget(const std::string& text);

struct Caches {
  int64_t level1 = int64_t{32} << 10;
  int64_t level2 = int64_t{512} << 10;
  int64_t last_level = int64_t{16} << 20;

  bool operator==(const Caches&) const = default;
};

// Also a device class: machines with equal targets share tuning records.
struct Target {
  const InstructionSet* isa = nullptr;
  std::string chip = "generic";
  std::string abi = "x86_64-linux-gnu";
  std::string core_kind = {};  // Empty where all cores are alike.
  Caches caches = {};

  int lanes(DType dtype = DType::kFloat32) const {
    return isa->vector_bytes / static_cast<int>(SizeOf(dtype));
  }
  // The device class's name in logs.
  std::string key() const;
};

}  // namespace hone
