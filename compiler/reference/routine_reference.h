#pragma once

#include <vector>

#include "compiler/graph/routine.h"

namespace hone {

// The operands must pass CheckRoutine.
Tensor RoutineReference(const Routine& routine, const std::vector<Tensor>& inputs,
                        const TensorType& output);

}  // namespace hone
