#include "compiler/target/host.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/text.h"

namespace hone {
namespace {

template <size_t kSize>
std::string TextOf(const char (&field)[kSize]) {
  return {field, strnlen(field, kSize)};
}

// On its own major version, from its minor version up. Orin is promised only its own.
bool CubinRuns(int64_t code, int64_t gpu) {
  constexpr int64_t kOrin = 87;
  return code <= gpu && code / 10 == gpu / 10 && (code == kOrin) == (gpu == kOrin);
}

StatusOr<hone_machine> Probe(const std::string& cores) {
  hone_machine machine = {};
  if (const char* error = hone_probe("", cores.c_str(), &machine))
    return BadInput("--cores '{}' {}", cores, error);
  return machine;
}

}  // namespace

bool Host::Supports(const InstructionSet& isa) const {
  return isa.abi == target.isa->abi && isa.api == target.isa->api &&
         CubinRuns(isa.architecture, target.isa->architecture) &&
         std::ranges::all_of(isa.cpu_features, [&](const std::string& feature) {
           return std::ranges::count(features, feature) > 0;
         });
}

StatusOr<Host> DescribeMachine(const hone_machine& machine) {
  Host host = {{nullptr, TextOf(machine.chip), TextOf(machine.core_kind), machine.emulated != 0},
               static_cast<int>(machine.threads),
               absl::StrSplit(TextOf(machine.features), ' ', absl::SkipEmpty()),
               TextOf(machine.id)};
  for (const InstructionSet& isa : InstructionSets()) {
    host.target.isa = &isa;
    if (isa.abi->name != TextOf(machine.abi) || !host.Supports(isa)) continue;
    host.target.caches = isa.abi->typical_caches;
    if (std::ranges::min(machine.caches) > 0) {
      host.target.caches = {machine.caches[0], machine.caches[1], machine.caches[2]};
    }
    return host;
  }
  return Failure("{} under {} has no vector instructions that hone can use", host.target.chip,
                 TextOf(machine.abi));
}

StatusOr<Host> ProbeHost(const std::string& cores) {
  HONE_ASSIGN_OR_RETURN(const hone_machine machine, Probe(cores));
  return DescribeMachine(machine);
}

StatusOr<Host> DescribeGpu(Api api, const hone_gpu_info& gpu, const Host& machine) {
  constexpr int64_t kLeastCacheBytes = int64_t{64} << 10;
  const std::string name = Printable(std::string(absl::StripAsciiWhitespace(TextOf(gpu.name))));
  const auto isa = std::ranges::find_if(GpuInstructionSets(), [&](const InstructionSet& each) {
    return each.api == api && each.abi == machine.target.isa->abi &&
           CubinRuns(each.architecture, gpu.architecture);
  });
  if (isa == GpuInstructionSets().end()) {
    return Failure("{} is sm_{}, and hone supports sm_75 to sm_90, sm_100 and sm_120", name,
                   gpu.architecture);
  }
  Host host = {.target = {&*isa, name, "", machine.target.emulated || name.starts_with("Oclgrind")},
               .features = {},
               .id = machine.id};
  host.target.gpu = {gpu.units,
                     gpu.group_threads,
                     gpu.local_bytes,
                     std::max(gpu.cache_bytes, kLeastCacheBytes),
                     (gpu.traits & HONE_GPU_LOCAL_MEMORY) != 0,
                     (gpu.traits & HONE_GPU_SOFTWARE) != 0};
  HONE_RETURN_IF_ERROR(Annotate(CheckGpu(host.target.gpu), name));
  if ((gpu.traits & (HONE_GPU_INTEGRATED | HONE_GPU_SOFTWARE)) == 0)
    host.id = api == Api::kCuda ? TextOf(gpu.id) : fmt::format("{}/{}", host.id, TextOf(gpu.id));
  return host;
}

Status CheckGpuNumber(Api api, int gpu) {
  if (api != Api::kCpu || gpu == 0) return OkStatus();
  return BadInput("--gpu {} needs --target cuda or opencl", gpu);
}

StatusOr<Host> ProbeGpu(Api api, int index) {
  HONE_ASSIGN_OR_RETURN(const Host machine, ProbeHost());
  const hone_gpu_driver& driver = api == Api::kCuda ? hone_cuda_driver : hone_opencl_driver;
  hone_gpu* opened = nullptr;
  hone_error error;
  const int status = driver.open(index, nullptr, &opened, &error);
  const std::unique_ptr<hone_gpu, void (*)(hone_gpu*)> gpu(opened, driver.close);
  if (status == HONE_BAD_ARGUMENT) return BadInput("{}", error.message);
  if (status != HONE_OK) return Failure("{}", error.message);
  return DescribeGpu(api, *driver.info(opened), machine);
}

Status Narrow(Host& device, const TargetRequest& request) {
  if (request.isa == nullptr && request.architecture == 0 && request.abi == nullptr)
    return OkStatus();
  const InstructionSet* isa = device.target.isa;
  if (request.isa != nullptr || request.architecture != 0) {
    HONE_ASSIGN_OR_RETURN(const Target wanted, request.Generic(*isa->abi));
    isa = wanted.isa;
  }
  if (request.abi != nullptr && request.abi != isa->abi)
    return BadInput("this machine cannot run {} code", request.abi->name);
  if (!device.Supports(*isa))
    return BadInput("{} cannot run {} code", device.target.chip, isa->name);
  device.target.isa = isa;
  return OkStatus();
}

bool HostSupports(const InstructionSet& isa) {
  const StatusOr<Host> host = ProbeHost();
  return host.ok() && host->Supports(isa);
}

Status RestrictToCores(const std::string& cores) {
  HONE_ASSIGN_OR_RETURN(const hone_machine machine, Probe(cores));
  if (hone_confine(&machine) != 0) return Failure("--cores '{}': {}", cores, ErrorText(errno));
  return OkStatus();
}

}  // namespace hone
