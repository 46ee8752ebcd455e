// A chain's kernel. It has no arithmetic of its own: it calls the templates' kernels for bands of
// its steps, and moves up the rows that the next band reads again.
#pragma once

#include <memory>
#include <vector>

#include "compiler/program/chain.h"
#include "compiler/templates/templates.h"

namespace hone {

struct ChainKernel {
  struct Argument {
    int step;   // Counted from the chain's first.
    int input;  // The number after the last input's is the output's.
    // For weights.
    std::shared_ptr<const Kernel> packer = nullptr;
    int64_t packed_bytes = 0;
    std::string packing = {};  // The packer's parts and code, which say whether two pack alike.
  };

  Kernel kernel;
  std::vector<Argument> arguments;
  // Of each step, in most of its bands.
  std::vector<Schedule> schedules;
};

// `schedules` are those of the whole steps. Their bands take similar ones.
StatusOr<ChainKernel> GenerateChain(const ChainLayout& layout, int64_t rows,
                                    const std::vector<Schedule>& schedules, const Setting& setting);

}  // namespace hone
