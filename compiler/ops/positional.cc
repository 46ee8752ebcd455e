// Operators that choose each element by its position.
#include "compiler/ops/operators.h"
#include "compiler/ops/window.h"

namespace hone {
namespace {

Results ImportTrilu(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  const bool upper = node.Int("upper", 1) != 0;
  if (g.rank(x) < 2) Refuse("a tensor of shape {} is not a matrix", ToString(g.shape(x)));
  if (g.size(x) == 0) return x;
  const Formula row = g.In(g.Positions(g.shape(x).rbegin()[1], 0, 2));
  const Formula diagonal = g.In(g.Positions(g.shape(x).back(), 1, 2)) - row;
  const Formula k = node.has_input(1) ? g.In(g.Reshaped(node.input(1), {})) : row.Like(0);
  const ValueId dropped = g.Map(upper ? Less(diagonal, k) : Less(k, diagonal));
  return g.Map(Select(g.In(dropped), g.In(x).Like(0), g.In(x)));
}

Results ImportOneHot(NodeImporter& node, GraphBuilder& g) {
  Shape shape = g.shape(node.input(0));
  const int axis = node.Axis(-1, shape.size() + 1);
  shape.insert(shape.begin() + axis, 1);
  const int64_t depth = Truncate(node.FixedScalar("depth", 1));
  if (depth < 0) Refuse("depth {} is negative", depth);
  const Formula position = g.In(g.Positions(depth, axis, static_cast<int>(shape.size())));
  Formula index = Cast(g.In(g.Reshaped(node.input(0), shape)), DType::kInt64);
  if (node.opset() >= 11)
    index = Select(Less(index, index.Like(0)), index + static_cast<double>(depth), index);
  const ValueId values = g.Reshaped(node.input(2), {2});
  return g.Map(Select(Equal(g.In(g.Map(index)), position), g.In(g.Sliced(values, 0, 1, 1)),
                      g.In(g.Sliced(values, 0, 0, 1))));
}

Results ImportCenterCropPad(NodeImporter& node, GraphBuilder& g) {
  ValueId x = node.input(0);
  const Shape axes = NormalizeAxes(node.Take<Shape>("axes").value_or(Iota(g.rank(x))), g.rank(x));
  const Shape extents = node.Ints("shape", 1);
  if (extents.size() != axes.size())
    Refuse("'shape' has {} values, not {}", extents.size(), axes.size());
  Require(CheckShape(extents));
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = extents[i] - g.shape(x)[axes[i]];
    x = g.Padded(x, static_cast<int>(axes[i]), growth / 2, growth - growth / 2);
  }
  return x;
}

// Adds up the windows along one axis: `taps_axis` is left with 1, and `axis` with `window.input`.
ValueId Overlapped(GraphBuilder& g, ValueId x, const Window& window, int taps_axis, int axis) {
  const Formula tap = g.In(g.Positions(window.kernel, taps_axis, g.rank(x)));
  const Formula offset = g.In(g.Positions(window.input, axis, g.rank(x))) +
                         static_cast<double>(window.pad_begin) -
                         tap * static_cast<double>(window.dilation);
  const auto stride = static_cast<double>(window.stride);
  const Formula source = g.In(g.Map(
      Clip(offset / stride, tap.Like(0), tap.Like(static_cast<double>(window.output() - 1)))));
  const Formula covered = g.In(g.Map(Equal(source * stride, offset)));
  const Formula term = Select(covered, At(g.In(x), g.rank(x) - 1 - axis, source), g.In(x).Like(0));
  return g.Reduced(term.dtype == DType::kBool ? Reduce::Kind::kMax : Reduce::Kind::kSum, term,
                   {taps_axis});
}

Results ImportCol2Im(NodeImporter& node, GraphBuilder& g) {
  const Shape columns = g.shape(node.input(0));
  const Shape block = node.Ints("block_shape", 2);
  Shape image = node.Ints("image_shape", 1);
  Require(CheckShape(block));
  const int64_t taps = ElementCount(block);
  if (columns.size() != 3 || block.size() != image.size() || taps == 0 || columns[1] % taps != 0) {
    Refuse("{} does not hold blocks {} of an image {}", ToString(columns), ToString(block),
           ToString(image));
  }
  image.insert(image.begin(), {columns[0], columns[1] / taps});
  Require(CheckShape(image));
  const std::vector<Window> windows = ImportPaddedWindows(node, image, block);
  Shape shape = {image[kBatchAxis] * image[kChannelAxis]};
  shape.insert(shape.end(), block.begin(), block.end());
  for (const Window& window : windows) shape.push_back(window.output());
  ValueId x = g.Reshaped(node.input(0), shape);
  const auto count = static_cast<int>(windows.size());
  for (int i = 0; i < count; ++i) x = Overlapped(g, x, windows[i], 1 + i, 1 + count + i);
  return g.Reshaped(x, image);
}

}  // namespace

std::vector<OnnxOperator> PositionalOperators() {
  return {{"CenterCropPad", 2, 2, ImportCenterCropPad, "The shape is fixed"},
          {"Col2Im", 3, 3, ImportCol2Im, "The shapes are fixed; up to three spatial axes"},
          {"OneHot", 3, 3, ImportOneHot, "The depth is fixed"},
          {"Trilu", 1, 2, ImportTrilu}};
}

}  // namespace hone
