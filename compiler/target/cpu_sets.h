// The CPUs' rows of the instruction tables, each family from the most capable to the least.
#pragma once

#include <vector>

#include "compiler/target/target.h"

namespace hone {

std::vector<InstructionSet> X86Sets();
std::vector<InstructionSet> ArmSets();

// `base` with more features. The new spellings come first, and so count.
InstructionSet Extended(const InstructionSet& base, const std::string& suffix,
                        const std::vector<std::string>& features, std::vector<Spelling> spellings);

}  // namespace hone
