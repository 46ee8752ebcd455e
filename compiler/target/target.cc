#include "compiler/target/target.h"

#include <algorithm>
#include <array>

namespace hone {
namespace {

constexpr DType kFloat = DType::kFloat32;

constexpr int64_t kKib = 1024;

std::vector<Spelling> WithAvxArithmetic(std::vector<Spelling> spellings) {
  spellings.insert(
      spellings.end(),
      {{Instruction::kMulAdd, kFloat,
        R"(__asm__("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b)); return c;)"},
       {Instruction::kMax, kFloat,
        R"(__asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b)); return a;)"},
       {Instruction::kMin, kFloat,
        R"(__asm__("vminps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b)); return a;)"},
       {Instruction::kSqrt, kFloat, R"(__asm__("vsqrtps %1, %0" : "=v"(a) : "v"(a)); return a;)"}});
  return spellings;
}

InstructionSet Avx512() {
  return {"x86-64-v4",
          Abis().data(),
          64,
          32,
          {"avx2", "fma", "bmi2", "avx512f", "avx512bw", "avx512dq", "avx512vl"},
          {"-mavx2", "-mfma", "-mprfchw", "-mbmi2", "-mavx512f", "-mavx512bw", "-mavx512dq",
           "-mavx512vl"},
          WithAvxArithmetic(
              {{Instruction::kScaleByPower, kFloat,
                R"(__asm__("vscalefps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b)); return a;)"},
               {Instruction::kLoadFirst, kFloat,
                R"(f32x16 a; unsigned short mask = n >= 16 ? 0xffff : n > 0 ? (1 << n) - 1 : 0;
  __asm__("vmovups %1, %0%{%2%}%{z%}" : "=v"(a) : "m"(*(const f32x16u*)p), "Yk"(mask));
  return a;)"},
               {Instruction::kStoreFirst, kFloat,
                R"(unsigned short mask = n >= 16 ? 0xffff : n > 0 ? (1 << n) - 1 : 0;
  __asm__("vmovups %1, %0%{%2%}" : "+m"(*(f32x16u*)p) : "v"(a), "Yk"(mask));)"}})};
}

InstructionSet Avx2() {
  // Masked stores are slow on some chips, so whole vectors take a branch around them.
  return {"x86-64-v3",
          Abis().data(),
          32,
          16,
          {"avx2", "fma"},
          {"-mavx2", "-mfma", "-mprfchw"},
          WithAvxArithmetic(
              {{Instruction::kLoadFirst, kFloat,
                R"(f32x8 a; i32x8 mask = (i32x8){0, 1, 2, 3, 4, 5, 6, 7} < (int)(n < 8 ? n : 8);
  __asm__("vmaskmovps %1, %2, %0" : "=x"(a) : "m"(*(const f32x8u*)p), "x"(mask));
  return a;)"},
               {Instruction::kStoreFirst, kFloat,
                R"(if (n >= 8) { *(f32x8u*)p = a; return; }
  i32x8 mask = (i32x8){0, 1, 2, 3, 4, 5, 6, 7} < (int)n;
  __asm__("vmaskmovps %1, %2, %0" : "+m"(*(f32x8u*)p) : "x"(a), "x"(mask));)"}})};
}

// GCC's first scheduling pass makes register tiles spill.
InstructionSet Aarch64() {
  return {"aarch64",
          &Abis()[1],
          16,
          32,
          {"neon"},
          {"-fno-schedule-insns"},
          {{Instruction::kMulAdd, kFloat,
            R"(__asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b)); return c;)"},
           {Instruction::kMulAddLane, kFloat,
            R"(__asm__("fmla %0.4s, %1.4s, %2.s[$L]" : "+w"(c) : "w"(a), "w"(b)); return c;)"},
           {Instruction::kSqrt, kFloat,
            R"(__asm__("fsqrt %0.4s, %1.4s" : "=w"(a) : "w"(a)); return a;)"}}};
}

// Without -ffast-math, GCC does C's vector arithmetic one lane at a time here. A lane operand must
// be in the lower half of the registers, which is what "t" asks for.
InstructionSet Armv7() {
  return {
      "armv7",
      &Abis()[2],
      16,
      16,
      {"neon"},
      {"-march=armv7-a", "-mfpu=neon", "-fno-schedule-insns"},
      {{Instruction::kMulAdd, kFloat,
        R"(__asm__("vmla.f32 %q0, %q1, %q2" : "+w"(c) : "w"(a), "w"(b)); return c;)"},
       {Instruction::kMulAddLane, kFloat,
        R"(if ($L < 2) __asm__("vmla.f32 %q0, %q1, %e2[$l]" : "+w"(c) : "w"(a), "t"(b));
  else __asm__("vmla.f32 %q0, %q1, %f2[$l]" : "+w"(c) : "w"(a), "t"(b));
  return c;)"},
       {Instruction::kAdd, kFloat,
        R"(__asm__("vadd.f32 %q0, %q1, %q2" : "=w"(a) : "w"(a), "w"(b)); return a;)"},
       {Instruction::kSub, kFloat,
        R"(__asm__("vsub.f32 %q0, %q1, %q2" : "=w"(a) : "w"(a), "w"(b)); return a;)"},
       {Instruction::kMul, kFloat,
        R"(__asm__("vmul.f32 %q0, %q1, %q2" : "=w"(a) : "w"(a), "w"(b)); return a;)"},
       {Instruction::kMax, kFloat,
        R"($V m; __asm__("vcgt.f32 %q0, %q1, %q2; vbsl %q0, %q1, %q2" : "=&w"(m) : "w"(a), "w"(b));
  return m;)"},
       {Instruction::kMin, kFloat,
        R"($V m; __asm__("vcgt.f32 %q0, %q2, %q1; vbsl %q0, %q1, %q2" : "=&w"(m) : "w"(a), "w"(b));
  return m;)"}}};
}

}  // namespace

const std::array<Abi, 3>& Abis() {
  // A 32-bit Raspberry Pi OS compiles for plain ARMv6, which lacks the 64-bit atomics of the pool.
  static const std::array<Abi, 3> kAbis = {
      {{"x86_64-linux-gnu", "x86_64", {}, {32 * kKib, 512 * kKib, 16384 * kKib}},
       {"aarch64-linux-gnu", "aarch64", {}, {32 * kKib, 512 * kKib, 1024 * kKib}},
       {"arm-linux-gnueabihf",
        "arm",
        {"-marm", "-march=armv6k", "-mfpu=vfp"},
        {32 * kKib, 256 * kKib, 512 * kKib}}}};
  return kAbis;
}

const std::vector<InstructionSet>& InstructionSets() {
  static const std::vector<InstructionSet> kSets = {
      Avx512(),
      Avx2(),
      {"x86-64-v2", Abis().data(), 16, 16, {"sse4.2"}, {"-msse4.2"}, {}},
      {"x86-64", Abis().data(), 16, 16, {"sse2"}, {}, {}},
      Aarch64(),
      Armv7()};
  return kSets;
}

const InstructionSet* FindInstructionSet(const std::string& name) {
  const auto found = std::ranges::find(InstructionSets(), name, &InstructionSet::name);
  return found == InstructionSets().end() ? nullptr : &*found;
}

const char* Name(Api api) {
  constexpr std::array kNames = {"cpu", "cuda", "opencl"};
  return kNames.at(static_cast<size_t>(api));
}

const Abi* FindAbi(const std::string& triple) {
  const bool soft_float = triple.ends_with("eabi");
  if (triple.find("linux") == std::string::npos || soft_float) return nullptr;
  for (const Abi& abi : Abis()) {
    if (triple.starts_with(abi.architecture)) return &abi;
  }
  return nullptr;
}

const char* InstructionSet::Spell(Instruction instruction, DType dtype) const {
  for (const Spelling& spelling : spellings) {
    if (spelling.instruction == instruction && spelling.dtype == dtype) return spelling.body;
  }
  return nullptr;
}

std::string Target::key() const {
  return fmt::format("{}{}{}{}/{}{}", emulated ? "emulated " : "", chip,
                     core_kind.empty() ? "" : ":", core_kind, isa->name,
                     isa->gpu() ? "/" + isa->abi->architecture : "");
}

}  // namespace hone
