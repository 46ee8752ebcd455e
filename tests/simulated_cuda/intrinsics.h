// The part of CUDA C++ that hone's kernels use, for the host's compiler.
#pragma once

#include "tests/simulated_cuda/kernel.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __syncthreads simulated::Barrier
#define blockIdx (uint3{simulated::BlockIndex(), 0, 0})
#define threadIdx (uint3{simulated::ThreadIndex(), 0, 0})
#define memcpy __builtin_memcpy
#define fmaf __builtin_fmaf

struct uint3 {
  unsigned x, y, z;
};

struct alignas(16) float4 {
  float x, y, z, w;
};

struct alignas(16) int4 {
  int x, y, z, w;
};

inline int4 make_int4(int x, int y, int z, int w) { return {x, y, z, w}; }
inline int4 __ldcg(const int4* from) { return *from; }
inline void __stcg(int4* to, int4 value) { *to = value; }
inline float rint(float x) { return __builtin_rintf(x); }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline float sqrt(float x) { return __builtin_sqrtf(x); }
inline double sqrt(double x) { return __builtin_sqrt(x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float4 __ldcg(const float4* from) { return *from; }
inline void __stcg(float4* to, float4 value) { *to = value; }
inline void __threadfence() {}

inline unsigned atomicInc(unsigned* counter, unsigned most) {
  const unsigned old = *counter;
  *counter = old >= most ? 0 : old + 1;
  return old;
}

inline long __cvta_generic_to_shared(const void* pointer) {
  return static_cast<const char*>(pointer) - simulated::SharedMemory();
}

namespace simulated {

template <char kConstraint, class T>
Operand In(T value) {
  static_assert(sizeof value == (kConstraint == 'h' ? 2 : (kConstraint == 'l' ? 8 : 4)));
  static_assert(__is_same(T, float) == (kConstraint == 'f'));
  Operand operand = {};
  memcpy(&operand.bits, &value, sizeof value);
  return operand;
}

template <char kConstraint, class T>
Operand Out(T& value) {
  return {In<kConstraint>(value).bits, &value};
}

template <class... Operands>
void Asm(const char* text, Operands... given) {
  const Operand operands[] = {given..., {}};
  Interpret(text, operands);
}

template <auto kKernel, class... Pointers>
constexpr Entry EntryOf(void (*)(Pointers...), unsigned most_threads) {
  // Braces evaluate from left to right, which a call does not promise.
  struct Call {
    Call(Pointers... pointers) { kKernel(pointers...); }
  };
  return {[](void* const* next) { Call{static_cast<Pointers>(*next++)...}; }, sizeof...(Pointers),
          most_threads};
}

}  // namespace simulated
