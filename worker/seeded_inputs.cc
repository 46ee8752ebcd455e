#include "worker/seeded_inputs.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "compiler/graph/quantization.h"

namespace hone {
namespace {

using enum Formula::Op;

constexpr double kCodeSize = 100;

// Whether an input feeds a square root or a divisor, where a value near zero proves nothing.
bool MustBePositive(const Formula& formula, int input) {
  if ((formula.op == kSqrt || formula.op == kDiv) &&
      formula.arguments.back().Contains(Formula::Input(input))) {
    return true;
  }
  return std::ranges::any_of(formula.arguments,
                             [&](const Formula& f) { return MustBePositive(f, input); });
}

// Works out sizes for the scales, offsets and shifts of a quantised stage.
class Sizes {
 public:
  explicit Sizes(const Stage& stage) {
    result_ = Fit(stage.prologue, 1);
    if (const auto* conv = std::get_if<Conv>(&stage.anchor)) {
      const int64_t terms = ElementCount(conv->weight_shape()) / conv->filters;
      result_ *= kCodeSize * std::sqrt(static_cast<double>(terms));
    }
    Fit(stage.epilogue, kCodeSize);
  }

  double Of(int input) const { return sizes_.contains(input) ? sizes_.at(input) : 1; }
  bool IsShift(int input) const { return std::ranges::count(shifts_, input) > 0; }

  static constexpr int kShift = 32;

 private:
  // The size that `formula` has, with its free inputs chosen to bring it near `wanted`.
  double Fit(const Formula& formula, double wanted) {
    const std::vector<Formula>& parts = formula.arguments;
    switch (formula.op) {
      case kInput:
        return IsCode(formula.dtype) ? kCodeSize
                                     : sizes_.try_emplace(formula.index, wanted).first->second;
      case kResult:
        return result_;
      case kLiteral:
        return std::max(std::abs(formula.literal), 0x1p-20);
      case kCast:
      case kAbs:
        return Fit(parts[0], wanted);
      case kTable:
        return Fit(parts[1], wanted);
      case kSaturate:
      case kRound:
        return Fit(parts[0], kCodeSize);
      case kShiftRight:
        std::ranges::copy(parts[1].Inputs(), std::back_inserter(shifts_));
        return std::ldexp(Fit(parts[0], std::ldexp(kCodeSize, kShift)), -kShift);
      case kMul:
      case kDiv: {
        const double first = Fit(parts[0], wanted);
        return formula.op == kMul ? first * Fit(parts[1], wanted / first)
                                  : first / Fit(parts[1], first / wanted);
      }
      case kMax:
      case kMin: {
        const double size = Fit(parts[1], wanted);
        Fit(parts[0], formula.op == kMin ? 2 * size : size / 8);
        return size;
      }
      case kAdd:
      case kSub: {
        const double first = Fit(parts[0], wanted);
        return std::max(first, Fit(parts[1], first));
      }
      default:
        for (const Formula& part : parts) Fit(part, 2);
        return 1;
    }
  }

  double result_ = 1;
  std::map<int, double> sizes_;
  std::vector<int> shifts_;
};

// Every code, also the extremes.
Tensor RandomCodes(const TensorType& type, uint64_t seed) {
  const int64_t count = ElementCount(type.shape);
  const Tensor floats = Tensor::Random({count}, seed, 0, 256);
  std::string bytes(count, '\0');
  std::ranges::transform(floats.values<float>(), bytes.begin(),
                         [](float value) { return static_cast<char>(static_cast<int>(value)); });
  return {type, std::move(bytes)};
}

Tensor QuantizedInput(const Workload& workload, int index) {
  const TensorType type = {workload.inputs[index].dtype, workload.inputs[index].shape};
  const Sizes sizes(workload.stage());
  if (sizes.IsShift(index)) return Tensor::FromWholes(type, {Sizes::kShift});
  if (IsCode(type.dtype)) return RandomCodes(type, index);
  const auto size = static_cast<float>(sizes.Of(index));
  Tensor values = Tensor::Random(type.shape, index, size / 2, size);
  return IsFloat(type.dtype) ? values : Tensor::FromDoubles(type, values.ToDoubles());
}

// With the 11 bits of float16 and tf32, or else the 8 of bfloat16.
Tensor Coarse(const Tensor& values, bool shortest) {
  std::vector<double> rounded = values.ToDoubles();
  for (double& value : rounded) {
    value =
        shortest
            ? std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(value)) & 0xffff0000U)
            : FromHalf(ToHalf(value));
  }
  return Tensor::FromDoubles(values.type(), rounded);
}

}  // namespace

Tensor SeededInput(const Workload& workload, int index) {
  const Stage& stage = workload.stage();
  const Operand& operand = workload.inputs[index];
  // Weights keep sums near 1, so that an activation that saturates hides nothing.
  const auto fan_in = static_cast<float>(
      index == stage.weights ? ElementCount(operand.shape) / operand.shape[0] : 3);
  const float limit = std::sqrt(3 / fan_in);
  const bool positive =
      MustBePositive(stage.prologue, index) || MustBePositive(stage.epilogue, index);
  const bool quantized = IsCode(workload.output.dtype) ||
                         std::ranges::any_of(workload.inputs, IsCode, &Operand::dtype);
  Tensor values = quantized
                      ? QuantizedInput(workload, index)
                      : Tensor::Random(operand.shape, index, positive ? limit / 2 : -limit, limit);
  // Rounding then changes no factor, and a reduced precision is checked as strictly as float32.
  if (operand.dtype != DType::kFloat16 && workload.precision == Precision::kFp32) return values;
  return Coarse(values, workload.precision == Precision::kBf16);
}

}  // namespace hone
