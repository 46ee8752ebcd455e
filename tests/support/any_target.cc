#include "tests/support/any_target.h"

#include "worker/rig.h"

namespace hone {

bool IsEmulated(const std::string& isa) {
  return isa.starts_with("aarch64") || isa.starts_with("armv7");
}

bool CanRun(const std::string& isa) {
  if (isa == "cuda") return ProbeGpu(Api::kCuda, 0).ok();
  return isa == "opencl" || IsEmulated(isa) || HostSupports(*FindInstructionSet(isa));
}

Equipment EquipmentFor(const std::string& isa) {
  if (!IsEmulated(isa)) return Must(Equipment::Create({.target = isa}));
  const std::map<std::string, std::string> oldest_cores = {
      {"armv7", "cortex-a9"}, {"aarch64", "cortex-a53"}, {"aarch64+dotprod", "cortex-a76"}};
  const std::string name = isa.substr(0, isa.find(" as max"));
  const Abi& abi = *FindInstructionSet(name)->abi;
  const std::string launcher =
      fmt::format("qemu-{} -L /usr/{} -cpu {}", abi.architecture, abi.name,
                  oldest_cores.contains(isa) ? oldest_cores.at(isa) : "max");
  return Must(Equipment::Create({.target = name, .launcher = launcher}));
}

std::vector<Tensor> RunWith(const std::string& isa, const Graph& graph,
                            const std::vector<Tensor>& inputs, const Schedules& schedules) {
  const Program program = ProgramOf(graph);
  std::vector<std::string> contents;
  contents.reserve(program.buffers.size());
  for (const Buffer& buffer : program.buffers)
    contents.push_back(buffer.data ? buffer.data->bytes() : "");
  for (size_t index = 0; index < inputs.size(); ++index)
    contents[program.inputs[index].buffer] = inputs[index].bytes();

  Equipment equipment = EquipmentFor(isa);
  equipment.patience_seconds = 60;
  const Setting setting = MakeSetting(equipment.device.target, 3, 0);
  Rig rig(equipment, program, setting, contents);
  EXPECT_EQ(rig.Build({schedules}), OkStatus());
  const std::vector<std::string> outputs = Must(rig.Run(0));
  if (!rig.ok(0)) throw std::runtime_error(rig.result(0).reason());
  std::vector<Tensor> tensors;
  tensors.reserve(outputs.size());
  for (const std::string& bytes : outputs)
    tensors.emplace_back(program.outputs[tensors.size()].type, bytes);
  return tensors;
}

}  // namespace hone
