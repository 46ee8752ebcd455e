#include "compiler/wire/wire.h"

#include "base/overloaded.h"

namespace hone {
namespace {

constexpr int64_t kKib = 1024;

template <typename Range>
Shape ShapeOf(const Range& values) {
  return {values.begin(), values.end()};
}

template <typename Enum>
StatusOr<Enum> EnumFrom(int value, Enum last, const char* what) {
  if (value < 1 || value > static_cast<int>(last))
    return BadInput("{} {} is not known", what, value);
  return static_cast<Enum>(value);
}

StatusOr<DType> ReadDType(int code) {
  const std::optional<DType> dtype = DTypeFromCode(code);
  if (!dtype) return BadInput("element type {} is not known", code);
  return *dtype;
}

void Write(const Formula& formula, proto::Formula* out) {
  out->set_op(static_cast<int>(formula.op));
  out->set_index(formula.index);
  if (formula.dtype == DType::kFloat32) {
    out->set_literal(static_cast<float>(formula.literal));
  } else {
    out->set_dtype(static_cast<int>(formula.dtype));
    out->set_wide_literal(formula.literal);
  }
  for (const Formula& argument : formula.arguments) Write(argument, out->add_arguments());
}

StatusOr<Formula> Read(const proto::Formula& in) {
  HONE_ASSIGN_OR_RETURN(const auto op, EnumFrom(in.op(), Formula::Op::kTable, "operation"));
  if (in.arguments_size() != Arity(op)) return BadInput("a formula lacks an argument");
  Formula formula = {op, in.index(), in.literal()};
  if (in.dtype() != 0) {
    HONE_ASSIGN_OR_RETURN(formula.dtype, ReadDType(in.dtype()));
    formula.literal = formula.Like(in.wide_literal()).literal;
  }
  for (const proto::Formula& argument : in.arguments()) {
    HONE_ASSIGN_OR_RETURN(formula.arguments.emplace_back(), Read(argument));
  }
  return formula;
}

void Write(const Window& window, proto::Window* out) {
  out->set_input(window.input);
  out->set_kernel(window.kernel);
  out->set_stride(window.stride);
  out->set_dilation(window.dilation);
  out->set_pad_begin(window.pad_begin);
  out->set_pad_end(window.pad_end);
  out->set_ceil_mode(window.ceil_mode);
}

Window Read(const proto::Window& in) {
  return {in.input(),     in.kernel(),  in.stride(),   in.dilation(),
          in.pad_begin(), in.pad_end(), in.ceil_mode()};
}

void Write(const Stage& stage, proto::Stage* out) {
  const auto write_image = [](const auto& op, auto* message) {
    message->set_batch(op.batch);
    message->set_channels(op.channels);
    Write(op.height, message->mutable_height());
    Write(op.width, message->mutable_width());
  };
  std::visit(
      Overloaded{[](const Map&) {},
                 [&](const Routine& routine) { out->set_routine(static_cast<int>(routine.kind)); },
                 [&](const Reduce& reduce) {
                   proto::Reduce* message = out->mutable_reduce();
                   message->set_kind(static_cast<int>(reduce.kind));
                   message->mutable_input()->Assign(reduce.input.begin(), reduce.input.end());
                   message->mutable_output()->Assign(reduce.output.begin(), reduce.output.end());
                 },
                 [&](const Conv& conv) {
                   write_image(conv, out->mutable_conv());
                   out->mutable_conv()->set_filters(conv.filters);
                   out->mutable_conv()->set_groups(conv.groups);
                 },
                 [&](const Pool& pool) {
                   write_image(pool, out->mutable_pool());
                   out->mutable_pool()->set_kind(static_cast<int>(pool.kind));
                 }},
      stage.anchor);
  Write(stage.prologue, out->mutable_prologue());
  Write(stage.epilogue, out->mutable_epilogue());
  if (stage.weights >= 0) out->set_weights(stage.weights);
  out->set_accumulator(static_cast<int>(stage.accumulator));
}

StatusOr<Stage> Read(const proto::Stage& in) {
  Stage stage;
  if (in.has_conv()) {
    const proto::Conv& conv = in.conv();
    stage.anchor = Conv{conv.batch(),  conv.channels(),     conv.filters(),
                        conv.groups(), Read(conv.height()), Read(conv.width())};
  } else if (in.has_pool()) {
    const proto::Pool& pool = in.pool();
    HONE_ASSIGN_OR_RETURN(const auto kind,
                          EnumFrom(pool.kind(), Pool::Kind::kAverageWithPadding, "pool"));
    stage.anchor =
        Pool{kind, pool.batch(), pool.channels(), Read(pool.height()), Read(pool.width())};
  } else if (in.has_routine()) {
    HONE_ASSIGN_OR_RETURN(const auto kind,
                          EnumFrom(in.routine(), Routine::Kind::kScatterMin, "routine"));
    stage.anchor = Routine{kind};
  } else if (in.has_reduce()) {
    HONE_ASSIGN_OR_RETURN(const auto kind,
                          EnumFrom(in.reduce().kind(), Reduce::Kind::kMin, "reduction"));
    stage.anchor = Reduce{kind, ShapeOf(in.reduce().input()), ShapeOf(in.reduce().output())};
  }
  HONE_ASSIGN_OR_RETURN(stage.prologue, Read(in.prologue()));
  HONE_ASSIGN_OR_RETURN(stage.epilogue, Read(in.epilogue()));
  HONE_ASSIGN_OR_RETURN(stage.accumulator, ReadDType(in.accumulator()));
  if (in.has_weights()) stage.weights = in.weights();
  return stage;
}

void Write(const Operand& operand, proto::Operand* out) {
  out->set_dtype(static_cast<int>(operand.dtype));
  out->mutable_shape()->Assign(operand.shape.begin(), operand.shape.end());
  out->mutable_strides()->Assign(operand.strides.begin(), operand.strides.end());
}

StatusOr<Operand> Read(const proto::Operand& in) {
  HONE_ASSIGN_OR_RETURN(const DType dtype, ReadDType(in.dtype()));
  return Operand{dtype, ShapeOf(in.shape()), ShapeOf(in.strides())};
}

void Write(const Location& location, proto::Program::Location* out) {
  out->set_buffer(location.buffer);
  out->set_offset(location.offset);
}

Location Read(const proto::Program::Location& in) { return {in.buffer(), in.offset()}; }

void Write(const Port& port, proto::Program::Port* out) {
  out->set_dtype(static_cast<int>(port.type.dtype));
  out->mutable_shape()->Assign(port.type.shape.begin(), port.type.shape.end());
  out->set_buffer(port.buffer);
  if (!port.type.bounded_axis) return;
  out->set_bounded_axis(*port.type.bounded_axis);
  Write(port.length, out->mutable_length());
}

StatusOr<Port> Read(const proto::Program::Port& in) {
  HONE_ASSIGN_OR_RETURN(const DType dtype, ReadDType(in.dtype()));
  Port port = {"", {dtype, ShapeOf(in.shape())}, in.buffer(), Read(in.length())};
  if (in.has_length()) port.type.bounded_axis = in.bounded_axis();
  return port;
}

void Write(const Control& control, proto::Program::Control* out) {
  out->set_kind(static_cast<int>(control.kind));
  out->set_before_step(control.before_step);
  Write(control.condition, out->mutable_condition());
  out->set_target(control.target);
}

StatusOr<Control> Read(const proto::Program::Control& in) {
  HONE_ASSIGN_OR_RETURN(const auto kind,
                        EnumFrom(in.kind(), Control::Kind::kFailUnless, "control"));
  return Control{kind, in.before_step(), Read(in.condition()), in.target()};
}

template <typename Messages, typename T>
Status ReadAll(const Messages& messages, std::vector<T>& values) {
  for (const auto& message : messages) {
    HONE_ASSIGN_OR_RETURN(values.emplace_back(), Read(message));
  }
  return OkStatus();
}

}  // namespace

proto::Workload ToProto(const Workload& workload) {
  proto::Workload out;
  for (const Stage& stage : workload.stages) Write(stage, out.add_stages());
  for (const Operand& input : workload.inputs) Write(input, out.add_inputs());
  Write(workload.output, out.mutable_output());
  out.set_precision(static_cast<int>(workload.precision));
  if (workload.overwrites >= 0) out.set_overwrites(workload.overwrites);
  return out;
}

StatusOr<Workload> FromProto(const proto::Workload& message) {
  Workload workload;
  HONE_RETURN_IF_ERROR(ReadAll(message.stages(), workload.stages));
  HONE_RETURN_IF_ERROR(ReadAll(message.inputs(), workload.inputs));
  HONE_ASSIGN_OR_RETURN(workload.output, Read(message.output()));
  HONE_ASSIGN_OR_RETURN(workload.precision,
                        EnumFrom(message.precision(), Precision::kBf16, "precision"));
  if (message.has_overwrites()) workload.overwrites = message.overwrites();
  HONE_RETURN_IF_ERROR(CheckWorkload(workload));
  return workload;
}

proto::Program ToProto(const Program& program) {
  proto::Program out;
  for (const Buffer& buffer : program.buffers) {
    proto::Program::Buffer* message = out.add_buffers();
    message->set_kind(static_cast<int>(buffer.kind));
    message->set_bytes(buffer.bytes);
  }
  for (const Step& step : program.steps) {
    proto::Program::Step* message = out.add_steps();
    *message->mutable_workload() = ToProto(step.workload);
    for (const Location& input : step.inputs) Write(input, message->add_inputs());
    Write(step.output, message->mutable_output());
  }
  for (const Port& port : program.inputs) Write(port, out.add_inputs());
  for (const Port& port : program.outputs) Write(port, out.add_outputs());
  for (const Control& control : program.controls) Write(control, out.add_controls());
  return out;
}

StatusOr<Program> FromProto(const proto::Program& message) {
  Program program;
  for (const proto::Program::Buffer& buffer : message.buffers()) {
    HONE_ASSIGN_OR_RETURN(const auto kind,
                          EnumFrom(buffer.kind(), Buffer::Kind::kConstant, "buffer kind"));
    program.AddBuffer({kind, buffer.bytes()});
  }
  for (const proto::Program::Step& in : message.steps()) {
    Step& step = program.steps.emplace_back();
    HONE_ASSIGN_OR_RETURN(step.workload, FromProto(in.workload()));
    for (const proto::Program::Location& input : in.inputs()) step.inputs.push_back(Read(input));
    step.output = Read(in.output());
  }
  HONE_RETURN_IF_ERROR(ReadAll(message.inputs(), program.inputs));
  HONE_RETURN_IF_ERROR(ReadAll(message.outputs(), program.outputs));
  HONE_RETURN_IF_ERROR(ReadAll(message.controls(), program.controls));
  HONE_RETURN_IF_ERROR(CheckProgram(program));
  return program;
}

proto::Chains ToProto(const std::vector<Chain>& chains) {
  proto::Chains out;
  for (const Chain& chain : chains) {
    proto::Chains::Chain* each = out.add_chains();
    each->set_begin(chain.begin);
    each->set_end(chain.end);
    each->set_rows(static_cast<int>(chain.rows));
  }
  return out;
}

std::vector<Chain> FromProto(const proto::Chains& message) {
  std::vector<Chain> chains;
  chains.reserve(message.chains_size());
  for (const auto& each : message.chains())
    chains.push_back({each.begin(), each.end(), each.rows()});
  return chains;
}

proto::DeviceClass ToProto(const Target& target) {
  proto::DeviceClass out;
  out.set_key(target.key());
  out.set_chip(target.chip);
  out.set_core_kind(target.core_kind);
  out.set_emulated(target.emulated);
  out.set_abi(target.isa->abi->name);
  out.set_instruction_set(target.isa->name);
  out.set_level1_cache_kib(static_cast<int>(target.caches.level1 / kKib));
  out.set_level2_cache_kib(static_cast<int>(target.caches.level2 / kKib));
  out.set_last_level_cache_kib(static_cast<int>(target.caches.last_level / kKib));
  if (!target.isa->gpu()) return out;
  const auto narrow = [](int64_t value) {
    return static_cast<int>(std::min<int64_t>(value, INT32_MAX));
  };
  proto::DeviceClass::Gpu* gpu = out.mutable_gpu();
  gpu->set_units(narrow(target.gpu.units));
  gpu->set_group_threads(narrow(target.gpu.group_threads));
  gpu->set_local_bytes(narrow(target.gpu.local_bytes));
  gpu->set_cache_kib(narrow(target.gpu.cache_bytes / kKib));
  gpu->set_fast_local_memory(target.gpu.fast_local_memory);
  gpu->set_software(target.gpu.software);
  return out;
}

StatusOr<Target> FromProto(const proto::DeviceClass& message) {
  const proto::DeviceClass::Gpu& gpu = message.gpu();
  Target target = {message.has_gpu()
                       ? FindGpuInstructionSet(message.instruction_set(), message.abi())
                       : FindInstructionSet(message.instruction_set()),
                   message.chip(),
                   message.core_kind(),
                   message.emulated(),
                   {message.level1_cache_kib() * kKib, message.level2_cache_kib() * kKib,
                    message.last_level_cache_kib() * kKib},
                   {gpu.units(), gpu.group_threads(), gpu.local_bytes(), gpu.cache_kib() * kKib,
                    gpu.fast_local_memory(), gpu.software()}};
  if (target.isa == nullptr || target.key() != message.key() ||
      (message.has_gpu() && !CheckGpu(target.gpu).ok()) ||
      std::min({target.caches.level1, target.caches.level2, target.caches.last_level}) <= 0) {
    return BadInput("device class '{}' is malformed, or not known to this hone", message.key());
  }
  return target;
}

proto::Setting ToProto(const Setting& setting) {
  proto::Setting out;
  *out.mutable_device_class() = ToProto(setting.target);
  out.set_threads(setting.threads);
  out.set_cold_weights(setting.cold_weights);
  out.set_weight_cycle_bytes(setting.weight_cycle_bytes);
  return out;
}

StatusOr<Setting> FromProto(const proto::Setting& message) {
  HONE_ASSIGN_OR_RETURN(const Target target, FromProto(message.device_class()));
  if (message.threads() < 1 || message.threads() > kMaxThreads ||
      message.weight_cycle_bytes() < 0 ||
      message.weight_cycle_bytes() > LongestWeightCycle(target)) {
    return BadInput("a setting has {} threads and a weight cycle of {} bytes", message.threads(),
                    message.weight_cycle_bytes());
  }
  return Setting{target, message.threads(), message.cold_weights(), message.weight_cycle_bytes()};
}

}  // namespace hone
