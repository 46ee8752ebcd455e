#include "compiler/target/cpu_sets.h"

namespace hone {
namespace {

constexpr DType kFloat = DType::kFloat32;
constexpr DType kInt = DType::kInt32;
constexpr DType kByte = DType::kUint8;

// GCC's first scheduling pass makes register tiles spill, and its TER moves loads to their uses.
InstructionSet Aarch64() {
  return {
      "aarch64",
      &Abis()[1],
      16,
      32,
      {"neon"},
      {"-fno-schedule-insns", "-fno-tree-ter"},
      {{Instruction::kMulAdd, kFloat,
        R"(__asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b)); return c;)"},
       {Instruction::kMulAddLane, kFloat,
        R"(__asm__("fmla %0.4s, %1.4s, %2.s[$L]" : "+w"(c) : "w"(a), "w"(b)); return c;)"},
       {Instruction::kSqrt, kFloat,
        R"(__asm__("fsqrt %0.4s, %1.4s" : "=w"(a) : "w"(a)); return a;)"},
       {Instruction::kRound, kFloat,
        R"(__asm__("frintn %0.4s, %1.4s" : "=w"(a) : "w"(a)); return a;)"},
       {Instruction::kWiden, kInt,
        R"($V b; __asm__("uxtl %0.8h, %1.8b; uxtl %0.4s, %0.4h" : "=w"(b) : "w"(SAME_BITS(f32, a)));
  return b;)"},
       {Instruction::kSaturate, kByte,
        R"(f32 b; __asm__("fcvtnu %0.4s, %1.4s; uqxtn %0.4h, %0.4s; uqxtn %0.8b, %0.8h" : "=w"(b) : "w"(a));
  return SAME_BITS($V, b);)"},
       {Instruction::kDot, kInt,
        R"(if ($l == 0) __asm__("smlal %0.4s, %1.4h, %2.4h" : "+w"(c) : "w"(a), "w"(b));
  else __asm__("smlal2 %0.4s, %1.8h, %2.8h" : "+w"(c) : "w"(a), "w"(b));
  return c;)"},
       {Instruction::kDotLane, kInt,
        R"(if ($l == 0) __asm__("smlal %0.4s, %1.4h, %2.h[$L]" : "+w"(c) : "w"(a), "x"(b));
  else __asm__("smlal2 %0.4s, %1.8h, %2.h[$L]" : "+w"(c) : "w"(a), "x"(b));
  return c;)"},
       {Instruction::kStack, kInt,
        R"($V a = {FIRST_BYTES(p, n)};
  if ($L > 1) a[1] = FIRST_BYTES(q, n);
  __asm__("uxtl %0.8h, %1.8b" : "=w"(a) : "w"(a));
  return a;)"}},
      {DType::kInt16, 2, /*planar=*/true}};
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
  return m;)"},
       {Instruction::kWiden, kInt,
        R"($V b = {SAME_BITS(i32, a)}; __asm__("vmovl.u8 %q0, %e0; vmovl.u16 %q0, %e0" : "+w"(b)); return b;)"},
       // Adding 2^23 leaves the nearest whole number in the low bits.
       {Instruction::kSaturate, kByte,
        R"(i32x4 b;
  __asm__("vmin.f32 %q0, %q1, %q2; vcgt.f32 %q1, %q0, #0; vadd.f32 %q0, %q0, %q3; vand %q0, %q0, %q1;"
      "vmovn.i32 %e0, %q0; vmovn.i16 %e0, %q0"
      : "=&w"(b), "+&w"(a) : "w"((f32x4){255, 255, 255, 255}), "w"((f32x4){0x1p23, 0x1p23, 0x1p23, 0x1p23}));
  return SAME_BITS($V, b[0]);)"},
       {Instruction::kDot, kInt,
        R"(if ($l == 0) __asm__("vmlal.s16 %q0, %e1, %e2" : "+w"(c) : "w"(a), "w"(b));
  else __asm__("vmlal.s16 %q0, %f1, %f2" : "+w"(c) : "w"(a), "w"(b));
  return c;)"},
       {Instruction::kDotLane, kInt,
        R"(if ($L < 4 && $l == 0) __asm__("vmlal.s16 %q0, %e1, %e2[$L & 3]" : "+w"(c) : "w"(a), "x"(b));
  else if ($L < 4) __asm__("vmlal.s16 %q0, %f1, %e2[$L & 3]" : "+w"(c) : "w"(a), "x"(b));
  else if ($l == 0) __asm__("vmlal.s16 %q0, %e1, %f2[$L & 3]" : "+w"(c) : "w"(a), "x"(b));
  else __asm__("vmlal.s16 %q0, %f1, %f2[$L & 3]" : "+w"(c) : "w"(a), "x"(b));
  return c;)"},
       {Instruction::kStack, kInt,
        R"($V a = {FIRST_BYTES(p, n)};
  if ($L > 1) a[1] = FIRST_BYTES(q, n);
  __asm__("vmovl.u8 %q0, %e0" : "+w"(a));
  return a;)"}},
      {DType::kInt16, 2, /*planar=*/true}};
}

// Every core that has one of these two extensions has the other.
InstructionSet WithDotProduct() {
  InstructionSet set = Extended(
      Aarch64(), "dotprod", {"dotprod", "fp16"},
      {{Instruction::kDot, kInt,
        R"(__asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(c) : "w"(a), "w"(b)); return c;)"},
       {Instruction::kDotLane, kInt,
        R"(__asm__("sdot %0.4s, %1.16b, %2.4b[$L]" : "+w"(c) : "w"(a), "w"(b)); return c;)"},
       {Instruction::kStack, kInt,
        R"($V a = {FIRST_BYTES(p, n)};
  if ($L > 1) a[1] = FIRST_BYTES(q, n);
  if ($L > 2) a[2] = FIRST_BYTES(r, n);
  if ($L > 3) a[3] = FIRST_BYTES(s, n);
  __asm__("tbl %0.16b, {%1.16b}, %2.16b" : "=w"(a) : "w"(a), "w"(($V){$C} * 0x01010101 + 0x0c080400));
  return a;)"},
       {Instruction::kDot, kFloat,
        R"(__asm__("fmla %0.8h, %1.8h, %2.8h" : "+w"(c) : "w"(a), "w"(b)); return c;)"},
       {Instruction::kSettle, kFloat,
        R"($V low;
  __asm__("fcvtl %1.4s, %0.4h; fcvtl2 %0.4s, %0.8h; faddp %0.4s, %1.4s, %0.4s" : "+w"(a), "=&w"(low));
  return a;)"},
       {Instruction::kFromHalf, kFloat,
        R"($V b; __asm__("fcvtl %0.4s, %1.4h" : "=w"(b) : "w"(a)); return b;)"},
       {Instruction::kToHalf, DType::kFloat16,
        R"($V b; __asm__("fcvtn %0.4h, %1.4s" : "=w"(b) : "w"(a)); return b;)"}});
  set.compiler_flags.emplace_back("-march=armv8.2-a+dotprod+fp16");
  set.dot = {DType::kInt8, 1};
  set.narrow_float = DType::kFloat16;
  return set;
}

InstructionSet WithMatrices() {
  InstructionSet set = Extended(
      WithDotProduct(), "i8mm", {"i8mm"},
      {{Instruction::kDotMatrices, kInt,
        R"(__asm__("smmla %0.4s, %2.16b, %1.16b" : "+w"(c) : "w"(a), "w"(b)); return c;)"}});
  set.compiler_flags.back() += "+i8mm";
  return set;
}

}  // namespace

std::vector<InstructionSet> ArmSets() {
  return {WithMatrices(), WithDotProduct(), Aarch64(), Armv7()};
}

}  // namespace hone
