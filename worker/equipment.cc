#include "worker/equipment.h"

namespace hone {

StatusOr<Equipment> Equipment::Create(const DeviceOptions& options) {
  HONE_ASSIGN_OR_RETURN(const TargetRequest request, ParseTarget(options.target));
  Command launcher;
  if (!options.launcher.empty()) {
    HONE_ASSIGN_OR_RETURN(launcher, SplitCommand(options.launcher));
  }
  auto cancelled = std::make_unique<std::atomic<bool>>(false);
  HONE_ASSIGN_OR_RETURN(
      Toolchain toolchain,
      Toolchain::Create(options.compiler, request.isa != nullptr ? request.isa->abi : nullptr));
  HONE_ASSIGN_OR_RETURN(Runner runner,
                        Runner::Build(toolchain, launcher, options.cores, cancelled.get()));
  HONE_RETURN_IF_ERROR(runner.Start());
  HONE_ASSIGN_OR_RETURN(Host device, DescribeMachine(runner.machine()));
  if (request.isa != nullptr) {
    if (!device.Supports(*request.isa))
      return BadInput("{} cannot run {} code", device.target.chip, request.isa->name);
    device.target.isa = request.isa;
  }
  Equipment equipment = {std::move(cancelled), std::move(toolchain), std::move(runner),
                         std::move(device)};
  if (!launcher.empty()) equipment.patience_seconds = 15;
  if (equipment.device.target.lanes() <= 4) equipment.patience_per_gflop = 10;
  if (equipment.device.target.emulated) equipment.patience_per_gflop = 200;
  return equipment;
}

}  // namespace hone
