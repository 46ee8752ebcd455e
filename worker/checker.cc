#include "worker/checker.h"

#include <bit>
#include <cmath>
#include <random>

#include "compiler/reference/stage_reference.h"
#include "worker/rig.h"
#include "worker/seeded_inputs.h"

namespace hone {
namespace {

// Between neighbouring float16 values, relative to their size.
constexpr double kHalfStep = 0x1p-10;

std::span<const uint32_t> Words(const std::string& bytes) {
  return {reinterpret_cast<const uint32_t*>(bytes.data()), bytes.size() / sizeof(uint32_t)};
}

std::string Scatter(const Tensor& values, const Operand& operand) {
  if (operand.strides == DenseStrides(operand.shape)) return values.bytes();
  const int64_t size = SizeOf(operand.dtype);
  std::string bytes(operand.extent_bytes(), '\0');
  for (int64_t offset = 0; offset < std::ssize(bytes); ++offset) bytes[offset] = CanaryByte(offset);
  const char* next = values.bytes().data();
  ForEachOffset(operand.shape, operand.strides, [&](int64_t offset) {
    std::copy_n(std::exchange(next, next + size), size, &bytes[offset * size]);
  });
  return bytes;
}

// A narrowed output as float32, canaries included.
std::string Widened(std::string output, DType dtype) {
  if (dtype != DType::kFloat16) return output;
  std::vector<uint32_t> words(output.size() / sizeof(uint16_t));
  const auto* halves = reinterpret_cast<const uint16_t*>(output.data());
  std::transform(halves, halves + words.size(), words.begin(), [](uint16_t half) {
    return half == static_cast<uint16_t>(kCanary)
               ? kCanary
               : std::bit_cast<uint32_t>(static_cast<float>(FromHalf(half)));
  });
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint32_t)};
}

double SumTolerance(const Workload& workload, const InstructionSet& isa) {
  // What a prologue has computed is rounded after all, and so are a CPU's sums in fp16.
  const bool rounds =
      workload.precision != Precision::kFp32 && workload.stage().prologue.op != Formula::Op::kInput;
  const double step = workload.precision == Precision::kBf16 ? 0x1p-7 : kHalfStep;
  return (rounds ? step / 2 : StageReference::kSumTolerance) +
         (workload.precision == Precision::kFp16 && !isa.gpu() ? kHalfStep : 0);
}

bool Agree(double actual, double expected, double tolerance) {
  return std::abs(actual - expected) <= tolerance || actual == expected ||
         (std::isnan(actual) && std::isnan(expected));
}

Status Wrong(const std::string& where, double actual, double expected, double tolerance) {
  return Failure("element {} is {}, not {} within {:.3g}", where, actual, expected, tolerance);
}

}  // namespace

Checker::Checker(const Workload& workload)
    : program_(Isolate(workload)), contents_(program_.buffers.size()) {
  for (int index = 0; index < std::ssize(workload.inputs); ++index) {
    const Operand& operand = workload.inputs[index];
    const Tensor& values = inputs_.emplace_back(SeededInput(workload, index));
    contents_[program_.steps[0].inputs[index].buffer] =
        Scatter(values.type().dtype == operand.dtype
                    ? values
                    : Tensor::FromDoubles({operand.dtype, operand.shape}, values.ToDoubles()),
                operand);
  }
}

int64_t Checker::bytes() const {
  int64_t total = std::ssize(oracle_);
  for (const std::string& buffer : contents_) total += std::ssize(buffer);
  return total;
}

std::vector<Shape> Checker::SamplePoints() const {
  constexpr int64_t kFewElements = 20000;
  constexpr double kFewFlops = 4e6;
  constexpr int kRandomPoints = 256;
  const Shape& shape = workload().output.shape;
  std::vector<Shape> points;
  if (ElementCount(shape) <= kFewElements && workload().flops() <= kFewFlops) {
    ForEachIndex(shape, [&](const Shape& index) { points.push_back(index); });
    return points;
  }
  std::mt19937_64 random(1);
  const auto random_point = [&] {
    Shape point = shape;
    for (int64_t& index : point) index = static_cast<int64_t>(random() % index);
    return point;
  };
  for (int count = 0; count < kRandomPoints; ++count) points.push_back(random_point());
  // Every index of each axis, on each face of each other axis.
  for (size_t along = 0; along < shape.size(); ++along) {
    for (size_t face = 0; face < shape.size(); ++face) {
      if (face == along || shape[face] == 1) continue;
      for (int64_t index = 0; index < 2 * shape[along]; ++index) {
        Shape& point = points.emplace_back(random_point());
        point[along] = index / 2;
        point[face] = index % 2 * (shape[face] - 1);
      }
    }
  }
  return points;
}

// Any code may also be a canary's byte, so one that is left unwritten just counts as wrong.
Status Checker::AdoptWholes(std::string output) {
  const Operand& layout = workload().output;
  const Tensor flat({layout.dtype, {std::ssize(output) / SizeOf(layout.dtype)}}, output);
  const Tensor dense = flat.Gathered(layout.shape, layout.strides);
  if (Scatter(dense, layout) != output)
    return Failure("it wrote between the elements of its output");
  const StageReference reference(workload().stage(), inputs_, layout.shape);
  for (const Shape& point : SamplePoints()) {
    const auto [value, tolerance] = reference.At(point);
    const double actual = flat.Real(OffsetOf(point, layout.strides));
    if (!Agree(actual, value, tolerance)) return Wrong(ToString(point), actual, value, tolerance);
  }
  oracle_ = std::move(output);
  inputs_.clear();
  return OkStatus();
}

Status Checker::Adopt(std::string output, const InstructionSet& isa) {
  const Operand& layout = workload().output;
  if (!IsFloat(layout.dtype)) return AdoptWholes(std::move(output));
  output = Widened(std::move(output), layout.dtype);
  const std::span<const uint32_t> words = Words(output);
  int64_t written = 0;
  ForEachOffset(layout.shape, layout.strides,
                [&](int64_t offset) { written += words[offset] != kCanary ? 1 : 0; });
  if (written != ElementCount(layout.shape)) return Failure("it left part of its output unwritten");
  if (std::ssize(words) - std::ranges::count(words, kCanary) != written) {
    return Failure("it wrote between the elements of its output");
  }
  const StageReference reference(workload().stage(), inputs_, layout.shape);
  const std::vector<Shape> points = SamplePoints();
  std::vector<double> values;
  // One bound serves all elements, because Winograd spreads a patch's rounding over all of its
  // outputs, also those with few taps or none.
  double largest = 0;
  const double sum_tolerance = SumTolerance(workload(), isa);
  for (const Shape& point : points) {
    const auto [value, tolerance] = reference.At(point, sum_tolerance);
    values.push_back(value);
    if (std::isfinite(tolerance)) largest = std::max(largest, tolerance);
  }
  for (size_t index = 0; index < points.size(); ++index) {
    const auto actual = std::bit_cast<float>(words[OffsetOf(points[index], layout.strides)]);
    if (!Agree(actual, values[index], largest + StorageError(values[index]))) {
      return Wrong(ToString(points[index]), actual, values[index], largest);
    }
  }
  tolerance_ = static_cast<float>(largest);
  oracle_ = std::move(output);
  inputs_.clear();
  return OkStatus();
}

double Checker::StorageError(double value) const {
  return workload().output.dtype == DType::kFloat16 ? kHalfStep * std::abs(value) + 0x1p-24 : 0;
}

Status Checker::Check(std::string output) const {
  if (!IsFloat(workload().output.dtype)) {
    if (output == oracle_) return OkStatus();
    return Failure("byte {} of its output differs from another schedule's",
                   std::ranges::mismatch(output, oracle_).in1 - output.begin());
  }
  output = Widened(std::move(output), workload().output.dtype);
  const std::span<const uint32_t> actual = Words(output);
  const std::span<const uint32_t> expected = Words(oracle_);
  HONE_CHECK(actual.size() == expected.size());
  for (size_t index = 0; index < actual.size(); ++index) {
    const auto got = std::bit_cast<float>(actual[index]);
    const auto wanted = std::bit_cast<float>(expected[index]);
    if (std::abs(got - wanted) <= tolerance_ || actual[index] == expected[index]) continue;
    if (expected[index] == kCanary) return Failure("it wrote between the elements of its output");
    if (actual[index] == kCanary || !Agree(got, wanted, tolerance_ + StorageError(wanted))) {
      return Wrong(fmt::format("at offset {}", index), got, wanted, tolerance_);
    }
  }
  return OkStatus();
}

}  // namespace hone
