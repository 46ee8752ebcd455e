#include "compiler/target/cpu_sets.h"

namespace hone {
namespace {

constexpr DType kFloat = DType::kFloat32;
constexpr DType kInt = DType::kInt32;
constexpr DType kByte = DType::kUint8;

std::vector<Spelling> WithAvxArithmetic(std::vector<Spelling> spellings) {
  spellings.insert(
      spellings.end(),
      {{Instruction::kMulAdd, kFloat,
        R"(__asm__("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b)); return c;)"},
       {Instruction::kMax, kFloat,
        R"(__asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b)); return a;)"},
       {Instruction::kMin, kFloat,
        R"(__asm__("vminps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b)); return a;)"},
       {Instruction::kDot, kInt,
        R"($V d; __asm__("vpmaddwd %2, %1, %0" : "=v"(d) : "v"(a), "v"(b));
  __asm__("vpaddd %1, %0, %0" : "+v"(c) : "v"(d));
  return c;)"},
       {Instruction::kSqrt, kFloat, R"(__asm__("vsqrtps %1, %0" : "=v"(a) : "v"(a)); return a;)"}});
  return spellings;
}

// A code's top bit picks a half of the table, the next five a word, and the last two its byte.
constexpr const char* kTableByWords =
    R"(const i32x16u* words = (const i32x16u*)p;
  i32x16 codes; unsigned short upper;
  __asm__("vpmovzxbd %2, %0; vpmovb2m %2, %1" : "=&v"(codes), "=k"(upper) : "v"(a));
  i32x16 low = words[0], high = words[2];
  __asm__("vpermt2d %2, %1, %0" : "+v"(low) : "v"(codes >> 2), REGISTER_OR_MEMORY(words[1]));
  __asm__("vpermt2d %2, %1, %0" : "+v"(high) : "v"(codes >> 2), REGISTER_OR_MEMORY(words[3]));
  __asm__("vprorvd %3, %1, %1; vprorvd %3, %2, %1%{%4%}; vpmovdb %1, %0"
      : "=v"(a), "+&v"(low) : "v"(high), "v"(codes << 3), "Yk"(upper));
  return a;)";

InstructionSet Avx512() {
  return {
      "x86-64-v4",
      Abis().data(),
      64,
      32,
      {"avx2", "fma", "bmi2", "avx512f", "avx512bw", "avx512dq", "avx512vl"},
      {"-mavx2", "-mfma", "-mprfchw", "-mbmi2", "-mavx512f", "-mavx512bw", "-mavx512dq",
       "-mavx512vl"},
      WithAvxArithmetic(
          {{Instruction::kScaleByPower, kFloat,
            R"(__asm__("vscalefps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b)); return a;)"},
           {Instruction::kRound, kFloat,
            R"(__asm__("vrndscaleps $8, %1, %0" : "=v"(a) : "v"(a)); return a;)"},
           {Instruction::kWiden, kInt,
            R"($V b; __asm__("vpmovzxbd %1, %0" : "=v"(b) : REGISTER_OR_MEMORY(a)); return b;)"},
           {Instruction::kTable, kByte, kTableByWords},
           {Instruction::kSaturate, kByte,
            R"($V b; __asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"((f32x16){0}));
  __asm__("vcvtps2dq %1, %0" : "=v"(a) : "v"(a));
  __asm__("vpmovusdb %1, %0" : "=v"(b) : "v"(a));
  return b;)"},
           {Instruction::kLoadFirst, kByte,
            R"($V a; unsigned long long mask = first_lanes(n);
  __asm__("vmovdqu8 %1, %0%{%2%}%{z%}" : "=v"(a) : "m"(*(const $Vu*)p), "Yk"(mask));
  return a;)"},
           {Instruction::kStoreFirst, kByte,
            R"(unsigned long long mask = first_lanes(n);
  __asm__("vmovdqu8 %1, %0%{%2%}" : "+m"(*($Vu*)p) : "v"(a), "Yk"(mask));)"},
           {Instruction::kLoadFirst, kFloat,
            R"(f32x16 a; unsigned short mask = first_lanes(n);
  __asm__("vmovups %1, %0%{%2%}%{z%}" : "=v"(a) : "m"(*(const f32x16u*)p), "Yk"(mask));
  return a;)"},
           {Instruction::kStoreFirst, kFloat,
            R"(unsigned short mask = first_lanes(n);
  __asm__("vmovups %1, %0%{%2%}" : "+m"(*(f32x16u*)p) : "v"(a), "Yk"(mask));)"}})};
}

InstructionSet Avx2() {
  // Masked stores are slow on some chips, so whole vectors take a branch around them.
  return {
      "x86-64-v3",
      Abis().data(),
      32,
      16,
      {"avx2", "fma"},
      {"-mavx2", "-mfma", "-mprfchw"},
      WithAvxArithmetic(
          {{Instruction::kRound, kFloat,
            R"(__asm__("vroundps $8, %1, %0" : "=x"(a) : "x"(a)); return a;)"},
           {Instruction::kWiden, kInt,
            R"($V b; __asm__("vpmovzxbd %1, %0" : "=x"(b) : "x"(SAME_BITS(f64, a))); return b;)"},
           {Instruction::kSaturate, kByte,
            R"(f64 b; __asm__("vminps %1, %2, %1; vcvtps2dq %1, %1; vextracti128 $1, %1, %0;"
      "vpackssdw %0, %x1, %0; vpackuswb %0, %0, %0" : "=&x"(b), "+&x"(a) : "x"(255 + (f32x8){0}));
  return SAME_BITS($V, b);)"},
           {Instruction::kLoadFirst, kFloat,
            R"(f32x8 a; i32x8 mask = (i32x8){0, 1, 2, 3, 4, 5, 6, 7} < (int)(n < 8 ? n : 8);
  __asm__("vmaskmovps %1, %2, %0" : "=x"(a) : "m"(*(const f32x8u*)p), "x"(mask));
  return a;)"},
           {Instruction::kStoreFirst, kFloat,
            R"(if (n >= 8) { *(f32x8u*)p = a; return; }
  i32x8 mask = (i32x8){0, 1, 2, 3, 4, 5, 6, 7} < (int)n;
  __asm__("vmaskmovps %1, %2, %0" : "+m"(*(f32x8u*)p) : "x"(a), "x"(mask));)"}})};
}

InstructionSet Sse(const std::string& name, const std::string& feature) {
  return {name,
          Abis().data(),
          16,
          16,
          {feature},
          {"-m" + feature},
          {{Instruction::kDot, kInt,
            R"(__asm__("pmaddwd %1, %0" : "+x"(a) : "x"(b));
  __asm__("paddd %1, %0" : "+x"(c) : "x"(a));
  return c;)"},
           {Instruction::kWiden, kInt,
            R"($V b = {SAME_BITS(i32, a)};
  __asm__("punpcklbw %1, %0; punpcklwd %1, %0" : "+&x"(b) : "x"(($V){0}));
  return b;)"},
           {Instruction::kSaturate, kByte,
            R"(f32x4 b = 255 + (f32x4){0};
  __asm__("minps %1, %0; cvtps2dq %0, %0; packssdw %0, %0; packuswb %0, %0" : "+x"(b) : "x"(a));
  return SAME_BITS($V, b[0]);)"}}};
}

// Each row's bytes come in all four quarters of a register, which takes only a load. A shuffle
// within the quarters then puts them in their words.
constexpr const char* kStackBytes =
    R"(const u8* rows[] = {p, q, r, s};
  $V a, places = ($V){$C} * 0x01010101;
#pragma GCC unroll 4
  for (int i = 0; i < $L; ++i) {
    $V row;
    if (n >= 16) __asm__("vbroadcasti32x4 %1, %0" : "=v"(row) : "m"(*(const u8(*)[16])rows[i]));
    else __asm__("vmovdqu8 %1, %x0%{%2%}%{z%}; vshufi32x4 $0, %0, %0, %0" : "=v"(row)
        : "m"(*(const u8(*)[16])rows[i]), "Yk"((unsigned short)first_lanes(n)));
    if (i == 0) __asm__("vpshufb %2, %1, %0" : "=v"(a) : "v"(row), "v"(places));
    else __asm__("vpshufb %2, %1, %0%{%3%}" : "+v"(a) : "v"(row), "v"(places), "Yk"(0x1111111111111111ull << i));
  }
  return a;)";

InstructionSet WithVnni(const InstructionSet& base, const std::string& feature,
                        std::vector<Spelling> spellings) {
  InstructionSet set = Extended(base, "vnni", {feature}, std::move(spellings));
  set.dot.terms = kByte;
  set.dot.instructions = 1;
  return set;
}

}  // namespace

std::vector<InstructionSet> X86Sets() {
  const InstructionSet vnni =
      WithVnni(Avx512(), "avx512vnni",
               {{Instruction::kDot, kInt,
                 R"(__asm__("vpdpbusd %2, %1, %0" : "+v"(c) : "v"(b), "v"(a)); return c;)"},
                {Instruction::kStack, kInt, kStackBytes}});
  InstructionSet bf16 =
      Extended(vnni, "bf16", {"avx512bf16"},
               {{Instruction::kDot, kFloat,
                 R"(__asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b)); return c;)"},
                {Instruction::kToBfloat, DType::kBfloat16,
                 R"($V b; __asm__("vcvtneps2bf16 %1, %0" : "=v"(b) : "v"(a)); return b;)"}});
  bf16.narrow_float = DType::kBfloat16;
  return {
      bf16,
      vnni,
      Avx512(),
      WithVnni(
          Avx2(), "avxvnni",
          {{Instruction::kDot, kInt,
            R"(__asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(c) : "x"(b), "x"(a)); return c;)"}}),
      Avx2(),
      Sse("x86-64-v2", "sse4.2"),
      Sse("x86-64", "sse2")};
}

}  // namespace hone
