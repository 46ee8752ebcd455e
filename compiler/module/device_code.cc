#include "compiler/module/device_code.h"

#include <absl/strings/str_replace.h>

#include <algorithm>

#include "base/ids.h"
#include "base/numbers.h"
#include "compiler/kernel/printer.h"

namespace hone {
namespace {

std::string Digest(const std::string& text) { return Fingerprint(text).substr(0, 16); }

// Only what an address is a multiple of matters to the code.
ir::Placement PlacementOf(const KernelCall& call, const Phase& phase) {
  ir::Placement placement = {phase.parts, call.kernel->scratch_bytes};
  for (const Address& address : call.arguments)
    placement.offsets.push_back(address.offset % ir::Multiples::kMost);
  return placement;
}

}  // namespace

std::string DeviceCode::AddFile(const std::string& stem, const std::string& text) {
  const std::string name = stem + (isa_.api == Api::kCuda ? ".cu" : ".cl");
  const auto [entry, added] = symbols_.try_emplace(name, "hone_code_" + stem);
  if (added) files_.push_back({name, text, isa_.compiler_flags});
  return entry->second;
}

std::string DeviceCode::AddModule(const std::string& name, const Executable& executable) {
  const bool cuda = isa_.api == Api::kCuda;
  ir::Printer shared(isa_);
  std::string shared_text;
  std::map<std::pair<const Phase*, Shape>, std::string> names;
  std::map<std::string, size_t> code_numbers;  // By the kernel's name.
  std::vector<std::string> codes;
  std::vector<std::string> launches;
  int64_t counters = 0;
  for (const KernelCall& call : executable.calls) {
    counters = std::max(counters, call.kernel->counters);
    for (const Phase& phase : call.kernel->phases) {
      const ir::Placement placement = PlacementOf(call, phase);
      std::string& kernel = names[{&phase, placement.offsets}];
      if (kernel.empty()) {
        ir::Printer own(isa_);
        std::string text = (cuda ? own : shared).Print(phase.function, placement);
        kernel = fmt::format("{}_{}", phase.name, Digest(text));
        text = "\n" + absl::StrReplaceAll(text, {{ir::Printer::kName, kernel}});
        const bool added = code_numbers.emplace(kernel, codes.size()).second;
        if (added && cuda) codes.push_back(AddFile(kernel, own.Prelude() + text));
        if (added && !cuda) shared_text += text;
      }
      const int64_t together = phase.function.threads;
      const int64_t threads = together > 0 ? together : ir::DialectOf(isa_.api).group_threads;
      launches.push_back(fmt::format("\"{}\", {}, {}, {}, {}, {}", kernel, code_numbers[kernel],
                                     call.arguments.size(),
                                     together > 0 ? phase.parts : CeilDiv(phase.parts, threads),
                                     threads, phase.function.local_bytes));
    }
  }
  if (!cuda) codes = {AddFile("kernels_" + Digest(shared_text), shared.Prelude() + shared_text)};
  return fmt::format(
      R"({0}{1}static const hone_gpu_program {2}_gpu = {{
    &hone_{3}_driver, {4}, {5}, {6:d}, {7}, {2}_codes, {2}_launches, {8}}};
)",
      CArray("char* const", name + "_codes", codes),
      CArray("hone_launch", name + "_launches", launches), name, Name(isa_.api), isa_.architecture,
      cuda ? "HONE_NVRTC_VERSION" : "0", shared.uses_float64(), codes.size(),
      counters * SizeOf(DType::kInt32));
}

std::string DeviceCode::Embedding() const {
  constexpr int kAlignment = 64;
  std::string text = "#include \"runtime/gpu/driver.h\"\n\n";
  for (const auto& [file, symbol] : symbols_)
    text += Embedded(symbol, isa_.api == Api::kCuda ? file + "bin" : file, kAlignment);
  return text;
}

}  // namespace hone
