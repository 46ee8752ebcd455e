#include "compiler/target/target.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>

namespace hone {
namespace {

constexpr DType kFloat = DType::kFloat32;

std::vector<Spelling> WithAvxArithmetic(std::vector<Spelling> spellings) {
  spellings.insert(
      spellings.end(),
      {{Instruction::kMulAdd, kFloat,
        R"(__asm__("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b)); return c;)"},
       {Instruction::kMax, kFloat,
        R"(__asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b)); return a;)"},
       {Instruction::kMin, kFloat,
        R"(__asm__("vminps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b)); return a;)"},
       {Instruction::kSqrt, kFloat, R"(__asm__("vsqrtps %1, %0" : "=v"(a) : "v"(a)); return a;)"}});
  return spellings;
}

InstructionSet Avx512() {
  return {"x86-64-v4",
          64,
          32,
          {"avx2", "fma", "bmi2", "avx512f", "avx512bw", "avx512dq", "avx512vl"},
          {"-mavx2", "-mfma", "-mprfchw", "-mbmi2", "-mavx512f", "-mavx512bw", "-mavx512dq",
           "-mavx512vl"},
          WithAvxArithmetic(
              {{Instruction::kScaleByPower, kFloat,
                R"(__asm__("vscalefps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b)); return a;)"},
               {Instruction::kLoadFirst, kFloat,
                R"(f32x16 a; unsigned short mask = n >= 16 ? 0xffff : n > 0 ? (1 << n) - 1 : 0;
  __asm__("vmovups %1, %0%{%2%}%{z%}" : "=v"(a) : "m"(*(const f32x16u*)p), "Yk"(mask));
  return a;)"},
               {Instruction::kStoreFirst, kFloat,
                R"(unsigned short mask = n >= 16 ? 0xffff : n > 0 ? (1 << n) - 1 : 0;
  __asm__("vmovups %1, %0%{%2%}" : "+m"(*(f32x16u*)p) : "v"(a), "Yk"(mask));)"}})};
}

InstructionSet Avx2() {
  // Masked stores are slow on some chips, so whole vectors take a branch around them.
  return {"x86-64-v3",
          32,
          16,
          {"avx2", "fma"},
          {"-mavx2", "-mfma", "-mprfchw"},
          WithAvxArithmetic(
              {{Instruction::kLoadFirst, kFloat,
                R"(f32x8 a; i32x8 mask = (i32x8){0, 1, 2, 3, 4, 5, 6, 7} < (int)(n < 8 ? n : 8);
  __asm__("vmaskmovps %1, %2, %0" : "=x"(a) : "m"(*(const f32x8u*)p), "x"(mask));
  return a;)"},
               {Instruction::kStoreFirst, kFloat,
                R"(if (n >= 8) { *(f32x8u*)p = a; return; }
  i32x8 mask = (i32x8){0, 1, 2, 3, 4, 5, 6, 7} < (int)n;
  __asm__("vmaskmovps %1, %2, %0" : "+m"(*(f32x8u*)p) : "x"(a), "x"(mask));)"}})};
}

// The level of each CPU that TVM's target strings commonly name.
const std::map<std::string, std::string>& CpuLevels() {
  static const std::map<std::string, std::string> kLevels = {
      {"skylake-avx512", "x86-64-v4"}, {"cascadelake", "x86-64-v4"},    {"cooperlake", "x86-64-v4"},
      {"icelake-client", "x86-64-v4"}, {"icelake-server", "x86-64-v4"}, {"tigerlake", "x86-64-v4"},
      {"sapphirerapids", "x86-64-v4"}, {"znver4", "x86-64-v4"},         {"znver5", "x86-64-v4"},
      {"core-avx2", "x86-64-v3"},      {"haswell", "x86-64-v3"},        {"broadwell", "x86-64-v3"},
      {"skylake", "x86-64-v3"},        {"alderlake", "x86-64-v3"},      {"znver1", "x86-64-v3"},
      {"znver2", "x86-64-v3"},         {"znver3", "x86-64-v3"},         {"nehalem", "x86-64-v2"},
      {"sandybridge", "x86-64-v2"},    {"ivybridge", "x86-64-v2"}};
  return kLevels;
}

// Null stands for the local machine.
StatusOr<const InstructionSet*> ParseCpu(const std::string& name) {
  if (name == "native" || name == "llvm") return nullptr;
  const auto level = CpuLevels().find(name);
  const InstructionSet* isa = FindInstructionSet(level == CpuLevels().end() ? name : level->second);
  if (isa == nullptr) return BadInput("'{}' is not supported", name);
  return isa;
}

StatusOr<const InstructionSet*> ParseOption(const std::string& word) {
  const std::pair<std::string, std::string> option = absl::StrSplit(word, absl::MaxSplits('=', 1));
  const auto& [name, value] = option;
  if (name == "-mcpu") return ParseCpu(value);
  if (name == "-mtriple" && value.starts_with("x86_64") &&
      value.find("linux") != std::string::npos) {
    return nullptr;
  }
  if (name == "-mattr" && value.find('-') == std::string::npos) {
    if (value.find("+avx512") != std::string::npos) return FindInstructionSet("x86-64-v4");
    if (value.find("+avx2") != std::string::npos) return FindInstructionSet("x86-64-v3");
  }
  if (name == "-num-cores") return BadInput("give --threads in place of -num-cores");
  return BadInput("'{}' is not supported", word);
}

}  // namespace

const std::vector<InstructionSet>& InstructionSets() {
  static const std::vector<InstructionSet> kSets = {
      Avx512(),
      Avx2(),
      {"x86-64-v2", 16, 16, {"sse4.2"}, {"-msse4.2"}, {}},
      {"x86-64", 16, 16, {"sse2"}, {}, {}}};
  return kSets;
}

const InstructionSet* FindInstructionSet(const std::string& name) {
  const auto found = std::ranges::find(InstructionSets(), name, &InstructionSet::name);
  return found == InstructionSets().end() ? nullptr : &*found;
}

StatusOr<const InstructionSet*> ParseTarget(const std::string& text) {
  const std::vector<std::string> words = absl::StrSplit(text, ' ', absl::SkipWhitespace());
  const InstructionSet* chosen = nullptr;
  for (size_t index = 0; index < words.size(); ++index) {
    const StatusOr<const InstructionSet*> isa =
        index == 0 ? ParseCpu(words[0]) : ParseOption(words[index]);
    if (!isa.ok()) {
      return BadInput(
          "--target '{}': {}. The targets are native (or llvm), x86-64, x86-64-v2, x86-64-v3, "
          "x86-64-v4 and \"llvm -mcpu=CPU\"",
          text, Message(isa.status()));
    }
    // Options add features, and the more capable sets come first.
    if (*isa != nullptr && (chosen == nullptr || *isa < chosen)) chosen = *isa;
  }
  return chosen;
}

std::string Target::key() const {
  return fmt::format("{}{}{}/{}/{}", chip, core_kind.empty() ? "" : " ", core_kind, abi, isa->name);
}

}  // namespace hone
