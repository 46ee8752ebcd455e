#pragma once

#include <vector>

#include "cli/commands.h"
#include "cli/npz.h"

namespace hone {

// By --fill-mode. Without one, they are random, and a notice says so.
std::vector<Tensor> FillInputs(const std::string& mode, const std::vector<NamedType>& wanted);

// One tensor for each of `wanted`: from the arrays or the image of --inputs, or by --fill-mode.
StatusOr<std::vector<Tensor>> GatherInputs(const Options& options,
                                           const std::vector<NamedType>& wanted);

}  // namespace hone
