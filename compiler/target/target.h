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
  kMulAdd,      // (a, b, c): a * b + c
  kMulAddLane,  // (a, b, c): a * (one lane of b) + c. $L is the lane, and $l that modulo 2.
  kAdd,         // (a, b). These three are C's operators unless a target spells them.
  kSub,
  kMul,
  kMax,           // (a, b): a > b ? a : b
  kMin,           // (a, b): a < b ? a : b
  kSqrt,          // (a)
  kScaleByPower,  // (a, b): a * 2^b, for whole b from -126 to 127
  kLoadFirst,     // (p, n): the first n lanes from p, and zeros. Any n is allowed.
  kStoreFirst,    // (p, n, a)
  kGather,        // (p, n, stride)
  kScatter,       // (p, n, stride, a)
  kLoadAt,        // (p, n, offsets)
  kSelect,        // (m, a, b): a where the mask is set, and b elsewhere
  kLaneNumbers,   // ()
};

// The C body of an instruction on whole vectors of one type, over the parameters named above.
struct Spelling {
  Instruction instruction;
  DType dtype;
  const char* body;
};

struct Caches {
  int64_t level1;
  int64_t level2;
  int64_t last_level;
};

struct Abi {
  // Also the prefix of Debian's cross compiler.
  std::string name;
  // How every spelling of its triple begins.
  std::string architecture;
  // For code that must run on any CPU of the ABI.
  std::vector<std::string> compiler_flags;
  Caches typical_caches;
};

struct InstructionSet {
  std::string name;
  const Abi* abi;
  int vector_bytes = 0;
  int vector_registers = 0;
  std::vector<std::string> cpu_features;
  std::vector<std::string> compiler_flags;
  // An instruction that is not here gets a plain fallback.
  std::vector<Spelling> spellings;

  // Null if there is none for a whole vector of `dtype`.
  const char* Spell(Instruction instruction, DType dtype) const;
};

// Within an ABI, from the most capable to the least.
const std::vector<InstructionSet>& InstructionSets();

// Null if there is none of that name.
const InstructionSet* FindInstructionSet(const std::string& name);

// The ABI of a triple such as "armv7l-unknown-linux-gnueabihf", or null.
const Abi* FindAbi(const std::string& triple);

// Also a device class: machines with equal targets share tuning records.
struct Target {
  const InstructionSet* isa = nullptr;
  std::string chip = "generic";
  std::string core_kind = {};  // Empty where all cores are alike.
  bool emulated = false;
  Caches caches = isa != nullptr ? isa->abi->typical_caches : Caches{};

  int lanes(DType dtype = DType::kFloat32) const {
    return isa->vector_bytes / static_cast<int>(SizeOf(dtype));
  }
  // The device class's name in logs.
  std::string key() const;
};

// What a --target asks for.
struct TargetRequest {
  const InstructionSet* isa = nullptr;  // Null for the machine's own.
  std::string core = {};                // The name of an ARM core, in lower case, if it gives one.

  bool Fits(const Target& target) const;
};

StatusOr<TargetRequest> ParseTarget(const std::string& text);

}  // namespace hone
