#pragma once

#include <vector>

#include "cli/commands.h"
#include "cli/npz.h"

namespace hone {

// One tensor for each of `wanted`: from the arrays or the image of --inputs, or by --fill-mode.
StatusOr<std::vector<Tensor>> GatherInputs(const Options& options,
                                           const std::vector<NamedType>& wanted);

}  // namespace hone
