#include "compiler/program/workload.h"

#include <algorithm>
#include <array>

#include "compiler/graph/quantization.h"

namespace hone {
namespace {

Status CheckOperand(const Operand& operand, size_t rank) {
  HONE_RETURN_IF_ERROR(CheckShape(operand.shape));
  if (operand.shape.size() != rank || operand.strides.size() != rank ||
      ElementCount(operand.shape) == 0) {
    return BadInput("an operand is empty or has the wrong rank");
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = operand.strides[axis];
    if (stride < 0 || stride > 2 * kMaxElements / operand.shape[axis] ||
        (operand.shape[axis] == 1 && stride != 0)) {
      return BadInput("an operand has strides {}", ToString(operand.strides));
    }
  }
  return OkStatus();
}

constexpr std::array kPrecisionNames = {"fp32", "tf32", "fp16", "bf16"};

bool Narrows(const Operand& operand, const Formula& value) {
  return operand.dtype == DType::kFloat16 && value.dtype == DType::kFloat32;
}

bool LeavesFit(const Workload& workload, const Formula& formula) {
  if (formula.op == Formula::Op::kResult) return formula.dtype == workload.stage().accumulator;
  if (formula.op == Formula::Op::kInput) {
    return formula.index >= 0 && formula.index < std::ssize(workload.inputs) &&
           (!workload.stage().epilogue.IsTable(formula.index) ||
            workload.inputs[formula.index].strides ==
                DenseStrides(workload.inputs[formula.index].shape)) &&
           (workload.inputs[formula.index].dtype == formula.dtype ||
            (workload.stage().windowed() && Narrows(workload.inputs[formula.index], formula)));
  }
  return std::ranges::all_of(formula.arguments,
                             [&](const Formula& f) { return LeavesFit(workload, f); });
}

Status CheckFormula(const Workload& workload, const Formula& formula, const Shape& domain) {
  if (formula.size() > kMaxFormulaSize)
    return BadInput("a formula has over {} parts", kMaxFormulaSize);
  HONE_RETURN_IF_ERROR(CheckTypes(formula));
  const Stage& stage = workload.stage();
  if (!LeavesFit(workload, formula) || !stage.Admits(formula)) {
    return BadInput("the operands do not fit {}", ToString(formula));
  }
  HONE_ASSIGN_OR_RETURN(const Shape shape,
                        ShapeOf(formula, [&](int index) { return workload.inputs[index].shape; }));
  if (Broadcast(shape, domain).value_or(Shape{-1}) != domain) {
    return BadInput("{} does not fit {}", ToString(formula), ToString(domain));
  }
  return OkStatus();
}

bool CodesFit(const Workload& workload) {
  const std::optional<ConvCodes> found = CodesOf(workload.stage());
  return found && workload.inputs[found->codes].shape == InputImage(workload.stage().anchor) &&
         (found->zero < 0 || ElementCount(workload.inputs[found->zero].shape) == 1);
}

Status CheckRoutineOperands(const Workload& workload, const Routine& routine) {
  std::vector<Operand> operands = workload.inputs;
  operands.push_back(workload.output);
  std::vector<TensorType> types;
  for (const Operand& operand : operands) {
    HONE_RETURN_IF_ERROR(CheckOperand(operand, operand.shape.size()));
    if (operand.strides != DenseStrides(operand.shape))
      return BadInput("an operand of {} is not dense", ToString(routine));
    types.push_back({operand.dtype, operand.shape});
  }
  if (workload.stage() != Stage{routine} || workload.overwrites < -1 ||
      workload.overwrites > (routine.scatters() ? 0 : -1)) {
    return BadInput("{} takes no formulas, and overwrites only rows", ToString(routine));
  }
  return CheckRoutine(routine, {types.begin(), types.end() - 1}, types.back());
}

}  // namespace

const char* Name(Precision precision) {
  return kPrecisionNames.at(static_cast<size_t>(precision) - 1);
}

StatusOr<Precision> ParsePrecision(const std::string& name) {
  const auto* found = std::ranges::find(kPrecisionNames, name);
  if (found != kPrecisionNames.end())
    return static_cast<Precision>(found - kPrecisionNames.begin() + 1);
  return BadInput(
      "precision '{}' is not supported; use fp32, tf32, fp16 or bf16. For int8, run `hone "
      "quantize`",
      name);
}

int64_t Operand::extent_bytes() const {
  Shape last = shape;
  for (int64_t& index : last) --index;
  return (OffsetOf(last, strides) + 1) * SizeOf(dtype);
}

Shape MemoryOrder(const Operand& operand) {
  Shape order = Iota(operand.shape.size());
  std::ranges::stable_sort(order, std::greater(), [&](int64_t axis) {
    return operand.strides[axis] == 0 ? INT64_MAX : operand.strides[axis];
  });
  return order;
}

const Stage& Workload::stage() const {
  HONE_CHECK(stages.size() == 1);
  return stages[0];
}

const Conv* Workload::conv() const {
  return stages.size() == 1 ? std::get_if<Conv>(&stages[0].anchor) : nullptr;
}

const Routine* Workload::routine() const {
  return stages.size() == 1 ? std::get_if<Routine>(&stages[0].anchor) : nullptr;
}

bool Workload::HasNarrowed() const {
  if (routine() != nullptr) return false;
  return Narrows(output, stage().epilogue) ||
         (stage().windowed() && std::ranges::count(inputs, DType::kFloat16, &Operand::dtype) > 0);
}

double Workload::flops() const {
  double total = 0;
  for (const Stage& each : stages) {
    if (const auto* op = std::get_if<Conv>(&each.anchor)) {
      total += 2.0 * static_cast<double>(ElementCount(OutputImage(*op))) *
               static_cast<double>(op->group_channels() * op->height.kernel * op->width.kernel);
    }
  }
  return total;
}

Status CheckWorkload(const Workload& workload) {
  if (workload.stages.size() != 1) return BadInput("no template takes a group of stages");
  if (workload.inputs.size() > size_t{2} * kMaxFormulaSize)
    return BadInput("a workload has too many inputs");
  if (const Routine* routine = workload.routine()) return CheckRoutineOperands(workload, *routine);
  const Stage& stage = workload.stage();
  const Shape& output = workload.output.shape;
  HONE_RETURN_IF_ERROR(CheckAnchor(stage.anchor));
  HONE_RETURN_IF_ERROR(CheckOperand(workload.output, output.size()));
  for (const Operand& input : workload.inputs) {
    HONE_RETURN_IF_ERROR(CheckOperand(input, output.size()));
  }
  HONE_RETURN_IF_ERROR(CheckFormula(workload, stage.prologue, InputImage(stage.anchor)));
  HONE_RETURN_IF_ERROR(CheckFormula(workload, stage.epilogue, output));
  const auto is_input = [&](int index) {
    return index >= 0 && index < std::ssize(workload.inputs);
  };
  const Conv* conv = workload.conv();
  const bool weights_fit = conv == nullptr
                               ? stage.weights == -1
                               : is_input(stage.weights) &&
                                     workload.inputs[stage.weights].shape == conv->weight_shape() &&
                                     workload.inputs[stage.weights].dtype ==
                                         (stage.integer() ? DType::kInt8 : DType::kFloat32);
  const bool anchor_fits =
      stage.elementwise() ? !stage.epilogue.Uses(Formula::Op::kResult)
                          : output == OutputImage(stage.anchor) && !stage.prologue.Inputs().empty();
  const bool overlap_fits =
      workload.overwrites == -1 ||
      (is_input(workload.overwrites) && workload.inputs[workload.overwrites] == workload.output);
  const bool types_fit =
      (stage.epilogue.dtype == workload.output.dtype || Narrows(workload.output, stage.epilogue)) &&
      stage.prologue.dtype == stage.accumulator &&
      (stage.integer() ? CodesFit(workload)
                       : !stage.windowed() || stage.accumulator == DType::kFloat32) &&
      ((conv != nullptr && !stage.integer()) || workload.precision == Precision::kFp32);
  if (!types_fit || !weights_fit || !anchor_fits || !overlap_fits ||
      stage.prologue.Uses(Formula::Op::kResult)) {
    return BadInput("the operands do not fit {}", ToString(stage));
  }
  return OkStatus();
}

std::string Identity(const Workload& workload) {
  // Defaults are left out, so other types and precisions will not rename float32 records.
  std::vector<std::string> anchors;
  anchors.reserve(workload.stages.size());
  for (const Stage& stage : workload.stages) anchors.push_back(ToString(stage.anchor));
  std::string text = fmt::format("{}", fmt::join(anchors, ";"));
  if (workload.integer()) return text + ",dtype=int8";
  if (workload.precision == Precision::kFp32) return text;
  return fmt::format("{},precision={}", text, Name(workload.precision));
}

std::string Describe(const Workload& workload) {
  const std::string fusion = Fusion(workload);
  return Identity(workload) + (fusion.empty() ? "" : ",") + fusion;
}

std::string WorkloadKey(const Workload& workload) {
  return fmt::format("{} {} {}", Describe(workload), ToString(workload.output.shape),
                     Layout(workload));
}

std::string Layout(const Workload& workload) {
  const auto describe = [](const Operand& operand) {
    return ToString(operand.strides) + (operand.dtype == DType::kFloat16 ? "h" : "");
  };
  std::string text;
  for (int index = 0; index < std::ssize(workload.inputs); ++index) {
    // Weights are packed before a kernel sees them.
    if (index != workload.stage().weights) text += describe(workload.inputs[index]);
  }
  text += ">" + describe(workload.output);
  return workload.overwrites < 0 ? text : fmt::format("{}@{}", text, workload.overwrites);
}

}  // namespace hone
