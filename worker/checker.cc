#include "worker/checker.h"

#include <bit>
#include <cmath>
#include <random>

#include "compiler/reference/stage_reference.h"
#include "worker/rig.h"

namespace hone {
namespace {

// Between neighbouring float16 values, relative to their size.
constexpr double kHalfStep = 0x1p-10;

std::span<const uint32_t> Words(const std::string& bytes) {
  return {reinterpret_cast<const uint32_t*>(bytes.data()), bytes.size() / sizeof(uint32_t)};
}

// With float16's 11 bits, which tf32 also has.
Tensor Coarse(const Tensor& values) {
  const Tensor halves = Tensor::FromDoubles({DType::kFloat16, values.shape()}, values.ToDoubles());
  return Tensor::FromDoubles(values.type(), halves.ToDoubles());
}

template <typename Word>
std::string Scatter(const Tensor& values, const Operand& operand) {
  std::string bytes(operand.extent_bytes(), '\0');
  auto* words = reinterpret_cast<Word*>(bytes.data());
  std::fill_n(words, bytes.size() / sizeof *words, static_cast<Word>(kCanary));
  const Word* next = values.values<Word>().data();
  ForEachOffset(operand.shape, operand.strides, [&](int64_t offset) { words[offset] = *next++; });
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

// Whether an input feeds a square root or a divisor, where a value near zero proves nothing.
bool MustBePositive(const Formula& formula, int input) {
  if ((formula.op == Formula::Op::kSqrt || formula.op == Formula::Op::kDiv) &&
      formula.arguments.back().Contains(Formula::Input(input))) {
    return true;
  }
  return std::ranges::any_of(formula.arguments,
                             [&](const Formula& f) { return MustBePositive(f, input); });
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
  const Stage& stage = workload.stage();
  for (int index = 0; index < std::ssize(workload.inputs); ++index) {
    const Operand& operand = workload.inputs[index];
    const bool positive =
        MustBePositive(stage.prologue, index) || MustBePositive(stage.epilogue, index);
    // Weights keep sums near 1, so that an activation that saturates hides nothing.
    const auto fan_in = static_cast<float>(
        index == stage.weights ? ElementCount(operand.shape) / operand.shape[0] : 3);
    const float limit = std::sqrt(3 / fan_in);
    Tensor& values = inputs_.emplace_back(
        Tensor::Random(operand.shape, index, positive ? limit / 2 : -limit, limit));
    // Rounding then changes no factor, and a reduced precision is checked as strictly as float32.
    const bool narrowed = operand.dtype == DType::kFloat16;
    if (narrowed || workload.precision != Precision::kFp32) values = Coarse(values);
    contents_[program_.steps[0].inputs[index].buffer] =
        narrowed
            ? Scatter<uint16_t>(
                  Tensor::FromDoubles({operand.dtype, operand.shape}, values.ToDoubles()), operand)
            : Scatter<uint32_t>(values, operand);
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

Status Checker::Adopt(std::string output) {
  const Operand& layout = workload().output;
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
  // What a prologue has computed is rounded after all.
  const bool rounds = workload().precision != Precision::kFp32 &&
                      workload().stage().prologue.op != Formula::Op::kInput;
  for (const Shape& point : points) {
    const auto [value, tolerance] =
        reference.At(point, rounds ? kHalfStep / 2 : StageReference::kSumTolerance);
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
