#include "compiler/graph/routine.h"

#include <array>

namespace hone {
namespace {

using Types = std::vector<TensorType>;

TensorType Count() { return {DType::kInt64, {}}; }

bool FitsRanking(const Types& inputs, const TensorType& output) {
  const Shape& values = inputs[0].shape;
  return values.size() == 3 && output.shape.size() == 3 && output.shape[1] <= values[1] &&
         inputs[0].dtype != DType::kBool && inputs == Types{inputs[0], Count()} &&
         output == TensorType{DType::kInt64, {values[0], output.shape[1], values[2]}};
}

bool FitsSuppression(const Types& inputs, const TensorType& output) {
  if (inputs.size() <= Routine::kMostOverlap || output.shape.empty()) return false;
  const Shape& scores = inputs[Routine::kScores].shape;
  if (scores.size() != 3) return false;
  const int64_t classes = scores[0] * scores[1];
  const int64_t kept = (output.shape[0] - 1) / classes;
  Types wanted = {{DType::kFloat32, {scores[0], scores[2], 4}},
                  {DType::kFloat32, scores},
                  Count(),
                  Count(),
                  {}};
  if (inputs.size() > Routine::kLeastScore) wanted.emplace_back();
  return inputs == wanted && kept >= 1 && kept <= scores[2] &&
         output == TensorType{DType::kInt64, {classes * kept + 1, 3}};
}

bool FitsCompaction(const Types& inputs, const TensorType& output) {
  const int64_t count = ElementCount(inputs[0].shape);
  return inputs == Types{{DType::kBool, {count}}} &&
         output == TensorType{DType::kInt32, {count + 1}};
}

bool FitsScatter(const Routine& routine, const Types& inputs, const TensorType& output) {
  if (inputs.size() != 3 || output.shape.size() != 2) return false;
  const int64_t count = ElementCount(inputs[1].shape);
  return inputs ==
             Types{output, {DType::kInt64, {count}}, {output.dtype, {count, output.shape[1]}}} &&
         (routine.kind == Routine::Kind::kScatter || output.dtype != DType::kBool);
}

bool Fits(const Routine& routine, const Types& inputs, const TensorType& output) {
  if (inputs.empty() || inputs[0].dtype == DType::kFloat16) return false;
  if (routine.ranks()) return FitsRanking(inputs, output);
  if (routine.scatters()) return FitsScatter(routine, inputs, output);
  return routine.kind == Routine::Kind::kSuppress ? FitsSuppression(inputs, output)
                                                  : FitsCompaction(inputs, output);
}

}  // namespace

Status CheckRoutine(const Routine& routine, const Types& inputs, const TensorType& output) {
  return Fits(routine, inputs, output) ? OkStatus()
                                       : BadInput("the operands do not fit {}", ToString(routine));
}

std::string ToString(const Routine& routine) {
  constexpr std::array kNames = {"largest",     "smallest",    "suppress",
                                 "compact",     "scatter",     "scatter_add",
                                 "scatter_mul", "scatter_max", "scatter_min"};
  return kNames.at(static_cast<size_t>(routine.kind) - 1);
}

}  // namespace hone
