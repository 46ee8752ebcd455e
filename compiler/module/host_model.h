#pragma once

#include <memory>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/module/loaded_module.h"

namespace hone {

// Compiles a graph for this machine's CPU with default schedules, and loads it.
StatusOr<std::unique_ptr<LoadedModule>> CompileForHost(Graph graph);

StatusOr<std::vector<Tensor>> RunOnce(LoadedModule& module, std::vector<Tensor> inputs);

}  // namespace hone
