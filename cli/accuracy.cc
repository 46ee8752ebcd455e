#include "cli/accuracy.h"

#include <algorithm>
#include <cmath>

#include "cli/subject.h"
#include "compiler/graph/quantization.h"
#include "compiler/module/host_model.h"
#include "compiler/reference/interpreter.h"

namespace hone {
namespace {

// Codes differ by so many steps. For other whole numbers, such as classes, the share that differ
// counts.
Difference CompareQuantized(const Tensor& actual, const Tensor& expected) {
  const DType dtype = expected.type().dtype;
  if (IsFloat(dtype) || actual.shape() != expected.shape()) return Compare(actual, expected);
  const auto numbers = [](const Tensor& tensor) {
    return Tensor::FromDoubles({DType::kFloat64, tensor.shape()}, tensor.ToDoubles());
  };
  Difference difference = Compare(numbers(actual), numbers(expected));
  const int64_t count = ElementCount(expected.shape());
  if (IsCode(dtype) || count == 0) return difference;
  double differing = 0;
  for (int64_t index = 0; index < count; ++index)
    differing += actual.Whole(index) != expected.Whole(index) ? 1 : 0;
  difference.relative_l2 = differing / static_cast<double>(count);
  return difference;
}

}  // namespace

// A value near a half may round either way, and the next layers make that one step into many. So a
// quantised model may differ by about as much as its reference does when its roundings are nudged.
Status CheckOutputs(const Graph& reference, const std::vector<Tensor>& inputs,
                    const std::vector<Tensor>& outputs, Precision precision,
                    proto::RunReport& report) {
  constexpr double kNudge = 1.0 / 16;
  constexpr double kMostAllowed = 0.25;
  HONE_ASSIGN_OR_RETURN(const std::vector<Tensor> expected, Interpret(reference, inputs));
  const std::optional<Graph> nudged = Nudged(reference, kNudge);
  std::vector<Tensor> moved;
  report.set_check_passed(true);
  for (int index = 0; index < std::ssize(outputs); ++index) {
    const Difference difference =
        (nudged ? CompareQuantized : Compare)(outputs[index], expected[index]);
    double tolerance = Tolerance(precision);
    if (nudged && !difference.acceptable(tolerance)) {
      if (moved.empty()) {
        HONE_ASSIGN_OR_RETURN(moved, Interpret(*nudged, inputs));
      }
      const double allowed = 2 * CompareQuantized(moved[index], expected[index]).relative_l2;
      tolerance = std::clamp(allowed, tolerance, kMostAllowed);
    }
    proto::RunReport::Output& output = *report.mutable_outputs(index);
    output.set_relative_l2_error(difference.relative_l2);
    output.set_max_absolute_error(difference.max_absolute);
    output.set_tolerance(tolerance);
    if (difference.relative_l2 > tolerance && !difference.acceptable(Tolerance(precision)))
      report.set_check_passed(false);
  }
  return OkStatus();
}

StatusOr<double> ErrorAgainstFloat32(const Options& options, const std::vector<Tensor>& inputs,
                                     const std::vector<Tensor>& outputs) {
  HONE_ASSIGN_OR_RETURN(ConvSpec source, ReadGraph(options, /*quiet=*/true));
  HONE_ASSIGN_OR_RETURN(const auto module, CompileForHost(std::move(source.graph)));
  HONE_ASSIGN_OR_RETURN(const std::vector<Tensor> expected, RunOnce(*module, inputs));
  double largest = 0;
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (IsFloat(outputs[index].type().dtype))
      largest = std::max(largest, Compare(outputs[index], expected[index]).relative_l2);
  }
  return largest;
}

}  // namespace hone
