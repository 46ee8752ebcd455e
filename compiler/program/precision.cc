// Reduced precision. An activation is narrowed only where convs and pools would soon round it
// anyway: what a normalisation, a softmax or a detector's decoding reads stays in float32.
#include <algorithm>

#include "compiler/program/program.h"

namespace hone {
namespace {

struct Traffic {
  bool possible = true;
  bool next_to_conv = false;
  bool written_by_windows = true;
  bool read_as_image = true;

  // An attention mask, which a conv's epilogue adds, may not fit float16.
  bool narrows() const { return possible && next_to_conv && (written_by_windows || read_as_image); }
};

std::vector<Traffic> TrafficOf(const Program& program) {
  std::vector<Traffic> traffic(program.buffers.size());
  for (size_t index = 0; index < traffic.size(); ++index)
    traffic[index].possible = program.buffers[index].kind == Buffer::Kind::kWorkspace;
  for (const Step& step : program.steps) {
    const Workload& workload = step.workload;
    const Stage& stage = workload.stage();
    const auto touch = [&](const Location& location, const Operand& operand, bool able) {
      Traffic& each = traffic[location.buffer];
      each.possible = each.possible && able && operand.dtype == DType::kFloat32;
      each.next_to_conv = each.next_to_conv || workload.conv() != nullptr;
      return &each;
    };
    touch(step.output, workload.output, workload.routine() == nullptr)->written_by_windows &=
        stage.windowed();
    for (int index = 0; index < std::ssize(step.inputs); ++index) {
      touch(step.inputs[index], workload.inputs[index], stage.windowed() && index != stage.weights)
          ->read_as_image &= stage.prologue == Formula::Input(index);
    }
  }
  return traffic;
}

}  // namespace

void ApplyPrecision(Program& program, Precision precision) {
  for (Step& step : program.steps) {
    if (step.workload.conv() != nullptr) step.workload.precision = precision;
  }
  if (precision != Precision::kFp16) return;
  const std::vector<Traffic> traffic = TrafficOf(program);
  const auto narrow = [&](Location& location, Operand& operand) {
    if (!traffic[location.buffer].narrows()) return;
    location.offset /= 2;
    operand.dtype = DType::kFloat16;
  };
  for (Step& step : program.steps) {
    narrow(step.output, step.workload.output);
    for (size_t index = 0; index < step.inputs.size(); ++index)
      narrow(step.inputs[index], step.workload.inputs[index]);
  }
  for (size_t index = 0; index < traffic.size(); ++index) {
    if (traffic[index].narrows()) program.buffers[index].bytes /= 2;
  }
}

}  // namespace hone
