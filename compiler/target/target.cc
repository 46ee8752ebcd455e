#include "compiler/target/target.h"

#include <algorithm>
#include <array>

#include "compiler/target/cpu_sets.h"

namespace hone {
namespace {

constexpr int64_t kKib = 1024;

}  // namespace

const std::array<Abi, 3>& Abis() {
  // A 32-bit Raspberry Pi OS compiles for plain ARMv6, which lacks the 64-bit atomics of the pool.
  static const std::array<Abi, 3> kAbis = {
      {{"x86_64-linux-gnu", "x86_64", {}, {32 * kKib, 512 * kKib, 16384 * kKib}},
       {"aarch64-linux-gnu", "aarch64", {}, {32 * kKib, 512 * kKib, 1024 * kKib}},
       {"arm-linux-gnueabihf",
        "arm",
        {"-marm", "-march=armv6k", "-mfpu=vfp"},
        {32 * kKib, 256 * kKib, 512 * kKib}}}};
  return kAbis;
}

InstructionSet Extended(const InstructionSet& base, const std::string& suffix,
                        const std::vector<std::string>& features, std::vector<Spelling> spellings) {
  InstructionSet set = base;
  set.name += "+" + suffix;
  set.cpu_features.insert(set.cpu_features.end(), features.begin(), features.end());
  set.spellings.insert(set.spellings.begin(), spellings.begin(), spellings.end());
  return set;
}

const std::vector<InstructionSet>& InstructionSets() {
  static const std::vector<InstructionSet> kSets = [] {
    std::vector<InstructionSet> sets = X86Sets();
    std::ranges::move(ArmSets(), std::back_inserter(sets));
    return sets;
  }();
  return kSets;
}

const InstructionSet& InstructionSet::base() const {
  const size_t plus = name.find('+');
  return plus == std::string::npos ? *this : *FindInstructionSet(name.substr(0, plus));
}

const InstructionSet* FindInstructionSet(const std::string& name) {
  const auto found = std::ranges::find(InstructionSets(), name, &InstructionSet::name);
  return found == InstructionSets().end() ? nullptr : &*found;
}

const char* Name(Api api) {
  constexpr std::array kNames = {"cpu", "cuda", "opencl"};
  return kNames.at(static_cast<size_t>(api));
}

const Abi* FindAbi(const std::string& triple) {
  const bool soft_float = triple.ends_with("eabi");
  if (triple.find("linux") == std::string::npos || soft_float) return nullptr;
  for (const Abi& abi : Abis()) {
    if (triple.starts_with(abi.architecture)) return &abi;
  }
  return nullptr;
}

const char* InstructionSet::Spell(Instruction instruction, DType dtype) const {
  for (const Spelling& spelling : spellings) {
    if (spelling.instruction == instruction && spelling.dtype == dtype) return spelling.body;
  }
  return nullptr;
}

std::string Target::key() const {
  return fmt::format("{}{}{}{}/{}{}", emulated ? "emulated " : "", chip,
                     core_kind.empty() ? "" : ":", core_kind, isa->name,
                     isa->gpu() ? "/" + isa->abi->architecture : "");
}

}  // namespace hone
