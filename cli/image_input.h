// A picture as a model's input: its layout, channel order, mean and scale.
#pragma once

#include "cli/commands.h"
#include "cli/npz.h"

namespace hone {

// Whether any of --mean, --scale, --std and --bgr is given.
bool HasImageFlags(const Options& options);

// The image of --inputs, in each batch row of `port`.
StatusOr<Tensor> ReadImageInput(const Options& options, const NamedType& port);

}  // namespace hone
