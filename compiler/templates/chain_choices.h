// Which steps are worth running as chains.
#pragma once

#include <span>
#include <vector>

#include "compiler/program/chain.h"
#include "compiler/templates/templates.h"

namespace hone {

struct ChainChoice {
  StepRange steps;
  // The rows of a band, in order of promise. 0 leaves the steps apart.
  Shape rows;
};

// In order, with no step in two. A GPU has none.
std::vector<ChainChoice> ChainChoices(const Program& program, const Setting& setting);

// The chains that have each choice's rows at `place`, or its last. Place 0 gives the default.
std::vector<Chain> ChainsAt(std::span<const ChainChoice> choices, size_t place);

}  // namespace hone
