// The text form of a single conv, as --conv2d takes it and `hone tasks` prints it.
#pragma once

#include <optional>
#include <string>

#include "compiler/graph/graph.h"
#include "compiler/program/workload.h"

namespace hone {

struct ConvSpec {
  // One conv, whose weights and other operands are inputs.
  Graph graph;
  // Whether the weights are to be timed as out of cache, if the text says.
  std::optional<bool> cold_weights;
  Precision precision = Precision::kFp32;
};

StatusOr<ConvSpec> ParseConvSpec(const std::string& text);

// Leaves out a prologue or epilogue that a SPEC has no words for.
std::string WriteConvSpec(const Workload& workload, bool cold_weights);

}  // namespace hone
