// A picture as a model's input: its layout, channel order, mean and scale.
#pragma once

#include "cli/commands.h"
#include "cli/npz.h"

namespace hone {

// Whether any of --mean, --scale, --std and --bgr is given.
bool HasImageFlags(const Options& options);

// The usual slips in those flags give a result too, only a meaningless one.
Status WarnOfLikelySlips(const Options& options, const NamedType& port);

// The image, in each batch row of `port`.
StatusOr<Tensor> ReadImageInput(const Path& path, const Options& options, const NamedType& port);

}  // namespace hone
