// A target is data: what a kernel may assume of the device, and how to spell its instructions.
#pragma once

#include <array>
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
  kForgetMemory,  // (): the compiler must load again what it has loaded
  kRound,         // (a): to the nearest whole number, and a half to the even one
  kWiden,         // (a): uint8 as int32
  kSaturate,      // (a): the nearest uint8 to each float32, and 0 for NaN
  kTable,         // (p, a): for each uint8, that one of the 256 bytes at p
  kFromHalf,      // (a)
  kToHalf,        // (a)
  kToBfloat,      // (a)

  // These take **words**: 32 bits that hold several terms of a sum, as DotForm describes.
  kDot,          // (a, b, c): c plus the products of the terms of weights a and activations b
  kDotLane,      // (a, b, c): the same, with one word of b for all lanes
  kDotMatrices,  // (a, b, c): a has two filters of two words, b two pixels, and c two sums for each
  kSettle,       // (a): float32 for the two float16 sums that kDot leaves in a lane
  kStack,        // (n, p, q, r, s): words of a byte from each of $L rows, for the first n lanes

  // The rest are only on GPUs. There, $L of kLoadFirst, kStoreFirst and kCopyAsync is 1 if the
  // address is aligned, and 2 if the count is also all or none.
  kWords,    // (a, b, c, d): each vector of bytes as a word
  kBarrier,  // (): waits for the group's threads, and sees what they wrote to local memory
  // Passing sums to another group: publish, fence, barrier and arrive; then fence and load.
  kFence,          // ()
  kPublish,        // (p, a)
  kLoadPublished,  // (p)
  kArrive,         // (p, n): 1 for the last of n callers, which leaves the counter at zero
  kCopyAsync,      // (to, from, real): starts to copy 16 bytes to local memory, or else zeros
  kCommitCopies,   // (): ends a batch of those
  kAwaitCopies,    // (): until at most $L of the thread's batches are under way
  // All 32 threads of a warp do these together, on fragments of matrices as PTX lays them out. A
  // fallback passes fragments through `x`, which has kExchangeBytes for each thread of the group.
  kLoadMatrices,  // (x, p): ldmatrix of four matrices. Each thread gives the address of one row.
  kRoundToTf32,   // (a), as bits
  kMmaHalf,       // (x, a, b, c): a, 16 rows of 32 bytes, times the 8 rows of half $L of b, plus c
  kMmaTf32,
  kMmaBytes,
};

inline constexpr int64_t kCopyBytes = 16;
inline constexpr int64_t kExchangeBytes = 24;

// The body of an instruction on whole vectors of one type, over the parameters named above.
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

const std::array<Abi, 3>& Abis();

// What runs the kernels.
enum class Api : uint8_t { kCpu, kCuda, kOpenCl };

// "cpu", "cuda" or "opencl".
const char* Name(Api api);

struct Gpu {
  int64_t units = 0;          // Multiprocessors or compute units.
  int64_t group_threads = 0;  // The most in a block or work-group.
  int64_t local_bytes = 0;    // Likewise.
  int64_t cache_bytes = 0;
  bool fast_local_memory = false;  // A Mali's is only its cache.
  bool software = false;           // A CPU that stands in for one.
};

// Refuses limits that are below what the templates need, or beyond belief.
Status CheckGpu(const Gpu& gpu);

// Multiply-adds of one unit in a cycle.
struct GpuRates {
  double plain = 0;
  double tensor = 0;  // In float16, with float32 sums.
};

// How an instruction set multiplies whole numbers. Weights are int8, or int16 with int16 terms.
struct DotForm {
  DType terms = DType::kInt16;  // Of activations.
  int instructions = 2;         // For each word.
  // A vector of words has all the first terms, then all the second. kDot does one term, and
  // kDotLane counts $L in terms.
  bool planar = false;
};

// A GPU's has the ABI of its host, and the flags of its own compiler.
struct InstructionSet {
  std::string name;
  const Abi* abi;
  int vector_bytes = 0;
  int vector_registers = 0;
  std::vector<std::string> cpu_features = {};
  std::vector<std::string> compiler_flags = {};
  // An instruction that is not here gets a plain fallback.
  std::vector<Spelling> spellings;
  DotForm dot = {};
  // The 16-bit float that its kDot multiplies, if any.
  DType narrow_float = DType::kFloat32;
  Api api = Api::kCpu;
  int architecture = 0;  // CUDA's compute capability, such as 87.
  GpuRates rates = {};
  Gpu typical_gpu = {};

  bool gpu() const { return api != Api::kCpu; }
  // Itself, without the extensions after a '+' in its name. Those are only for narrow types.
  const InstructionSet& base() const;
  // Null if there is none for a whole vector of `dtype`.
  const char* Spell(Instruction instruction, DType dtype) const;
};

// Those of CPUs and those of GPUs. Within an ABI, from the most capable to the least.
const std::vector<InstructionSet>& InstructionSets();
const std::vector<InstructionSet>& GpuInstructionSets();

// Null if there is none of that name.
const InstructionSet* FindInstructionSet(const std::string& name);
const InstructionSet* FindGpuInstructionSet(const std::string& name, const std::string& abi);

// The ABI of a triple such as "armv7l-unknown-linux-gnueabihf", or null.
const Abi* FindAbi(const std::string& triple);

// Also a device class: machines with equal targets share tuning records.
struct Target {
  const InstructionSet* isa = nullptr;
  std::string chip = "generic";
  std::string core_kind = {};  // Empty where all cores are alike.
  bool emulated = false;
  Caches caches = isa != nullptr ? isa->abi->typical_caches : Caches{};
  Gpu gpu = isa != nullptr ? isa->typical_gpu : Gpu{};

  // Whether its cores add vectors in units that do not multiply. Every Zen does.
  bool has_spare_adders() const { return chip.starts_with("AMD") && !isa->gpu() && lanes() >= 8; }
  // What keeps weights from one run to the next.
  int64_t last_level_bytes() const { return isa->gpu() ? gpu.cache_bytes : caches.last_level; }
  int lanes(DType dtype = DType::kFloat32) const {
    return isa->vector_bytes / static_cast<int>(SizeOf(dtype));
  }
  // The device class's name in logs.
  std::string key() const;
};

// What a --target asks for.
struct TargetRequest {
  const InstructionSet* isa = nullptr;  // A CPU's. Null for the machine's own.
  std::string core = {};                // The name of an ARM core, in lower case, if it gives one.
  Api api = Api::kCpu;
  int architecture = 0;      // CUDA's, or 0 for any.
  const Abi* abi = nullptr;  // Null for any.

  bool native() const { return isa == nullptr && api == Api::kCpu; }
  // An x86 level is a promise, and fits only itself. An ARM set also fits its extensions.
  bool Fits(const Target& target) const;
  // A typical device that fits, for a GPU on `host` unless the request says otherwise.
  StatusOr<Target> Generic(const Abi& host) const;
};

StatusOr<TargetRequest> ParseTarget(const std::string& text);

}  // namespace hone
