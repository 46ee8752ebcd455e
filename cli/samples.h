#pragma once

#include "cli/commands.h"
#include "cli/npz.h"
#include "quantizer/quantizer.h"

namespace hone {

// Those of --calibration: stacked arrays, or a folder of images. It keeps a reference to `options`.
StatusOr<Samples> OpenSamples(const Options& options, const std::vector<NamedType>& wanted);

}  // namespace hone
