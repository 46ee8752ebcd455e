// What differs between the languages that the printer writes.
//
// In these texts, $V is a vector type, $I its integer twin, $E its element, $N its lanes, $C a
// count through them, $X a value for each, and $S the suffix of its built-in functions. $B is its
// size in bytes, $A that of an element, and $O the element's name in OpenCL. What lies between $<
// and $> is repeated for each lane $i.
#pragma once

#include <span>

#include "compiler/target/target.h"

namespace hone::ir {

struct Signature {
  Instruction instruction;
  const char* name;
  const char* result;
  const char* parameters;
  // The plain bodies, in C and for GPUs. Null where the instruction has no meaning.
  const char* on_cpu;
  const char* on_gpu;
};

const Signature& SignatureOf(Instruction instruction);

struct Dialect {
  const char* prelude;
  const char* vector_type;
  // Formats of a vector type and a value.
  const char* convert;
  const char* reinterpret;
  const char* lane;  // Of a vector and a number.
  const char* unroll;
  // Formats of a GPU kernel's head: of its threads; of a pointer's type and name, twice; and of the
  // bytes of its local memory.
  const char* kernel;
  const char* parameter;
  const char* argument;
  const char* local_memory;
  // The size of the groups in which independent parts are launched.
  int group_threads;
};

const Dialect& DialectOf(Api api);

}  // namespace hone::ir
