#include "compiler/module/host_model.h"

#include <limits>

#include "compiler/module/compile.h"
#include "compiler/passes/passes.h"
#include "compiler/target/host.h"

namespace hone {

StatusOr<std::unique_ptr<LoadedModule>> CompileForHost(Graph graph) {
  Optimize(graph);
  Program program = Lower(std::exchange(graph, {}));
  HONE_ASSIGN_OR_RETURN(const Host host, ProbeHost());
  HONE_ASSIGN_OR_RETURN(Toolchain toolchain, Toolchain::Create());
  const Setting setting = MakeSetting(host.target, host.threads, program.weight_bytes());
  // Chains take longer to build than they would save in a few runs.
  const Schedules schedules = {.chains = std::vector<Chain>()};
  HONE_ASSIGN_OR_RETURN(const CompiledModule module,
                        CompileModule(std::move(program), schedules, setting, "model", toolchain,
                                      toolchain, {std::numeric_limits<double>::infinity()}));
  HONE_ASSIGN_OR_RETURN(Descriptor file, OpenForReading(module.library));
  return LoadedModule::Load(std::move(file));
}

StatusOr<std::vector<Tensor>> RunOnce(LoadedModule& module, std::vector<Tensor> inputs) {
  module.Bind(std::move(inputs));
  HONE_RETURN_IF_ERROR(module.Run());
  return module.TakeOutputs();
}

}  // namespace hone
