// How far a module's outputs are from what they should be.
#pragma once

#include <vector>

#include "cli/commands.h"
#include "cli/npz.h"
#include "compiler/graph/graph.h"
#include "compiler/program/workload.h"
#include "proto/report.pb.h"

namespace hone {

// Compares with the reference interpreter, and adds the errors and the verdict to `report`.
Status CheckOutputs(const Graph& reference, const std::vector<Tensor>& inputs,
                    const std::vector<Tensor>& outputs, Precision precision,
                    proto::RunReport& report);

// The largest relative L2 error of the float outputs, against the command's model in float32.
StatusOr<double> ErrorAgainstFloat32(const Options& options, const std::vector<Tensor>& inputs,
                                     const std::vector<Tensor>& outputs);

}  // namespace hone
