// Reading --target, in hone's words and in TVM's.
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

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
                                        {"pi5", {"aarch64+dotprod", "cortex-a76"}},
                                        {"arm64", {"aarch64"}},
                                        {"armhf", {"armv7"}}};
    all["skylake-avx512"] = {"x86-64-v4"};
    for (const char* cpu : {"cascadelake", "icelake-client", "icelake-server", "tigerlake"})
      all[cpu] = {"x86-64-v4+vnni"};
    for (const char* cpu : {"cooperlake", "sapphirerapids", "znver4", "znver5"})
      all[cpu] = {"x86-64-v4+vnni+bf16"};
    all["alderlake"] = {"x86-64-v3+vnni"};
    for (const char* cpu :
         {"core-avx2", "haswell", "broadwell", "skylake", "znver1", "znver2", "znver3"})
      all[cpu] = {"x86-64-v3"};
    for (const char* cpu : {"nehalem", "sandybridge", "ivybridge"}) all[cpu] = {"x86-64-v2"};
    for (const char* cpu : {"cortex-a7", "cortex-a9", "cortex-a15"}) all[cpu] = {"armv7", cpu};
    for (const char* cpu : {"cortex-a35", "cortex-a53", "cortex-a57", "cortex-a72", "cortex-a73"})
      all[cpu] = {"aarch64", cpu};
    for (const char* cpu :
         {"cortex-a55", "cortex-a75", "cortex-a76", "cortex-a78", "cortex-a78ae", "neoverse-n1"})
      all[cpu] = {"aarch64+dotprod", cpu};
    for (const char* cpu : {"neoverse-n2", "neoverse-v1", "neoverse-v2"})
      all[cpu] = {"aarch64+dotprod+i8mm", cpu};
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
    for (const auto& [feature, isa] : {std::pair{"+avx512bf16", "x86-64-v4+vnni+bf16"},
                                       {"+avx512vnni", "x86-64-v4+vnni"},
                                       {"+avx512", "x86-64-v4"},
                                       {"+avxvnni", "x86-64-v3+vnni"},
                                       {"+avx2", "x86-64-v3"},
                                       {"+sse4", "x86-64-v2"},
                                       {"+i8mm", "aarch64+dotprod+i8mm"},
                                       {"+dotprod", "aarch64+dotprod"}}) {
      if (value.find(feature) != std::string::npos) return ParseCpu(isa);
    }
    return TargetRequest();
  }
  // These chose TVM's own schedules.
  if (name == "-device" || name == "-keys" || name == "-model" || word == "-mfloat-abi=hard")
    return TargetRequest();
  if (name == "-num-cores") return BadInput("give --threads in place of -num-cores");
  return BadInput("'{}' is not supported", word);
}

Status ParseGpuOption(const std::string& word, TargetRequest& request) {
  const std::pair<std::string, std::string> option = absl::StrSplit(word, absl::MaxSplits('=', 1));
  const auto& [name, value] = option;
  if (name == "-arch" && request.api == Api::kCuda) {
    // The suffix unlocks instructions that hone does not use.
    const std::string plain(absl::StripSuffix(value, "a"));
    const InstructionSet* isa = FindGpuInstructionSet(plain, Abis()[0].name);
    if (isa != nullptr && isa->api == Api::kCuda) {
      request.architecture = isa->architecture;
      return OkStatus();
    }
    return BadInput("-arch must be sm_75, sm_80, sm_86, sm_87, sm_89, sm_90, sm_100 or sm_120");
  }
  if (name == "-mtriple") request.abi = FindAbi(value);
  if (name == "-mtriple" && request.abi != nullptr) return OkStatus();
  // TVM's hints, and limits that hone asks the device for.
  for (const char* ignored : {"-device", "-keys", "-model", "-max_num_threads", "-thread_warp_size",
                              "-max_threads_per_block", "-max_shared_memory_per_block"}) {
    if (name == ignored) return OkStatus();
  }
  return BadInput("'{}' is not supported", word);
}

std::optional<TargetRequest> GpuNamed(const std::string& name) {
  if (name == "cuda") return TargetRequest{.api = Api::kCuda};
  if (name == "opencl") return TargetRequest{.api = Api::kOpenCl};
  if (name == "jetson-orin")
    return TargetRequest{.api = Api::kCuda, .architecture = 87, .abi = FindAbi("aarch64-linux")};
  return std::nullopt;
}

StatusOr<TargetRequest> Parse(const std::string& text) {
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(text), ' ', absl::SkipWhitespace());
  if (std::optional<TargetRequest> gpu = words.empty() ? std::nullopt : GpuNamed(words[0])) {
    for (size_t index = 1; index < words.size(); ++index)
      HONE_RETURN_IF_ERROR(ParseGpuOption(words[index], *gpu));
    return *gpu;
  }
  TargetRequest chosen;
  const Abi* abi = nullptr;
  for (const std::string& word : words) {
    HONE_ASSIGN_OR_RETURN(const TargetRequest part,
                          &word == words.data() ? ParseCpu(word) : ParseOption(word, abi));
    // Options add features, and the more capable sets come first.
    if (part.isa != nullptr && (chosen.isa == nullptr || part.isa < chosen.isa)) chosen = part;
  }
  if (chosen.isa != nullptr) chosen.abi = chosen.isa->abi;
  if (abi == nullptr || chosen.abi == abi) return chosen;
  if (chosen.isa != nullptr && chosen.core.empty() &&
      (chosen.abi == Abis().data() || chosen.isa == &chosen.isa->base()))
    return BadInput("the CPU does not fit the triple");
  // The triple decides, as for a 64-bit core under a 32-bit system, and asks for no more than it
  // must.
  for (const InstructionSet& isa : InstructionSets()) {
    if (isa.abi == abi) chosen.isa = &isa;
  }
  chosen.abi = abi;
  return chosen;
}

}  // namespace

bool TargetRequest::Fits(const Target& target) const {
  const std::string name =
      absl::AsciiStrToLower(target.core_kind.empty() ? target.chip : target.core_kind);
  const bool extends =
      isa != nullptr && isa->abi != Abis().data() && target.isa->name.starts_with(isa->name);
  return api == target.isa->api && (isa == nullptr || isa == target.isa || extends) &&
         name.ends_with(core) && (architecture == 0 || architecture == target.isa->architecture) &&
         (abi == nullptr || abi == target.isa->abi);
}

StatusOr<Target> TargetRequest::Generic(const Abi& host) const {
  if (isa != nullptr) return Target{isa};
  if (api == Api::kCpu) return BadInput("the log has no records; name a device or a target");
  if (api == Api::kCuda && architecture == 0) {
    return BadInput(
        "there is no CUDA GPU in the records, and none here that hone can use (`hone doctor "
        "--target "
        "cuda` says why); name its architecture, as in --target "
        "\"cuda -arch=sm_90\"");
  }
  const std::string& on = abi != nullptr ? abi->name : host.name;
  const InstructionSet* found =
      FindGpuInstructionSet(api == Api::kCuda ? fmt::format("sm_{}", architecture) : "opencl", on);
  if (found == nullptr) return BadInput("there is no CUDA for {}", on);
  return Target{found};
}

StatusOr<TargetRequest> ParseTarget(const std::string& text) {
  StatusOr<TargetRequest> request = Parse(text);
  if (request.ok()) return request;
  return BadInput(
      "--target '{}': {}. The targets are native (or llvm), x86-64, x86-64-v2, x86-64-v3, "
      "x86-64-v4, aarch64, armv7, those with extensions as in x86-64-v4+vnni+bf16 and "
      "aarch64+dotprod+i8mm, a core such as cortex-a76, pi3 to pi5, "
      "\"llvm -mtriple=TRIPLE -mcpu=CPU\", cuda, \"cuda -arch=sm_90\", jetson-orin and opencl",
      text, Message(request.status()));
}

}  // namespace hone
