// Reduced precision. An activation is narrowed only if a conv would round it anyway. Others, such
// as the squares under an average, or what a batch norm takes a large mean from, may not bear it.
#include <ranges>

#include "compiler/program/program.h"

namespace hone {
namespace {

// For each buffer.
std::vector<bool> Narrowable(const Program& program) {
  std::vector<bool> possible(program.buffers.size());
  for (size_t index = 0; index < possible.size(); ++index)
    possible[index] = program.buffers[index].kind == Buffer::Kind::kWorkspace;
  for (const Step& step : program.steps) {
    const Workload& workload = step.workload;
    const Stage& stage = workload.stage();
    if (workload.routine() != nullptr || workload.output.dtype != DType::kFloat32)
      possible[step.output.buffer] = false;
    for (int index = 0; index < std::ssize(step.inputs); ++index) {
      const Formula input = Formula::Input(index);
      if (!stage.windowed() || index == stage.weights ||
          (stage.prologue != input && stage.prologue.Contains(input)))
        possible[step.inputs[index].buffer] = false;
    }
  }
  std::vector<bool> narrowed(possible.size());
  for (const Step& step : std::views::reverse(program.steps)) {
    const Stage& stage = step.workload.stage();
    const auto* pool = std::get_if<Pool>(&stage.anchor);
    // Rounding before a maximum is the same as rounding after it.
    const bool passes_on = pool != nullptr && pool->kind == Pool::Kind::kMax &&
                           stage.epilogue == Formula::Result() && narrowed[step.output.buffer];
    if (stage.prologue.op != Formula::Op::kInput || (step.workload.conv() == nullptr && !passes_on))
      continue;
    const int image = step.inputs[stage.prologue.index].buffer;
    narrowed[image] = possible[image];
  }
  return narrowed;
}

}  // namespace

void ApplyPrecision(Program& program, Precision precision) {
  for (Step& step : program.steps) {
    if (step.workload.conv() != nullptr && !step.workload.integer())
      step.workload.precision = precision;
  }
  if (precision != Precision::kFp16) return;
  const std::vector<bool> narrowed = Narrowable(program);
  const auto narrow = [&](Location& location, Operand& operand) {
    if (!narrowed[location.buffer]) return;
    location.offset /= 2;
    operand.dtype = DType::kFloat16;
  };
  for (Step& step : program.steps) {
    narrow(step.output, step.workload.output);
    for (size_t index = 0; index < step.inputs.size(); ++index)
      narrow(step.inputs[index], step.workload.inputs[index]);
  }
  for (size_t index = 0; index < narrowed.size(); ++index) {
    if (narrowed[index]) program.buffers[index].bytes /= 2;
  }
}

}  // namespace hone
