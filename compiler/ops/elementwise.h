#pragma once

#include "compiler/ops/node_importer.h"

namespace hone {

// An operator of one input and no attributes.
OnnxOperator Unary(const char* name, Formula (*function)(const Formula&));

}  // namespace hone
