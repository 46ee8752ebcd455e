#include "compiler/kernel/dialect.h"

#include <algorithm>
#include <array>

namespace hone::ir {
namespace {

constexpr Signature Everywhere(Instruction instruction, const char* name, const char* parameters,
                               const char* body) {
  return {instruction, name, "$V", parameters, body, body};
}

// The warp's threads pass their fragments through `x`. A thread with the number 4g + t in its warp
// holds words t and t + 4 of rows g and g + 8 of A, the same words of row g of B, and columns 2t
// and 2t + 1 of rows g and g + 8 of the result.
#define HONE_PLAIN_MMA(product)                                                       \
  "LOCAL i32* own = x + 6 * THREAD;\n"                                                \
  "  $<own[$i] = a.s$i;$>\n"                                                          \
  "  own[4] = $L ? b.s2 : b.s0;\n"                                                    \
  "  own[5] = $L ? b.s3 : b.s1;\n"                                                    \
  "  BARRIER;\n"                                                                      \
  "  for (idx word = 0; word < 8; ++word) {\n"                                        \
  "    LOCAL i32* row = x + 6 * (THREAD / 4 * 4 + word % 4) + word / 4 * 2;\n"        \
  "    LOCAL i32* column = x + 6 * (THREAD / 32 * 32 + THREAD % 4 * 8 + word % 4) + " \
  "4 + word / 4;\n"                                                                   \
  "    $<{ i32 p = row[$i / 2], q = column[$i % 2 * 24]; c.s$i += " product           \
  "; }$>\n"                                                                           \
  "  }\n"                                                                             \
  "  BARRIER;\n"                                                                      \
  "  return c;"

constexpr std::array kSignatures = {
    Everywhere(Instruction::kMulAdd, "muladd", "$V a, $V b, $V c", "return a * b + c;"),
    Signature{Instruction::kMulAddLane, "muladd_lane$L", "$V", "$V a, $V b, $V c",
              "return a * b[$L] + c;", "return a * splat_$V(b.s$L) + c;"},
    Everywhere(Instruction::kAdd, "add", "$V a, $V b", "return a + b;"),
    Everywhere(Instruction::kSub, "sub", "$V a, $V b", "return a - b;"),
    Everywhere(Instruction::kMul, "mul", "$V a, $V b", "return a * b;"),
    Signature{Instruction::kMax, "max", "$V", "$V a, $V b",
              "$I m = a > b; return ($V)((($I)a & m) | (($I)b & ~m));",
              "$<a.s$i = a.s$i > b.s$i ? a.s$i : b.s$i;$> return a;"},
    Signature{Instruction::kMin, "min", "$V", "$V a, $V b",
              "$I m = a < b; return ($V)((($I)a & m) | (($I)b & ~m));",
              "$<a.s$i = a.s$i < b.s$i ? a.s$i : b.s$i;$> return a;"},
    Signature{Instruction::kSqrt, "sqrt", "$V", "$V a",
              "for (int i = 0; i < $N; ++i) a[i] = __builtin_sqrt$S(a[i]);\n  return a;",
              "$<a.s$i = sqrt(a.s$i);$> return a;"},
    Signature{Instruction::kScaleByPower, "scale_by_power", "$V", "$V a, $V b",
              "return a * ($V)((__builtin_convertvector(b, $I) + 127) << 23);",
              "$<a.s$i *= AS_FLOAT(((i32)b.s$i + 127) << 23);$> return a;"},
    Signature{Instruction::kLoadFirst, "load_first$L", "$V", "GLOBAL const $E* p, idx n",
              "if (n >= $N) return *(const $Vu*)p;\n"
              "  $V a = {0};\n  for (int i = 0; i < n; ++i) a[i] = p[i];\n  return a;",
              "$V a = splat_$V(0);\n"
              "  if ($L > 0 && n >= $N) a = *(GLOBAL const $V*)p;\n"
              "  else if ($L < 2) { $<if ($i < n) a.s$i = p[$i];$> }\n  return a;"},
    Signature{Instruction::kStoreFirst, "store_first$L", "void", "GLOBAL $E* p, idx n, $V a",
              "if (n >= $N) *($Vu*)p = a;\n  else for (int i = 0; i < n; ++i) p[i] = a[i];",
              "if ($L > 0 && n >= $N) *(GLOBAL $V*)p = a;\n"
              "  else if ($L < 2) { $<if ($i < n) p[$i] = a.s$i;$> }"},
    Signature{Instruction::kGather, "gather", "$V", "GLOBAL const $E* p, idx n, idx stride",
              "$V a = {0};\n  for (int i = 0; i < (n < $N ? n : $N); ++i) a[i] = p[i * stride];\n"
              "  return a;",
              "$V a = splat_$V(0);\n  $<if ($i < n) a.s$i = p[$i * stride];$>\n  return a;"},
    Signature{Instruction::kScatter, "scatter", "void", "GLOBAL $E* p, idx n, idx stride, $V a",
              "for (int i = 0; i < (n < $N ? n : $N); ++i) p[i * stride] = a[i];",
              "$<if ($i < n) p[$i * stride] = a.s$i;$>"},
    Signature{Instruction::kLoadAt, "load_at", "$V", "GLOBAL const $E* p, idx n, i64x$N offsets",
              "$V a = {0};\n  for (int i = 0; i < (n < $N ? n : $N); ++i) a[i] = p[offsets[i]];\n"
              "  return a;",
              "$V a = splat_$V(0);\n  $<if ($i < n) a.s$i = p[(idx)offsets.s$i];$>\n  return a;"},
    Signature{Instruction::kSelect, "select", "$V", "$I m, $V a, $V b",
              "return ($V)((($I)a & m) | (($I)b & ~m));",
              "$<a.s$i = m.s$i ? a.s$i : b.s$i;$> return a;"},
    Signature{Instruction::kLaneNumbers, "lane_numbers", "$V", "void", "return ($V){$C};",
              "return make_$V($C);"},
    Signature{Instruction::kForgetMemory, "forget_memory", "void", "void",
              R"(__asm__ volatile("" ::: "memory");)", nullptr},
    Signature{
        Instruction::kRound, "round", "$V", "$V a",
        "$I sign = ($I)a & (i32)0x80000000;\n  $V size = ($V)(($I)a ^ sign);\n  $I small = size < "
        "0x1p23f;\n"
        "  return ($V)(((($I)(size + 0x1p23f - 0x1p23f) | sign) & small) | (($I)a & ~small));",
        "$<a.s$i = rint(a.s$i);$> return a;"},
    Signature{Instruction::kWiden, "widen", "$V", "u8x$N a",
              "return __builtin_convertvector(a, $V);", "return convert_$V(a);"},
    Signature{
        Instruction::kSaturate, "saturate", "$V", "f32x$N a",
        "$V b;\n  for (int i = 0; i < $N; ++i) b[i] = a[i] > 0 ? a[i] < 255 ? a[i] + 0x1p23f - "
        "0x1p23f : 255 : 0;\n  return b;",
        "$V b; $<b.s$i = (i32)rint(a.s$i > 0 ? a.s$i < 255 ? a.s$i : 255.f : 0.f);$> return b;"},
    Signature{Instruction::kTable, "table", "$V", "GLOBAL const u8* p, $V a",
              "return ($V){$<p[a[$i]],$>};", "$<a.s$i = p[a.s$i];$> return a;"},
    Signature{
        Instruction::kToBfloat, "to_bfloat", "$V", "f32x$N a",
        "$V b;\n  for (int i = 0; i < $N; ++i) {\n    unsigned bits = SAME_BITS(unsigned, a[i]);\n"
        "    b[i] = a[i] != a[i] ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;\n  }\n  "
        "return b;",
        nullptr},
    Signature{Instruction::kDot, "dot$L", "$V", "$I a, $I b, $V c",
              "return c + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);", nullptr},
    Signature{Instruction::kDotLane, "dot_lane$L", "$V", "$I a, $I b, $V c", nullptr,
              "$<c.s$i += DOT_BYTES(b.s$L, a.s$i);$> return c;"},
    Signature{Instruction::kDotMatrices, "dot_matrices", "$V", "$V a, $V b, $V c", nullptr,
              nullptr},
    Signature{Instruction::kSettle, "settle", "$V", "$V a", nullptr, nullptr},
    Signature{Instruction::kStack, "stack$L", "$V",
              "idx n, const u8* p, const u8* q, const u8* r, const u8* s", nullptr, nullptr},
    Signature{Instruction::kWords, "words", "$V", "u8x4 a, u8x4 b, u8x4 c, u8x4 d", nullptr,
              "return make_$V(AS_WORD(a), AS_WORD(b), AS_WORD(c), AS_WORD(d));"},
    Signature{Instruction::kFromHalf, "from_half", "$V", "f16x$N a", nullptr,
              "$V b; $<b.s$i = from_half(a.s$i);$> return b;"},
    Signature{Instruction::kToHalf, "to_half", "$V", "f32x$N a", nullptr,
              "$V b; $<b.s$i = to_half(a.s$i);$> return b;"},
    Signature{Instruction::kBarrier, "barrier", "void", "void", nullptr, "BARRIER;"},
    Signature{Instruction::kFence, "fence", "void", "void", nullptr,
              "mem_fence(CLK_GLOBAL_MEM_FENCE);"},
    Signature{Instruction::kPublish, "publish", "void", "GLOBAL $E* p, $V a", nullptr,
              "$<atomic_xchg((volatile GLOBAL i32*)p + $i, as_int(a.s$i));$>"},
    Signature{Instruction::kLoadPublished, "load_published", "$V", "GLOBAL $E* p", nullptr,
              "$V a; $<a.s$i = as_$O(atomic_or((volatile GLOBAL i32*)p + $i, 0));$> return a;"},
    Signature{Instruction::kArrive, "arrive", "i32", "GLOBAL i32* p, idx n", nullptr,
              "if (atomic_inc(p) < n - 1) return 0;\n  atomic_xchg(p, 0);\n  return 1;"},
    Signature{Instruction::kCopyAsync, "copy_async$L", "void",
              "LOCAL $E* to, GLOBAL const $E* from, int real", nullptr,
              "for (int i = 0; i < 16 / sizeof($E); ++i) to[i] = real ? from[i] : 0;"},
    Signature{Instruction::kCommitCopies, "commit_copies", "void", "void", nullptr, ""},
    Signature{Instruction::kAwaitCopies, "await_copies$L", "void", "void", nullptr, ""},
    Signature{Instruction::kLoadMatrices, "load_matrices", "$V", "LOCAL i32* x, LOCAL i32* p",
              nullptr,
              "x[THREAD] = p - x;\n  BARRIER;\n  $V a;\n"
              "  $<a.s$i = x[x[THREAD / 32 * 32 + 8 * $i + THREAD % 32 / 4] + THREAD % 4];$>\n"
              "  BARRIER;\n  return a;"},
    Signature{Instruction::kRoundToTf32, "round_to_tf32", "$V", "$V a", nullptr,
              "$<if ((a.s$i & 0x7fffffff) < 0x7f800000) a.s$i = (a.s$i + 0x1000) & -0x2000;$>\n"
              "  return a;"},
    Signature{Instruction::kMmaHalf, "mma_half$L", "$V", "LOCAL i32* x, $I a, $I b, $V c", nullptr,
              HONE_PLAIN_MMA("from_half(p) * from_half(q) + "
                             "from_half(p >> 16) * from_half(q >> 16)")},
    Signature{Instruction::kMmaTf32, "mma_tf32$L", "$V", "LOCAL i32* x, $I a, $I b, $V c", nullptr,
              HONE_PLAIN_MMA("AS_FLOAT(p) * AS_FLOAT(q)")},
    Signature{Instruction::kMmaBytes, "mma_bytes$L", "$V", "LOCAL i32* x, $I a, $I b, $V c",
              nullptr, HONE_PLAIN_MMA("DOT_BYTES(p, q)")},
};

constexpr Dialect kC = {.prelude = R"(typedef __INTPTR_TYPE__ idx;
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef __INT32_TYPE__ i32;
typedef __INT64_TYPE__ i64;
typedef unsigned short f16, b16; /* Their bits. */
typedef float f32;
typedef double f64;
#define INLINE static inline __attribute__((always_inline))
#define GLOBAL
/* Without branches, around which GCC would spill a tile's sums. */
INLINE unsigned long long first_lanes(i64 n) {
  n &= ~(n >> 63);
  return ((1ull << (n & 63)) - 1) | (63 - n) >> 63;
}
#define SAME_BITS(type, x) ((union { __typeof__(x) from; type to; }){x}).to
typedef i32 i32u __attribute__((aligned(1)));
#define FIRST_BYTES(p, n) (n >= 4 ? *(const i32u*)p : (n > 0 ? p[0] : 0) | (n > 1 ? p[1] << 8 : 0) | (n > 2 ? p[2] << 16 : 0))
#define NOT_A_NUMBER __builtin_nanf("")
#define INFINITE __builtin_inff()
#ifdef __clang__
#define SHUFFLE(mask, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#define REGISTER_OR_MEMORY "v" /* Given the choice, Clang always takes memory. */
#else
#define REGISTER_OR_MEMORY "vm"
#define SHUFFLE(mask, a, b, ...) __builtin_shuffle(a, b, (mask){__VA_ARGS__})
#endif
)",
                        .vector_type = R"(typedef $E $V __attribute__((vector_size($B)));
typedef $E $Vu __attribute__((vector_size($B), aligned($A)));
INLINE $V splat_$V($E x) { return ($V){$X}; }
)",
                        .convert = "__builtin_convertvector({1}, {0})",
                        .reinterpret = "(({}){})",
                        .lane = "{}[{}]",
                        .unroll = nullptr,
                        .kernel = nullptr,
                        .parameter = nullptr,
                        .argument = nullptr,
                        .local_memory = nullptr,
                        .group_threads = 0};

// Its vectors imitate OpenCL's.
constexpr Dialect kCuda = {
    .prelude = R"(typedef int idx;
typedef signed char i8;
typedef unsigned char u8;
typedef int i32;
typedef long long i64;
typedef unsigned short f16; /* Its bits. */
typedef float f32;
typedef double f64;
#define INLINE static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define GROUP ((idx)blockIdx.x)
#define THREAD ((idx)threadIdx.x)
#define BARRIER __syncthreads()
#define SHARED_ADDRESS(p) ((unsigned)__cvta_generic_to_shared(p))
#define AS_FLOAT __int_as_float
#define AS_WORD same_bits<i32>
#define NOT_A_NUMBER AS_FLOAT(0x7fc00000)
#define INFINITE AS_FLOAT(0x7f800000)
INLINE f32 from_half(f16 a) { f32 b; asm("cvt.f32.f16 %0, %1;" : "=f"(b) : "h"(a)); return b; }
INLINE f16 to_half(f32 a) { f16 b; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(b) : "f"(a)); return b; }
template <class T> struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Vector { T s0, s1, s2, s3; };
template <int kBytes> struct Whole { typedef i32 Type; };
template <> struct Whole<1> { typedef i8 Type; };
template <> struct Whole<8> { typedef i64 Type; };
#define LANEWISE(op, R, sign) template <class T> INLINE Vector<R> operator op(Vector<T> a, Vector<T> b) { \
  return {(R)sign(a.s0 op b.s0), (R)sign(a.s1 op b.s1), (R)sign(a.s2 op b.s2), (R)sign(a.s3 op b.s3)}; }
LANEWISE(+, T, ) LANEWISE(-, T, ) LANEWISE(*, T, ) LANEWISE(/, T, ) LANEWISE(&, T, )
LANEWISE(|, T, ) LANEWISE(^, T, ) LANEWISE(<<, T, ) LANEWISE(>>, T, )
LANEWISE(<, typename Whole<sizeof(T)>::Type, -) LANEWISE(==, typename Whole<sizeof(T)>::Type, -)
template <class R, class T> INLINE R same_bits(T a) { R b; memcpy(&b, &a, sizeof b); return b; }
)",
    .vector_type = R"(typedef Vector<$E> $V;
INLINE $V make_$V($E a, $E b, $E c, $E d) { return {a, b, c, d}; }
INLINE $V splat_$V($E x) { return {$X}; }
template <class T> INLINE $V convert_$V(Vector<T> a) { return {$<($E)a.s$i,$>}; }
template <class T> INLINE $V as_$V(Vector<T> a) { return {$<same_bits<$E>(a.s$i),$>}; }
)",
    .convert = "convert_{}({})",
    .reinterpret = "as_{}({})",
    .lane = "{}.s{}",
    .unroll = "#pragma unroll",
    .kernel = "extern \"C\" __global__ void __launch_bounds__({})",
    .parameter = "{} __restrict__ {}",
    .argument = "",
    .local_memory = "  extern __shared__ __align__(16) f32 local_memory[];\n",
    .group_threads = 128};

// A buffer has no address to add to, so an argument is a buffer and an offset.
constexpr Dialect kOpenCl = {
    .prelude = R"(#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif
typedef int idx;
typedef char i8;
typedef uchar u8;
typedef int i32;
typedef long i64;
typedef ushort f16; /* Its bits. */
typedef float f32;
#define INLINE static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define GROUP ((idx)get_group_id(0))
#define THREAD ((idx)get_local_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define AS_FLOAT as_float
#define AS_WORD as_int
INLINE i32 DOT_BYTES(i32 codes, i32 weights) {
  int4 terms = convert_int4(as_uchar4(codes)) * convert_int4(as_char4(weights));
  return terms.s0 + terms.s1 + terms.s2 + terms.s3;
}
#define NOT_A_NUMBER NAN
#define INFINITE INFINITY
INLINE f32 from_half(f16 a) { return vload_half(0, (const __private half*)&a); }
INLINE f16 to_half(f32 a) { f16 b; vstore_half_rte(a, 0, (__private half*)&b); return b; }
)",
    .vector_type = R"(typedef $O$N $V;
#define make_$V(a, b, c, d) (($V)(a, b, c, d))
#define splat_$V(x) (($V)(($E)(x)))
#define convert_$V convert_$O$N
#define as_$V as_$O$N
)",
    .convert = "convert_{}({})",
    .reinterpret = "as_{}({})",
    .lane = "{}.s{}",
    .unroll = nullptr,
    .kernel = "__kernel __attribute__((reqd_work_group_size({}, 1, 1))) void",
    .parameter = "GLOBAL char* restrict {1}_buffer, long {1}_offset",
    .argument = "  {0} {1} = ({0})({1}_buffer + {1}_offset);\n",
    .local_memory = "  LOCAL f32 local_memory[{} / 4] __attribute__((aligned(32)));\n",
    .group_threads = 64};

}  // namespace

const Signature& SignatureOf(Instruction instruction) {
  return *std::ranges::find(kSignatures, instruction, &Signature::instruction);
}

const Dialect& DialectOf(Api api) {
  return api == Api::kCpu ? kC : (api == Api::kCuda ? kCuda : kOpenCl);
}

}  // namespace hone::ir
