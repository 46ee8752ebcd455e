#include "compiler/program/program.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <set>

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
    if (const std::optional<int> axis = port.type.bounded_axis) {
      if (kind != Buffer::Kind::kOutput || *axis < 0 || *axis >= std::ssize(port.type.shape)) {
        return BadInput("a port cannot have a bounded axis {}", *axis);
      }
      HONE_RETURN_IF_ERROR(CheckFits(program, port.length, SizeOf(DType::kInt64)));
    }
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

Status CheckControls(const Program& program) {
  int position = 0;
  for (const Control& control : program.controls) {
    if (control.before_step < position || control.before_step > std::ssize(program.steps) ||
        control.target < 0 || control.target >= std::ssize(program.controls)) {
      return BadInput("a control is out of place");
    }
    position = control.before_step;
    if (control.conditional()) HONE_RETURN_IF_ERROR(CheckFits(program, control.condition, 1));
  }
  return OkStatus();
}

std::string ToString(const Control& control) {
  const std::string unless =
      fmt::format("unless b{}+{}", control.condition.buffer, control.condition.offset);
  switch (control.kind) {
    case Control::Kind::kLabel:
      break;
    case Control::Kind::kJump:
      return fmt::format(" jump to c{}", control.target);
    case Control::Kind::kJumpUnless:
      return fmt::format(" jump to c{} {}", control.target, unless);
    case Control::Kind::kFailUnless:
      return fmt::format(" fail {}  # {}", unless, absl::Utf8SafeCEscape(control.message));
  }
  return "";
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
  std::set<std::pair<int, int64_t>> counted;
  for (const Step& step : steps) {
    const int weights = step.workload.stage().weights;
    if (weights >= 0 &&
        counted.emplace(step.inputs[weights].buffer, step.inputs[weights].offset).second)
      total += step.workload.inputs[weights].extent_bytes();
  }
  return total;
}

Precision Program::precision() const {
  Precision lowest = Precision::kFp32;
  for (const Step& step : steps) lowest = std::max(lowest, step.workload.precision);
  return lowest;
}

bool Program::HasNarrowConvs() const {
  return precision() != Precision::kFp32 ||
         std::ranges::any_of(steps, [](const Step& step) { return step.workload.integer(); });
}

std::vector<StepRange> Program::Loops() const {
  std::vector<StepRange> loops;
  for (int index = 0; index < std::ssize(controls); ++index) {
    const Control& control = controls[index];
    if (control.jumps() && control.target <= index) {
      loops.push_back({controls[control.target].before_step, control.before_step});
    }
  }
  return loops;
}

std::vector<Lifetime> Lifetimes(const Program& program) {
  std::vector<Lifetime> lives(program.buffers.size());
  const auto touch = [&](const Location& location, int position) {
    Lifetime& life = lives[location.buffer];
    life = {program.buffers[location.buffer].bytes,
            life.last < 0 ? position : std::min(life.first, position),
            std::max(life.last, position)};
  };
  const auto count = static_cast<int>(program.steps.size());
  for (int position = 0; position < count; ++position) {
    for (const Location& input : program.steps[position].inputs) touch(input, position);
    touch(program.steps[position].output, position);
  }
  for (const Control& control : program.controls) {
    if (control.conditional()) touch(control.condition, control.before_step);
  }
  for (const Port& port : program.outputs) {
    if (port.type.bounded_axis) touch(port.length, count);
  }
  // What enters or leaves a loop lasts through all of it, and past its last step.
  for (const auto [begin, end] : program.Loops()) {
    for (Lifetime& life : lives) {
      if (life.first < end && life.last >= begin && (life.first < begin || life.last >= end)) {
        life = {life.bytes, std::min(life.first, begin), std::max(life.last, end)};
      }
    }
  }
  return lives;
}

bool MayOverwrite(const Step& step, int input) {
  const Workload& workload = step.workload;
  const Formula& epilogue = workload.stage().epilogue;
  const bool in_step =
      workload.routine() != nullptr
          ? workload.routine()->scatters() && input == 0
          : !epilogue.Uses(Formula::Op::kAt) && std::ranges::count(epilogue.Inputs(), input) > 0;
  return in_step && workload.overwrites < 0 && step.inputs[input].offset == step.output.offset &&
         workload.inputs[input] == workload.output &&
         std::ranges::count(step.inputs, step.inputs[input].buffer, &Location::buffer) == 1;
}

void OverwriteDeadInputs(Program& program) {
  const size_t count = program.buffers.size();
  std::vector<Lifetime> lives = Lifetimes(program);
  std::vector<int> writers(count);
  for (const Step& step : program.steps) ++writers[step.output.buffer];
  std::vector<int> merged_into(count, -1);
  const auto redirect = [&](Location& location) {
    if (merged_into[location.buffer] >= 0) location.buffer = merged_into[location.buffer];
  };
  for (int position = 0; position < std::ssize(program.steps); ++position) {
    Step& step = program.steps[position];
    std::ranges::for_each(step.inputs, redirect);
    const int output = step.output.buffer;
    if (program.buffers[output].kind != Buffer::Kind::kWorkspace || writers[output] > 1) continue;
    for (int index = 0; index < std::ssize(step.inputs); ++index) {
      const Location& input = step.inputs[index];
      const Buffer& buffer = program.buffers[input.buffer];
      if (buffer.kind == Buffer::Kind::kWorkspace && lives[input.buffer].last == position &&
          buffer.bytes >= program.buffers[output].bytes && MayOverwrite(step, index)) {
        step.workload.overwrites = index;
        step.output.buffer = merged_into[output] = input.buffer;
        lives[input.buffer].last = lives[output].last;
        break;
      }
    }
  }
  for (Control& control : program.controls) {
    if (control.conditional()) redirect(control.condition);
  }
  for (Port& port : program.outputs) {
    if (port.type.bounded_axis) redirect(port.length);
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
  return CheckControls(program);
}

std::string ToString(const Program& program) {
  const auto place = [](const Location& location, const Operand& operand) {
    return fmt::format("b{}+{}{}", location.buffer, location.offset, ToString(operand.strides));
  };
  std::string text;
  size_t next = 0;
  const auto add_controls = [&](int64_t position) {
    for (; next < program.controls.size() && program.controls[next].before_step == position;
         ++next) {
      text += fmt::format("c{}:{}\n", next, ToString(program.controls[next]));
    }
  };
  for (const Step& step : program.steps) {
    add_controls(&step - program.steps.data());
    std::vector<std::string> inputs;
    inputs.reserve(step.inputs.size());
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      inputs.push_back(place(step.inputs[index], step.workload.inputs[index]));
    }
    text += fmt::format("{} = {} ({})  # {}\n", place(step.output, step.workload.output),
                        ToString(step.workload.stage()), fmt::join(inputs, ", "),
                        absl::Utf8SafeCEscape(step.name));
  }
  add_controls(std::ssize(program.steps));
  return text;
}

}  // namespace hone
