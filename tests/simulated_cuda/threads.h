// Runs a kernel, one block at a time, with each thread as a fibre.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "tests/simulated_cuda/kernel.h"
#include "tests/simulated_cuda/result.h"

namespace simulated {

inline constexpr unsigned kWarpSize = 32;

struct Launch {
  const Entry* entry;
  int architecture;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  std::vector<void*> arguments;
};

Result Run(const Launch& launch);

// The rest is for the thread that is running.

const Launch& CurrentLaunch();

// Ends the launch.
[[noreturn]] void Fault(Result result);

// Waits for the whole warp to come here, and then has `instruction` run once for all its lanes.
using Lanes = std::array<const Operand*, kWarpSize>;
void RunInWarp(void (*instruction)(const Lanes&), const Operand* operands);

// Its asynchronous copies that have not landed, by group. The last group is not yet committed.
struct Copy {
  char* to;
  std::array<char, 16> bytes;
};
std::deque<std::vector<Copy>>& PendingCopies();

}  // namespace simulated
