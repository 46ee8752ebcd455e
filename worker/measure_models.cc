#include <absl/strings/numbers.h>

#include <cmath>
#include <numeric>

#include "base/numbers.h"
#include "compiler/graph/quantization.h"
#include "compiler/reference/interpreter.h"
#include "compiler/wire/wire.h"
#include "worker/measure.h"
#include "worker/seeded_inputs.h"

namespace hone {
namespace {

constexpr int kLeastRounds = 4;
constexpr int kMostRounds = 40;
// The first run after a switch finds the caches full of another variant's data.
constexpr Runner::Timing kTurn = {
    .warm_up_seconds = 3e-4, .min_seconds = 4e-3, .min_runs = 1, .max_runs = 50, .profile = true};

// On seeded contents a loop might never end, and checks would fail. So every step runs once.
Program Straightened(Program program) {
  program.controls.clear();
  for (Port& port : program.outputs) port.type.bounded_axis.reset();
  return program;
}

// Scales that keep codes within their range.
void SeedQuantized(const Program& program, const Step& step, std::vector<std::string>& contents) {
  if (step.workload.routine() != nullptr) return;
  for (int index = 0; index < std::ssize(step.inputs); ++index) {
    const int buffer = step.inputs[index].buffer;
    if (!program.buffers[buffer].given() || step.workload.inputs[index].dtype == DType::kFloat16)
      continue;
    contents[buffer] = SeededInput(step.workload, index).bytes();
    contents[buffer].resize(program.buffers[buffer].bytes);
  }
}

// Weights that keep activations near 1 through any depth, and positive scales and biases. What is
// neither float32 nor quantised is zero.
std::vector<std::string> SeededContents(const Program& program) {
  std::vector<float> limits(program.buffers.size());
  std::vector<bool> floats(program.buffers.size());
  std::vector<std::string> contents(program.buffers.size());
  for (const Step& step : program.steps) {
    for (size_t index = 0; index < step.inputs.size(); ++index) {
      floats[step.inputs[index].buffer] = step.workload.inputs[index].dtype == DType::kFloat32;
    }
    if (step.workload.integer() || IsCode(step.workload.output.dtype)) {
      SeedQuantized(program, step, contents);
    } else if (const Conv* conv = step.workload.conv()) {
      const int64_t fan_in = ElementCount(conv->weight_shape()) / conv->filters;
      limits[step.inputs[step.workload.stage().weights].buffer] =
          std::sqrt(3 / static_cast<float>(fan_in));
    }
  }
  for (size_t index = 0; index < contents.size(); ++index) {
    const Buffer& buffer = program.buffers[index];
    if (!buffer.given() || !contents[index].empty()) continue;
    const Shape shape = {floats[index] ? buffer.bytes / SizeOf(DType::kFloat32) : 0};
    const float limit = limits[index];
    contents[index] = (limit > 0 ? Tensor::Random(shape, index, -limit, limit)
                                 : Tensor::Random(shape, index, 0.25F, 1))
                          .bytes();
    contents[index].resize(buffer.bytes);
  }
  return contents;
}

// How far the contents of a buffer can differ between right schedules.
enum class Influence : uint8_t { kNone, kRounding, kAny };

// Positions and conditions that are inputs carry their own influence.
bool KeepsErrorsSmall(const Formula& formula) {
  using enum Formula::Op;
  if (formula.op == kAt || formula.op == kInput) return true;
  const bool smooth =
      formula.op == kSelect || Formula{formula.op, 0, 0, {}, formula.dtype}.IsSmooth();
  return smooth && std::ranges::all_of(formula.arguments, KeepsErrorsSmall);
}

// Comparisons, casts and sorting turn a rounding error into a jump.
std::vector<Influence> InfluenceOfSchedules(const Program& program) {
  std::vector<Influence> influences(program.buffers.size());
  for (const Step& step : program.steps) {
    const bool rounds = step.workload.conv() != nullptr && !step.workload.integer();
    Influence influence = rounds ? Influence::kRounding : Influence::kNone;
    for (const Location& input : step.inputs)
      influence = std::max(influence, influences[input.buffer]);
    const Stage& stage = step.workload.stage();
    if (influence == Influence::kRounding &&
        (step.workload.routine() != nullptr || !KeepsErrorsSmall(stage.prologue) ||
         !KeepsErrorsSmall(stage.epilogue)))
      influence = Influence::kAny;
    influences[step.output.buffer] = std::max(influences[step.output.buffer], influence);
  }
  return influences;
}

StatusOr<Schedules> ReadVariant(const Program& program,
                                const proto::Lease::Models::Variant& variant) {
  if (variant.schedules_size() != std::ssize(program.steps))
    return BadInput("a variant lacks a schedule");
  Schedules schedules;
  for (int step = 0; step < variant.schedules_size(); ++step) {
    if (variant.schedules(step).empty()) continue;
    HONE_ASSIGN_OR_RETURN(schedules.by_workload[WorkloadKey(program.steps[step].workload)],
                          ParseSchedule(variant.schedules(step)));
  }
  if (variant.has_chains()) schedules.chains = FromProto(variant.chains());
  return schedules;
}

Status CheckAgainstFirst(Rig& rig, const Program& program, size_t count) {
  const std::vector<Influence> influences = InfluenceOfSchedules(program);
  HONE_ASSIGN_OR_RETURN(const std::vector<std::string> expected, rig.Run(0));
  for (size_t variant = 1; variant < count && rig.ok(0); ++variant) {
    HONE_ASSIGN_OR_RETURN(const std::vector<std::string> actual, rig.Run(variant));
    for (size_t output = 0; output < actual.size() && rig.ok(variant); ++output) {
      if (influences[program.outputs[output].buffer] == Influence::kAny) continue;
      const TensorType& type = program.outputs[output].type;
      const Difference difference = Compare({type, actual[output]}, {type, expected[output]});
      if (difference.acceptable(Tolerance(program.precision()))) continue;
      rig.Fail(
          variant, proto::WRONG_ANSWER,
          fmt::format("output {} has a relative error of {:.3g}", output, difference.relative_l2));
    }
  }
  return OkStatus();
}

// One turn of a variant. Adds the round's time to its result, and each run's to `step_times`.
Status TakeTurn(Rig& rig, bool gpu, size_t variant, std::vector<std::vector<double>>& step_times) {
  HONE_ASSIGN_OR_RETURN(const std::vector<double> times, rig.Time(variant, kTurn, 0));
  if (!rig.ok(variant)) return OkStatus();
  const std::vector<KernelCall>& calls = rig.executable(variant).calls;
  std::vector<double> totals;
  for (size_t first = 0; first < times.size(); first += calls.size()) {
    for (std::vector<double>& step : step_times) step.push_back(0);
    double& total = totals.emplace_back();
    for (size_t call = 0; call < calls.size(); ++call) {
      step_times[calls[call].step].back() += times[first + call];
      total += times[first + call];
    }
  }
  if (gpu) {
    // The timers between a GPU's kernels take time of their own.
    Runner::Timing whole = kTurn;
    whole.profile = false;
    HONE_ASSIGN_OR_RETURN(totals, rig.Time(variant, whole, 0));
  }
  if (rig.ok(variant)) rig.result(variant).add_seconds(Median(totals));
  return OkStatus();
}

}  // namespace

Status MeasureModels(Equipment& equipment, const Setting& setting, const proto::Lease::Models& work,
                     double stop_at, proto::LeaseResult& result) {
  HONE_ASSIGN_OR_RETURN(Program given, FromProto(work.program()));
  const Program program = Straightened(std::move(given));
  std::vector<Schedules> variants;
  for (const auto& variant : work.variants()) {
    HONE_ASSIGN_OR_RETURN(variants.emplace_back(), ReadVariant(program, variant));
  }
  if (variants.empty()) return BadInput("the lease has no variants");
  const std::vector<std::string> contents = SeededContents(program);
  Rig rig(equipment, program, setting, contents);
  HONE_RETURN_IF_ERROR(rig.Build(variants));
  HONE_RETURN_IF_ERROR(CheckAgainstFirst(rig, program, variants.size()));

  std::vector step_times(variants.size(), std::vector<std::vector<double>>(program.steps.size()));
  const double end = std::min(stop_at, MonotonicSeconds() + work.seconds());
  for (int round = 0; round < (MonotonicSeconds() < end ? kMostRounds : kLeastRounds); ++round) {
    for (size_t turn = 0; turn < variants.size(); ++turn) {
      const size_t variant = (turn + round) % variants.size();
      HONE_RETURN_IF_ERROR(TakeTurn(rig, setting.target.isa->gpu(), variant, step_times[variant]));
    }
  }
  for (size_t variant = 0; variant < variants.size(); ++variant) {
    proto::LeaseResult::Model* model = result.add_models();
    *model->mutable_total() = rig.result(variant);
    for (const std::vector<double>& times : step_times[variant])
      model->add_step_seconds(Median(times));
  }
  return OkStatus();
}

Status RunModel(Equipment& equipment, const Setting& setting, const proto::Lease::Run& work,
                const DataSource& fetch, proto::RunResult& result) {
  HONE_ASSIGN_OR_RETURN(Program program, FromProto(work.program()));
  // The words of a failure stayed with the client, who needs only to know which it was.
  for (size_t index = 0; index < program.controls.size(); ++index)
    program.controls[index].message = std::to_string(index);
  HONE_ASSIGN_OR_RETURN(const Schedules schedules, ReadVariant(program, work.variant()));
  std::vector<std::string> contents;
  contents.reserve(program.buffers.size());
  for (const Buffer& buffer : program.buffers)
    contents.emplace_back(buffer.given() ? buffer.bytes : 0, '\0');
  HONE_RETURN_IF_ERROR(fetch(contents));
  Rig rig(equipment, program, setting, contents);
  HONE_RETURN_IF_ERROR(rig.Build({schedules}));
  const StatusOr<std::vector<std::string>> outputs = rig.Run(0);
  if (int control = 0; absl::IsOutOfRange(outputs.status()) &&
                       absl::SimpleAtoi(outputs.status().message(), &control)) {
    result.set_failed_control(control);
    return OkStatus();
  }
  HONE_RETURN_IF_ERROR(outputs.status());
  result.mutable_outputs()->Assign(outputs->begin(), outputs->end());

  const auto time = [&](int runs, bool profile) -> StatusOr<std::vector<double>> {
    if (runs <= 0) return std::vector<double>();
    return rig.Time(0, {kTurn.warm_up_seconds, 0, runs, runs, profile}, 0);
  };
  HONE_ASSIGN_OR_RETURN(const std::vector<double> totals, time(work.timed_runs(), false));
  HONE_ASSIGN_OR_RETURN(const std::vector<double> parts, time(work.profiled_runs(), true));
  if (!rig.ok(0))
    return Failure("{}: {}", proto::Outcome_Name(rig.result(0).outcome()), rig.result(0).reason());
  result.mutable_seconds()->Assign(totals.begin(), totals.end());
  const std::vector<KernelCall>& calls = rig.executable(0).calls;
  for (size_t call = 0; call < calls.size() && !parts.empty(); ++call) {
    std::vector<double> own;
    for (size_t index = call; index < parts.size(); index += calls.size())
      own.push_back(parts[index]);
    proto::RunResult::Kernel* kernel = result.add_kernels();
    kernel->set_step(calls[call].step);
    kernel->set_steps(calls[call].steps);
    kernel->set_workload(calls[call].workload);
    kernel->set_schedule(calls[call].schedule);
    kernel->set_flops(calls[call].flops);
    kernel->set_seconds(Median(own));
  }
  return OkStatus();
}

}  // namespace hone
