#pragma once

#include "bench/replay/recording.h"
#include "worker/equipment.h"

namespace hone {

// Checks and times every schedule of a blank recording, and then times the leaders again.
Status MeasureSpace(Equipment& equipment, Recording& recording);

}  // namespace hone
