#include "compiler/target/host.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstring>

namespace hone {
namespace {

template <size_t kSize>
std::string TextOf(const char (&field)[kSize]) {
  return {field, strnlen(field, kSize)};
}

StatusOr<hone_machine> Probe(const std::string& cores) {
  hone_machine machine = {};
  if (const char* error = hone_probe("", cores.c_str(), &machine))
    return BadInput("--cores '{}' {}", cores, error);
  return machine;
}

}  // namespace

bool Host::Supports(const InstructionSet& isa) const {
  return isa.abi == target.isa->abi &&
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
