#include "cli/accuracy.h"

#include <algorithm>
#include <cmath>

#include "cli/subject.h"
#include "compiler/graph/quantization.h"
#include "compiler/module/host_model.h"
#include "compiler/reference/interpreter.h"

namespace hone {
namespace {

// Codes differ by so many steps, and not by so much.
Difference CompareAsNumbers(const Tensor& actual, const Tensor& expected) {
  const auto numbers = [](const Tensor& tensor) {
    return IsCode(tensor.type().dtype)
               ? Tensor::FromDoubles({DType::kFloat32, tensor.shape()}, tensor.ToDoubles())
               : tensor;
  };
  return Compare(numbers(actual), numbers(expected));
}

}  // namespace

// A value near a half may round either way, and the next layers make that one step into many. So a
// quantised model may differ by about as much as its reference does when its roundings are nudged.
Status CheckOutputs(const Graph& reference, const std::vector<Tensor>& inputs,
                    const std::vector<Tensor>& outputs, Precision precision,
                    proto::RunReport& report) {
  constexpr double kNudge = 1.0 / 16;
  HONE_ASSIGN_OR_RETURN(const std::vector<Tensor> expected, Interpret(reference, inputs));
  const std::optional<Graph> nudged = Nudged(reference, kNudge);
  std::vector<Tensor> moved;
  report.set_check_passed(true);
  for (int index = 0; index < std::ssize(outputs); ++index) {
    const Difference difference =
        (nudged ? CompareAsNumbers : Compare)(outputs[index], expected[index]);
    double tolerance = Tolerance(precision);
    if (nudged && !difference.acceptable(tolerance)) {
      if (moved.empty()) {
        HONE_ASSIGN_OR_RETURN(moved, Interpret(*nudged, inputs));
      }
      tolerance =
          std::max(tolerance, 2 * CompareAsNumbers(moved[index], expected[index]).relative_l2);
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
