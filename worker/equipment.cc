#include "worker/equipment.h"

namespace hone {

StatusOr<Equipment> Equipment::Create(const DeviceOptions& options) {
  HONE_ASSIGN_OR_RETURN(const TargetRequest request, ParseTarget(options.target));
  HONE_RETURN_IF_ERROR(CheckGpuNumber(request.api, options.gpu));
  Command launcher;
  if (!options.launcher.empty()) {
    HONE_ASSIGN_OR_RETURN(launcher, SplitCommand(options.launcher));
  }
  auto cancelled = std::make_unique<std::atomic<bool>>(false);
  HONE_ASSIGN_OR_RETURN(Toolchain toolchain, Toolchain::Create(options.compiler, request.abi));
  HONE_ASSIGN_OR_RETURN(
      Runner runner, Runner::Build(toolchain, {launcher, options.cores, request.api, options.gpu},
                                   cancelled.get()));
  HONE_RETURN_IF_ERROR(runner.Start());
  HONE_ASSIGN_OR_RETURN(Host device, DescribeMachine(runner.machine()));
  if (request.api != Api::kCpu) {
    HONE_ASSIGN_OR_RETURN(device, DescribeGpu(request.api, runner.gpu(), device));
  }
  HONE_RETURN_IF_ERROR(Narrow(device, request));
  HONE_ASSIGN_OR_RETURN(std::string compiler, toolchain.KernelCompiler(request.api));
  Equipment equipment = {std::move(cancelled), std::move(toolchain), std::move(runner),
                         std::move(device), std::move(compiler)};
  if (request.api == Api::kOpenCl) equipment.patience_per_kernel = 20;
  if (!launcher.empty()) equipment.patience_seconds = 15;
  if (equipment.device.target.lanes() <= 4 && request.api != Api::kCuda)
    equipment.patience_per_gflop = 10;
  if (equipment.device.target.emulated) equipment.patience_per_gflop = 200;
  return equipment;
}

}  // namespace hone
