// The GPUs' rows of the instruction tables.
#include "compiler/target/target.h"

namespace hone {
namespace {

constexpr DType kFloat = DType::kFloat32;
constexpr DType kInt = DType::kInt32;
constexpr int64_t kKib = 1024;
constexpr int kVectorBytes = 16;

constexpr const char* kCopyAsync =
    R"(if ($L > 0) asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
      :: "r"(SHARED_ADDRESS(to)), "l"(from), "r"(real ? 16 : 0) : "memory");
  else for (int i = 0; i < 16 / sizeof($E); ++i) to[i] = real ? from[i] : 0;)";

std::vector<Spelling> TuringSpellings() {
  return {
      {Instruction::kMulAdd, kFloat, "$<c.s$i = fmaf(a.s$i, b.s$i, c.s$i);$> return c;"},
      {Instruction::kMulAddLane, kFloat, "$<c.s$i = fmaf(a.s$i, b.s$L, c.s$i);$> return c;"},
      {Instruction::kDotLane, kInt,
       R"($<asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(c.s$i) : "r"(b.s$L), "r"(a.s$i));$> return c;)"},
      {Instruction::kPublish, kInt, "__stcg((int4*)p, make_int4(a.s0, a.s1, a.s2, a.s3));"},
      {Instruction::kLoadPublished, kInt,
       "int4 a = __ldcg((const int4*)p); return make_$V(a.x, a.y, a.z, a.w);"},
      {Instruction::kMmaBytes, kInt,
       R"($<{ i32 &first = $i % 2 ? c.s2 : c.s0, &second = $i % 2 ? c.s3 : c.s1;
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+r"(first), "+r"(second) : "r"(a.s$i), "r"($i < 2 ? ($L ? b.s2 : b.s0) : ($L ? b.s3 : b.s1))); }$>
  return c;)"},
      {Instruction::kFence, kFloat, "__threadfence();"},
      {Instruction::kPublish, kFloat, "__stcg((float4*)p, make_float4(a.s0, a.s1, a.s2, a.s3));"},
      {Instruction::kLoadPublished, kFloat,
       "float4 a = __ldcg((const float4*)p); return make_$V(a.x, a.y, a.z, a.w);"},
      {Instruction::kArrive, DType::kInt32, "return atomicInc((unsigned*)p, n - 1) == n - 1;"},
      {Instruction::kLoadMatrices, DType::kInt32,
       R"($V a;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(a.s0), "=r"(a.s1), "=r"(a.s2), "=r"(a.s3) : "r"(SHARED_ADDRESS(p)) : "memory");
  return a;)"},
      {Instruction::kMmaHalf, kFloat,
       R"(asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(c.s0), "+f"(c.s1), "+f"(c.s2), "+f"(c.s3) : "r"(a.s0), "r"(a.s1), "r"($L ? b.s2 : b.s0));
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(c.s0), "+f"(c.s1), "+f"(c.s2), "+f"(c.s3) : "r"(a.s2), "r"(a.s3), "r"($L ? b.s3 : b.s1));
  return c;)"}};
}

// The first spelling of an instruction counts.
std::vector<Spelling> AmpereSpellings() {
  std::vector<Spelling> spellings = {
      {Instruction::kCopyAsync, kFloat, kCopyAsync},
      {Instruction::kCopyAsync, DType::kFloat16, kCopyAsync},
      {Instruction::kCopyAsync, DType::kUint8, kCopyAsync},
      {Instruction::kCopyAsync, kInt, kCopyAsync},
      {Instruction::kMmaBytes, kInt,
       R"(asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c.s0), "+r"(c.s1), "+r"(c.s2), "+r"(c.s3)
      : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"($L ? b.s2 : b.s0), "r"($L ? b.s3 : b.s1));
  return c;)"},
      {Instruction::kCommitCopies, kFloat,
       R"(asm volatile("cp.async.commit_group;" ::: "memory");)"},
      {Instruction::kAwaitCopies, kFloat,
       R"(asm volatile("cp.async.wait_group $L;" ::: "memory");)"},
      {Instruction::kRoundToTf32, DType::kInt32,
       R"($<asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(a.s$i) : "f"(AS_FLOAT(a.s$i)));$> return a;)"},
      {Instruction::kMmaHalf, kFloat,
       R"(asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c.s0), "+f"(c.s1), "+f"(c.s2), "+f"(c.s3)
      : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"($L ? b.s2 : b.s0), "r"($L ? b.s3 : b.s1));
  return c;)"},
      {Instruction::kMmaTf32, kFloat,
       R"(asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c.s0), "+f"(c.s1), "+f"(c.s2), "+f"(c.s3)
      : "r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"($L ? b.s2 : b.s0), "r"($L ? b.s3 : b.s1));
  return c;)"}};
  for (const Spelling& older : TuringSpellings()) spellings.push_back(older);
  return spellings;
}

struct Generation {
  int architecture;
  int64_t units;
  int64_t local_kib;
  int64_t cache_kib;
  GpuRates rates;
};

InstructionSet Cuda(const Generation& generation, const Abi& abi) {
  const std::string name = fmt::format("sm_{}", generation.architecture);
  return {.name = name,
          .abi = &abi,
          .vector_bytes = kVectorBytes,
          .compiler_flags = {"-arch=" + name, "--fmad=false", "--ftz=true", "-w"},
          .spellings = generation.architecture < 80 ? TuringSpellings() : AmpereSpellings(),
          .api = Api::kCuda,
          .architecture = generation.architecture,
          .rates = generation.rates,
          .typical_gpu = {generation.units, 1024, generation.local_kib * kKib,
                          generation.cache_kib * kKib, /*fast_local_memory=*/true}};
}

// Adreno emulates fma(), so the compiler is left to choose its own multiply-add. The typical GPU is
// a small Mali, within limits that any Mali or Adreno has.
InstructionSet OpenCl(const Abi& abi) {
  return {.name = "opencl",
          .abi = &abi,
          .vector_bytes = kVectorBytes,
          .spellings = {{Instruction::kMulAdd, kFloat,
                         "#pragma OPENCL FP_CONTRACT ON\n  return a * b + c;"},
                        {Instruction::kMulAddLane, kFloat,
                         "#pragma OPENCL FP_CONTRACT ON\n  return a * b.s$L + c;"}},
          .api = Api::kOpenCl,
          .rates = {32, 0},
          .typical_gpu = {4, 64, 16 * kKib, 256 * kKib}};
}

}  // namespace

Status CheckGpu(const Gpu& gpu) {
  constexpr int64_t kMost = int64_t{1} << 40;
  const auto within = [](int64_t value, int64_t least) { return value >= least && value <= kMost; };
  if (within(gpu.units, 1) && within(gpu.group_threads, 64) && within(gpu.local_bytes, 4 * kKib) &&
      within(gpu.cache_bytes, 1)) {
    return OkStatus();
  }
  return BadInput("a GPU must allow groups of 64 threads with 4 KiB of local memory");
}

const std::vector<InstructionSet>& GpuInstructionSets() {
  // The typical GPUs: RTX 5070, B200, H100, L4, Orin, RTX 3060, A100 and T4.
  static const std::vector<InstructionSet> kSets = [] {
    std::vector<InstructionSet> sets;
    for (const Abi& abi : Abis()) {
      sets.push_back(OpenCl(abi));
      if (abi.architecture == "arm") continue;
      for (const Generation& generation : {Generation{120, 48, 99, 48 * kKib, {128, 256}},
                                           Generation{100, 148, 227, 126 * kKib, {128, 1024}},
                                           Generation{90, 132, 227, 50 * kKib, {128, 1024}},
                                           Generation{89, 58, 99, 48 * kKib, {128, 512}},
                                           Generation{87, 16, 163, 4 * kKib, {128, 1024}},
                                           Generation{86, 28, 99, 3 * kKib, {128, 256}},
                                           Generation{80, 108, 163, 40 * kKib, {64, 1024}},
                                           Generation{75, 40, 64, 4 * kKib, {64, 512}}}) {
        sets.push_back(Cuda(generation, abi));
      }
    }
    return sets;
  }();
  return kSets;
}

const InstructionSet* FindGpuInstructionSet(const std::string& name, const std::string& abi) {
  for (const InstructionSet& isa : GpuInstructionSets()) {
    if (isa.name == name && isa.abi->name == abi) return &isa;
  }
  return nullptr;
}

}  // namespace hone
