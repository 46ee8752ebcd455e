#include "compiler/ops/gather.h"

#include "compiler/ops/operators.h"

namespace hone {
namespace {

Shape Part(const Shape& shape, int64_t begin, int64_t end) {
  return {shape.begin() + begin, shape.begin() + end};
}

template <ValueId (*kGather)(GraphBuilder&, ValueId, int, ValueId)>
Results ImportAlongAxis(NodeImporter& node, GraphBuilder& g) {
  const ValueId data = node.input(0);
  const int axis = node.Axis(0, g.rank(data));
  return kGather(g, data, axis, g.CheckedPositions(node.input(1), g.shape(data)[axis]));
}

Results ImportGatherNd(NodeImporter& node, GraphBuilder& g) {
  const Shape data = g.shape(node.input(0));
  const Shape indices = g.shape(node.input(1));
  const int64_t batch = node.Int("batch_dims", 0);
  if (batch < 0 || batch >= std::ssize(indices) || indices.back() < 1 ||
      batch + indices.back() > std::ssize(data) ||
      Part(data, 0, batch) != Part(indices, 0, batch)) {
    Refuse("indices {} with {} batch axes do not fit {}", ToString(indices), batch, ToString(data));
  }
  const Shape extents = Part(data, batch, batch + indices.back());
  const Shape slice = Part(data, batch + indices.back(), std::ssize(data));
  const int64_t batches = ElementCount(Part(data, 0, batch));
  Shape shape = Part(indices, 0, std::ssize(indices) - 1);
  const ValueId positions =
      g.Reshaped(FlatPositions(g, node.input(1), extents),
                 {batches, ElementCount(Part(shape, batch, std::ssize(shape))), 1});
  const ValueId rows =
      g.Reshaped(node.input(0), {batches, ElementCount(extents), ElementCount(slice)});
  shape.insert(shape.end(), slice.begin(), slice.end());
  return g.Reshaped(g.Map(At(g.In(rows), 1, g.In(positions))), shape);
}

}  // namespace

ValueId Gather(GraphBuilder& g, ValueId data, int axis, ValueId positions) {
  Shape shape = g.shape(data);
  const Shape inserted = g.shape(positions);
  shape.insert(shape.erase(shape.begin() + axis), inserted.begin(), inserted.end());
  Require(CheckShape(shape));
  if (const std::optional<Tensor> known = g.constant(positions)) {
    return g.Reshaped(g.Taken(data, axis, known->ToWholes()), shape);
  }
  Shape along(g.rank(data) - axis, 1);
  along[0] = g.size(positions);
  return g.Reshaped(
      g.Map(At(g.In(data), g.rank(data) - 1 - axis, g.In(g.Reshaped(positions, along)))), shape);
}

ValueId GatherElements(GraphBuilder& g, ValueId data, int axis, ValueId positions) {
  const Shape shape = g.shape(positions);
  if (g.rank(data) != std::ssize(shape)) {
    Refuse("indices {} do not fit {}", ToString(shape), ToString(g.shape(data)));
  }
  for (int other = 0; other < std::ssize(shape); ++other) {
    if (other != axis) data = g.Sliced(data, other, 0, shape[other]);
  }
  return g.Map(At(g.In(data), g.rank(data) - 1 - axis, g.In(positions)));
}

ValueId FlatPositions(GraphBuilder& g, ValueId indices, const Shape& extents) {
  const auto along = [&](int64_t axis) {
    return g.CheckedPositions(g.Sliced(indices, g.rank(indices) - 1, axis, 1), extents[axis]);
  };
  ValueId flat = along(0);
  for (int64_t axis = 1; axis < std::ssize(extents); ++axis) {
    flat = g.Map(g.In(flat) * static_cast<double>(extents[axis]) + g.In(along(axis)));
  }
  return flat;
}

std::vector<OnnxOperator> GatherOperators() {
  return {{"Gather", 2, 2, ImportAlongAxis<Gather>},
          {"GatherElements", 2, 2, ImportAlongAxis<GatherElements>},
          {"GatherND", 2, 2, ImportGatherNd}};
}

}  // namespace hone
