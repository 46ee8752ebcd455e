// What a kernel and the simulated driver know of each other. Every kernel is compiled with it, so
// it includes nothing.
#pragma once

namespace simulated {

// Exported under the kernel's name and "_entry". Every parameter is a pointer.
struct Entry {
  void (*run)(void* const* arguments);
  unsigned arity;
  unsigned most_threads;
};

// Of an asm statement.
struct Operand {
  unsigned long long bits;
  void* result;
};

unsigned BlockIndex();
unsigned ThreadIndex();
char* SharedMemory();
void Barrier();
void Interpret(const char* text, const Operand* operands);

}  // namespace simulated
