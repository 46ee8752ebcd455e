// Reading --target, in hone's words and in TVM's.
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <map>

#include "compiler/target/target.h"

namespace hone {
namespace {

struct Alias {
  const char* isa;
  const char* core = "";
};

// Boards, and the CPUs that TVM's target strings commonly name.
const std::map<std::string, Alias>& Aliases() {
  static const auto kAliases = [] {
    std::map<std::string, Alias> all = {{"pi2", {"armv7"}},
                                        {"pi3", {"aarch64", "cortex-a53"}},
                                        {"pi4", {"aarch64", "cortex-a72"}},
                                        {"pi5", {"aarch64", "cortex-a76"}},
                                        {"arm64", {"aarch64"}},
                                        {"armhf", {"armv7"}}};
    for (const char* cpu : {"skylake-avx512", "cascadelake", "cooperlake", "icelake-client",
                            "icelake-server", "tigerlake", "sapphirerapids", "znver4", "znver5"}) {
      all[cpu] = {"x86-64-v4"};
    }
    for (const char* cpu : {"core-avx2", "haswell", "broadwell", "skylake", "alderlake", "znver1",
                            "znver2", "znver3"})
      all[cpu] = {"x86-64-v3"};
    for (const char* cpu : {"nehalem", "sandybridge", "ivybridge"}) all[cpu] = {"x86-64-v2"};
    for (const char* cpu : {"cortex-a7", "cortex-a9", "cortex-a15"}) all[cpu] = {"armv7", cpu};
    for (const char* cpu : {"cortex-a35", "cortex-a53", "cortex-a55", "cortex-a57", "cortex-a72",
                            "cortex-a73", "cortex-a75", "cortex-a76", "cortex-a78", "cortex-a78ae",
                            "neoverse-n1", "neoverse-n2", "neoverse-v1", "neoverse-v2"}) {
      all[cpu] = {"aarch64", cpu};
    }
    return all;
  }();
  return kAliases;
}

StatusOr<TargetRequest> ParseCpu(const std::string& name) {
  if (name == "native" || name == "llvm") return TargetRequest();
  const auto alias = Aliases().find(name);
  if (alias != Aliases().end())
    return TargetRequest{FindInstructionSet(alias->second.isa), alias->second.core};
  if (const InstructionSet* isa = FindInstructionSet(name)) return TargetRequest{isa};
  return BadInput("'{}' is not supported", name);
}

// `abi` is set by a triple.
StatusOr<TargetRequest> ParseOption(const std::string& word, const Abi*& abi) {
  const std::pair<std::string, std::string> option = absl::StrSplit(word, absl::MaxSplits('=', 1));
  const auto& [name, value] = option;
  if (name == "-mcpu") return ParseCpu(value);
  if (name == "-mtriple") abi = FindAbi(value);
  if (name == "-mtriple" && abi != nullptr) return TargetRequest();
  if (name == "-mattr" && !value.starts_with('-') && value.find(",-") == std::string::npos) {
    if (value.find("+avx512") != std::string::npos) return ParseCpu("x86-64-v4");
    if (value.find("+avx2") != std::string::npos) return ParseCpu("x86-64-v3");
    if (value.find("+sse4") != std::string::npos) return ParseCpu("x86-64-v2");
    return TargetRequest();
  }
  // These chose TVM's own schedules.
  if (name == "-device" || name == "-keys" || name == "-model" || word == "-mfloat-abi=hard")
    return TargetRequest();
  if (name == "-num-cores") return BadInput("give --threads in place of -num-cores");
  return BadInput("'{}' is not supported", word);
}

StatusOr<TargetRequest> Parse(const std::string& text) {
  TargetRequest chosen;
  const Abi* abi = nullptr;
  bool first = true;
  for (const auto word : absl::StrSplit(absl::AsciiStrToLower(text), ' ', absl::SkipWhitespace())) {
    HONE_ASSIGN_OR_RETURN(const TargetRequest part, std::exchange(first, false)
                                                        ? ParseCpu(std::string(word))
                                                        : ParseOption(std::string(word), abi));
    // Options add features, and the more capable sets come first.
    if (part.isa != nullptr && (chosen.isa == nullptr || part.isa < chosen.isa)) chosen = part;
  }
  if (abi == nullptr || (chosen.isa != nullptr && chosen.isa->abi == abi)) return chosen;
  if (chosen.isa != nullptr && chosen.core.empty())
    return BadInput("the CPU does not fit the triple");
  // The triple decides, as for a 64-bit core under a 32-bit system, and asks for no more than it
  // must.
  for (const InstructionSet& isa : InstructionSets()) {
    if (isa.abi == abi) chosen.isa = &isa;
  }
  return chosen;
}

}  // namespace

bool TargetRequest::Fits(const Target& target) const {
  const std::string name =
      absl::AsciiStrToLower(target.core_kind.empty() ? target.chip : target.core_kind);
  return (isa == nullptr || isa == target.isa) && name.ends_with(core);
}

StatusOr<TargetRequest> ParseTarget(const std::string& text) {
  StatusOr<TargetRequest> request = Parse(text);
  if (request.ok()) return request;
  return BadInput(
      "--target '{}': {}. The targets are native (or llvm), x86-64, x86-64-v2, x86-64-v3, "
      "x86-64-v4, aarch64, armv7, "
      "a core such as cortex-a76, pi3 to pi5, and \"llvm -mtriple=TRIPLE -mcpu=CPU\"",
      text, Message(request.status()));
}

}  // namespace hone
