// An importer reads shapes, and would take a bound for the real extent. So only the operators that
// are listed in bounded.cc ever see a value whose length depends on the data.
#pragma once

#include <string>
#include <vector>

#include "compiler/ops/node_importer.h"

namespace hone {

// Runs the operator's importer, or its form for lengths that are known only in a run.
Results ImportNode(const OnnxOperator& op, NodeImporter& node, GraphBuilder& g);

// Those that take such a value, besides all that work element by element.
std::vector<std::string> OperatorsTakingLengths();

}  // namespace hone
