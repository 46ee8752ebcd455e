#include "compiler/module/library_source.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "base/numbers.h"

namespace hone {
namespace {

using ir::StringLiteral;

std::string Declaration(const std::string& symbol) {
  return fmt::format("void {}(void* const*, __INT64_TYPE__, void*);\n", symbol);
}

std::string PortTable(const std::string& name, const std::vector<Port>& ports) {
  std::vector<std::string> rows;
  rows.reserve(ports.size());
  for (const Port& port : ports) {
    const Shape& shape = port.type.shape;
    rows.push_back(fmt::format("{}, {}, {{0, {}, HONE_DEVICE_CPU, {}, {{{}}}}}",
                               StringLiteral(port.name), port.type.bytes(),
                               static_cast<int>(port.type.dtype), shape.size(),
                               fmt::join(shape.empty() ? Shape{0} : shape, ", ")));
  }
  return CArray("hone_port", name, rows);
}

// `first_phases` has an entry for each call, and one for the end.
std::string ControlTable(const std::string& name, const std::vector<LinkedControl>& controls,
                         const std::vector<size_t>& first_phases) {
  std::vector<std::string> rows;
  rows.reserve(controls.size());
  for (const LinkedControl& control : controls) {
    rows.push_back(fmt::format("{}, {}, {}, {{{}, {}}}, {}", static_cast<int>(control.kind),
                               first_phases[control.before_call], control.target,
                               control.condition.space, control.condition.offset,
                               StringLiteral(control.message)));
  }
  return CArray("hone_control", name, rows);
}

std::string LengthTable(const std::string& name, const std::vector<LinkedLength>& lengths) {
  std::vector<std::string> rows;
  rows.reserve(lengths.size());
  for (const auto& [output, axis, extent] : lengths) {
    rows.push_back(fmt::format("{}, {}, {{{}, {}}}", output, axis, extent.space, extent.offset));
  }
  return CArray("hone_length", name, rows);
}

}  // namespace

std::vector<std::string> KernelFlags(const InstructionSet& isa) {
  if (isa.gpu()) return isa.compiler_flags;
  std::vector<std::string> flags = {"-O2", "-fno-tree-vectorize", "-fno-builtin"};
  flags.insert(flags.end(), isa.compiler_flags.begin(), isa.compiler_flags.end());
  return flags;
}

const std::string& LibrarySource::Symbol(const std::string& kind, const ir::Function& function) {
  std::string text = printer_.Print(function);
  const std::vector<const ir::Function*> callees = printer_.callees();
  for (size_t number = 0; number < callees.size(); ++number) {
    const std::string& callee = Symbol("band", *callees[number]);
    text = Declaration(callee) +
           absl::StrReplaceAll(text, {{ir::Printer::CalleeName(number), callee}});
  }
  const std::string name = fmt::format("{}_{}_{}", first_module_, kind, symbols_.size());
  return symbols_.try_emplace(std::move(text), name).first->second;
}

void LibrarySource::AddModule(const std::string& name, const Executable& executable) {
  if (first_module_.empty()) first_module_ = name;
  std::vector<std::string> kernels;
  std::vector<std::string> phases;
  std::vector<std::string> arguments;
  std::map<const Phase*, std::string> printed;
  std::vector<size_t> first_phases = {0};
  int64_t scratch_bytes = 0;
  for (const KernelCall& call : executable.calls) {
    for (const Phase& phase : call.kernel->phases) {
      std::string& symbol = printed[&phase];
      if (symbol.empty()) symbol = isa_.gpu() ? "0" : Symbol(phase.name, phase.function);
      phases.push_back(
          fmt::format("{}, {}, {}, {}", symbol, phase.parts, arguments.size(), kernels.size()));
    }
    first_phases.push_back(phases.size());
    for (const Address& address : call.arguments) {
      arguments.push_back(fmt::format("{}, {}", address.space, address.offset));
    }
    kernels.push_back(fmt::format("{}, {}, {}, {:.1f}", StringLiteral(call.name),
                                  StringLiteral(call.workload), StringLiteral(call.schedule),
                                  call.flops));
    if (!isa_.gpu()) scratch_bytes = std::max(scratch_bytes, call.kernel->scratch_bytes);
  }
  // A page apart, so that one core's prefetcher does not take another's lines.
  constexpr int64_t kPageBytes = 4096;
  const bool embedded = executable.weight_bytes > 0;
  descriptors_ += fmt::format(
      R"(
{blob}{inputs}{outputs}{kernels}{phases}{arguments}{controls}{lengths}{gpu_tables}static const hone_program {name}_program = {{
    {phase_count}, {argument_count}, {name}_phases, {name}_arguments, {weights}, {weight_bytes}, {arena_bytes}, {scratch_bytes},
    {control_count}, {length_count}, {name}_controls, {name}_lengths, &hone_{engine}_engine, {device}, {gpu}}};
static const hone_module {name}_descriptor = {{
    HONE_ABI_VERSION, {threads}, "{name}", "{target}", "{features}", {built_with},
    {input_count}, {output_count}, {kernel_count}, {name}_inputs, {name}_outputs, {name}_kernels,
    hone_create, hone_run, hone_profile, hone_destroy, hone_workspace_bytes, hone_context_threads,
    &{name}_program}};
EXPORT const hone_module* {name}_module(void) {{ return &{name}_descriptor; }}
)",
      fmt::arg("name", name),
      fmt::arg("blob", embedded ? Embedded(name + "_weights", kBlobFile, kPageBytes) : ""),
      fmt::arg("gpu_tables", isa_.gpu() ? device_code_.AddModule(name, executable) : ""),
      fmt::arg("engine", isa_.gpu() ? "gpu" : "cpu"),
      fmt::arg("device", "HONE_DEVICE_" + absl::AsciiStrToUpper(Name(isa_.api))),
      fmt::arg("gpu", isa_.gpu() ? "&" + name + "_gpu" : "0"),
      fmt::arg("inputs", PortTable(name + "_inputs", executable.inputs)),
      fmt::arg("outputs", PortTable(name + "_outputs", executable.outputs)),
      fmt::arg("kernels", CArray("hone_kernel_info", name + "_kernels", kernels)),
      fmt::arg("phases", CArray("hone_program_phase", name + "_phases", phases)),
      fmt::arg("arguments", CArray("hone_argument", name + "_arguments", arguments)),
      fmt::arg("controls", ControlTable(name + "_controls", executable.controls, first_phases)),
      fmt::arg("lengths", LengthTable(name + "_lengths", executable.lengths)),
      fmt::arg("control_count", executable.controls.size()),
      fmt::arg("length_count", executable.lengths.size()), fmt::arg("phase_count", phases.size()),
      fmt::arg("argument_count", arguments.size()),
      fmt::arg("weights", embedded ? name + "_weights" : "0"),
      fmt::arg("weight_bytes", executable.weight_bytes),
      fmt::arg("arena_bytes", RoundUp(executable.arena_bytes, kPageBytes)),
      fmt::arg("scratch_bytes", RoundUp(scratch_bytes, kPageBytes)), fmt::arg("threads", threads_),
      fmt::arg("target", isa_.name), fmt::arg("features", fmt::join(isa_.cpu_features, " ")),
      fmt::arg("built_with", StringLiteral(built_with_)),
      fmt::arg("input_count", executable.inputs.size()),
      fmt::arg("output_count", executable.outputs.size()),
      fmt::arg("kernel_count", kernels.size()));
}

std::vector<SourceFile> LibrarySource::Files(int kernel_files) const {
  std::vector<std::string> functions;
  std::string declarations = isa_.gpu() ? device_code_.Embedding() : "";
  for (const auto& [text, symbol] : symbols_) {
    functions.push_back("\n" + absl::StrReplaceAll(text, {{ir::Printer::kName, symbol}}));
    declarations += Declaration(symbol);
  }
  std::ranges::stable_sort(functions, std::greater(), &std::string::size);

  std::vector<SourceFile> files;
  for (int index = 0; index < std::min<int64_t>(kernel_files, std::ssize(functions)); ++index) {
    files.push_back({fmt::format("kernels_{}.c", index), printer_.Prelude(), KernelFlags(isa_)});
  }
  for (const std::string& function : functions) {
    std::ranges::min_element(files, std::less(), [](const SourceFile& file) {
      return file.text.size();
    })->text += function;
  }
  files.insert(files.end(), device_code_.files().begin(), device_code_.files().end());
  files.push_back(
      {"module.c", fmt::format(R"(#include "runtime/program.h"

#define EXPORT __attribute__((visibility("default")))

{}{}
EXPORT const hone_module* {}(void) {{ return &{}_descriptor; }}
)",
                               declarations, descriptors_, kFirstModuleSymbol, first_module_)});
  return files;
}

}  // namespace hone
