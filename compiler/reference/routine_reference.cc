#include "compiler/reference/routine_reference.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace hone {
namespace {

using Kind = Routine::Kind;

int64_t CountIn(const Tensor& count, int64_t most) {
  return std::clamp<int64_t>(count.Whole(0), 0, most);
}

bool IsAbove(const Tensor& values, int64_t a, int64_t b) {
  if (!IsFloat(values.type().dtype)) return values.Whole(a) > values.Whole(b);
  return !std::isnan(values.Real(b)) &&
         (std::isnan(values.Real(a)) || values.Real(a) > values.Real(b));
}

// The positions below `count` among the values at `first`, `step` apart, from the best on.
Shape Ranking(const Tensor& values, int64_t first, int64_t step, int64_t count, bool largest) {
  Shape order = Iota(count);
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
    return IsAbove(values, first + (largest ? a : b) * step, first + (largest ? b : a) * step);
  });
  return order;
}

Shape Rank(const std::vector<Tensor>& inputs, const Shape& shape, bool largest) {
  const int64_t extent = inputs[0].shape()[1];
  Shape positions(ElementCount(shape));
  ForEachIndex({shape[0], shape[2]}, [&](const Shape& line) {
    Shape order = Ranking(inputs[0], line[0] * extent * shape[2] + line[1], shape[2],
                          CountIn(inputs[1], extent), largest);
    order.resize(shape[1]);
    for (int64_t place = 0; place < shape[1]; ++place) {
      positions[(line[0] * shape[1] + place) * shape[2] + line[1]] = order[place];
    }
  });
  return positions;
}

// In float32, because which side of the threshold it falls on is part of the result.
float Overlap(std::span<const float> a, std::span<const float> b) {
  const auto shared = [&](int axis) {
    return std::max(0.0F, std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]));
  };
  const auto area = [](std::span<const float> box) {
    return (box[2] - box[0]) * (box[3] - box[1]);
  };
  const float both = shared(0) * shared(1);
  return both / (area(a) + area(b) - both);
}

Shape Suppress(const std::vector<Tensor>& inputs, const Shape& shape) {
  const Tensor& scores = inputs[Routine::kScores];
  const int64_t classes = scores.shape()[1];
  const int64_t boxes = scores.shape()[2];
  const int64_t most =
      CountIn(inputs[Routine::kMostKept], (shape[0] - 1) / (scores.shape()[0] * classes));
  Shape rows;
  ForEachIndex({scores.shape()[0], classes}, [&](const Shape& line) {
    const auto corners = [&](int64_t box) {
      return inputs[Routine::kBoxes].values<float>().subspan((line[0] * boxes + box) * 4, 4);
    };
    const int64_t first = (line[0] * classes + line[1]) * boxes;
    Shape kept;
    for (const int64_t box :
         Ranking(scores, first, 1, CountIn(inputs[Routine::kBoxCount], boxes), true)) {
      const auto covers = [&](int64_t other) {
        return Overlap(corners(box), corners(other)) > inputs[Routine::kMostOverlap].Real(0);
      };
      const bool scores_enough = inputs.size() <= Routine::kLeastScore ||
                                 scores.Real(first + box) > inputs[Routine::kLeastScore].Real(0);
      if (std::ssize(kept) == most || !scores_enough || std::ranges::any_of(kept, covers)) continue;
      kept.push_back(box);
      rows.insert(rows.end(), {line[0], line[1], box});
    }
  });
  const int64_t count = std::ssize(rows) / 3;
  rows.resize(ElementCount(shape));
  rows.back() = count;
  return rows;
}

Shape Compact(const Tensor& flags) {
  Shape positions = Iota(ElementCount(flags.shape()));
  std::erase_if(positions, [&](int64_t at) { return flags.Whole(at) == 0; });
  const int64_t count = std::ssize(positions);
  positions.resize(ElementCount(flags.shape()));
  positions.push_back(count);
  return positions;
}

// Whole numbers wrap around.
template <typename Number>
Number Updated(Kind kind, Number old, Number update) {
  using Wrapping = std::conditional_t<std::is_integral_v<Number>, uint64_t, Number>;
  if (kind == Kind::kScatterAdd)
    return static_cast<Number>(static_cast<Wrapping>(old) + static_cast<Wrapping>(update));
  if (kind == Kind::kScatterMul)
    return static_cast<Number>(static_cast<Wrapping>(old) * static_cast<Wrapping>(update));
  if (kind == Kind::kScatter || std::isnan(update)) return update;
  return kind == Kind::kScatterMax ? std::max(old, update) : std::min(old, update);
}

template <typename Number>
std::vector<Number> Scatter(Kind kind, const Shape& shape, std::vector<Number> rows,
                            const Tensor& positions, const std::vector<Number>& updates) {
  for (int64_t index = 0; index < std::ssize(updates); ++index) {
    const int64_t row = positions.Whole(index / shape[1]);
    if (row < 0 || row >= shape[0]) continue;
    Number& element = rows[row * shape[1] + index % shape[1]];
    element = Updated(kind, element, updates[index]);
  }
  return rows;
}

}  // namespace

Tensor RoutineReference(const Routine& routine, const std::vector<Tensor>& inputs,
                        const TensorType& output) {
  const Kind kind = routine.kind;
  if (routine.ranks())
    return Tensor::FromWholes(output, Rank(inputs, output.shape, kind == Kind::kLargest));
  if (kind == Kind::kSuppress) return Tensor::FromWholes(output, Suppress(inputs, output.shape));
  if (kind == Kind::kCompact) return Tensor::FromWholes(output, Compact(inputs[0]));
  if (IsFloat(output.dtype)) {
    return Tensor::FromDoubles(output, Scatter(kind, output.shape, inputs[0].ToDoubles(), inputs[1],
                                               inputs[2].ToDoubles()));
  }
  return Tensor::FromWholes(
      output, Scatter(kind, output.shape, inputs[0].ToWholes(), inputs[1], inputs[2].ToWholes()));
}

}  // namespace hone
