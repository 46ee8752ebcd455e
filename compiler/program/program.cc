#include "compiler/program/program.h"

#include <absl/strings/escaping.h>

#include <algorithm>

namespace hone {
namespace {

TensorType Flat(const Operand& operand) {
  return {operand.dtype, {operand.extent_bytes() / SizeOf(operand.dtype)}};
}

Status CheckFits(const Program& program, const Location& location, int64_t bytes) {
  if (location.buffer < 0 || location.buffer >= std::ssize(program.buffers) ||
      location.offset < 0 || location.offset > program.buffers[location.buffer].bytes - bytes) {
    return BadInput("a tensor lies outside its buffer");
  }
  return OkStatus();
}

Status CheckPorts(const Program& program, const std::vector<Port>& ports, Buffer::Kind kind) {
  std::vector<bool> taken(program.buffers.size());
  for (const Port& port : ports) {
    HONE_RETURN_IF_ERROR(CheckShape(port.type.shape));
    HONE_RETURN_IF_ERROR(CheckFits(program, {port.buffer}, port.type.bytes()));
    if (program.buffers[port.buffer].kind == kind &&
        program.buffers[port.buffer].bytes == port.type.bytes())
      taken[port.buffer] = true;
  }
  const int64_t count = std::ranges::count(program.buffers, kind, &Buffer::kind);
  if (count != std::ssize(ports) || count != std::count(taken.begin(), taken.end(), true)) {
    return BadInput("ports and buffers do not pair up");
  }
  return OkStatus();
}

}  // namespace

int Program::AddBuffer(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<int>(buffers.size()) - 1;
}

int Program::AddPort(Buffer::Kind kind, const std::string& name, const TensorType& type) {
  const int buffer = AddBuffer({kind, type.bytes()});
  (kind == Buffer::Kind::kInput ? inputs : outputs).push_back({name, type, buffer});
  return buffer;
}

int64_t Program::weight_bytes() const {
  int64_t total = 0;
  for (const Step& step : steps) {
    const int weights = step.workload.stage().weights;
    if (weights >= 0) total += step.workload.inputs[weights].extent_bytes();
  }
  return total;
}

void OverwriteDeadInputs(Program& program) {
  const size_t count = program.buffers.size();
  std::vector<int> last_use(count);
  std::vector<int> writers(count);
  for (int position = 0; position < std::ssize(program.steps); ++position) {
    const Step& step = program.steps[position];
    for (const Location& input : step.inputs) last_use[input.buffer] = position;
    last_use[step.output.buffer] = position;
    ++writers[step.output.buffer];
  }
  std::vector<int> merged_into(count, -1);
  const auto redirect = [&](Location& location) {
    if (merged_into[location.buffer] >= 0) location.buffer = merged_into[location.buffer];
  };
  for (int position = 0; position < std::ssize(program.steps); ++position) {
    Step& step = program.steps[position];
    std::ranges::for_each(step.inputs, redirect);
    const int output = step.output.buffer;
    if (program.buffers[output].kind != Buffer::Kind::kWorkspace || writers[output] > 1) continue;
    if (step.workload.stage().epilogue.Uses(Formula::Op::kAt)) continue;
    for (const int index : step.workload.stage().epilogue.Inputs()) {
      const Location& input = step.inputs[index];
      const Buffer& buffer = program.buffers[input.buffer];
      if (buffer.kind == Buffer::Kind::kWorkspace && last_use[input.buffer] == position &&
          buffer.bytes >= program.buffers[output].bytes && input.offset == step.output.offset &&
          step.workload.inputs[index] == step.workload.output &&
          std::ranges::count(step.inputs, input.buffer, &Location::buffer) == 1) {
        step.workload.overwrites = index;
        step.output.buffer = merged_into[output] = input.buffer;
        last_use[input.buffer] = last_use[output];
        break;
      }
    }
  }
}

Program Isolate(const Workload& workload) {
  Program program;
  Step step = {
      "", workload, {}, {program.AddPort(Buffer::Kind::kOutput, "", Flat(workload.output))}};
  for (int index = 0; index < std::ssize(workload.inputs); ++index) {
    const Operand& operand = workload.inputs[index];
    if (index == workload.overwrites) {
      step.inputs.push_back(step.output);
    } else if (index == workload.stage().weights) {
      step.inputs.push_back({program.AddBuffer({Buffer::Kind::kConstant, operand.extent_bytes()})});
    } else {
      step.inputs.push_back({program.AddPort(Buffer::Kind::kInput, "", Flat(operand))});
    }
  }
  program.steps.push_back(std::move(step));
  return program;
}

Status CheckProgram(const Program& program) {
  for (const Buffer& buffer : program.buffers) {
    if (buffer.bytes <= 0 || buffer.bytes > 16 * kMaxElements) {
      return BadInput("a buffer has {} bytes", buffer.bytes);
    }
  }
  HONE_RETURN_IF_ERROR(CheckPorts(program, program.inputs, Buffer::Kind::kInput));
  HONE_RETURN_IF_ERROR(CheckPorts(program, program.outputs, Buffer::Kind::kOutput));
  for (const Step& step : program.steps) {
    const Workload& workload = step.workload;
    HONE_RETURN_IF_ERROR(CheckWorkload(workload));
    if (step.inputs.size() != workload.inputs.size()) return BadInput("a step lacks an input");
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      HONE_RETURN_IF_ERROR(
          CheckFits(program, step.inputs[index], workload.inputs[index].extent_bytes()));
    }
    HONE_RETURN_IF_ERROR(CheckFits(program, step.output, workload.output.extent_bytes()));
    if (program.buffers[step.output.buffer].given())
      return BadInput("a step writes to an input or a constant");
  }
  return OkStatus();
}

std::string ToString(const Program& program) {
  const auto place = [](const Location& location, const Operand& operand) {
    return fmt::format("b{}+{}{}", location.buffer, location.offset, ToString(operand.strides));
  };
  std::string text;
  for (const Step& step : program.steps) {
    std::vector<std::string> inputs;
    inputs.reserve(step.inputs.size());
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      inputs.push_back(place(step.inputs[index], step.workload.inputs[index]));
    }
    text += fmt::format("{} = {} ({})  # {}\n", place(step.output, step.workload.output),
                        ToString(step.workload.stage()), fmt::join(inputs, ", "),
                        absl::Utf8SafeCEscape(step.name));
  }
  return text;
}

}  // namespace hone
