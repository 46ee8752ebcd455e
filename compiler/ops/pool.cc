#include <algorithm>

#include "compiler/ops/node_importer.h"
#include "compiler/ops/window.h"

namespace hone {
namespace {

StatusOr<ValueId> EmitPool(NodeImporter& node, Pool::Kind kind, const std::array<Window, 2>& axes) {
  const Shape input = node.shape(node.input(0));
  const Pool pool = {kind, input[0], input[1], axes[0], axes[1]};
  HONE_RETURN_IF_ERROR(CheckAnchor(pool));
  return node.Emit(Compute{{Stage{pool, Formula::Input(0)}}}, {node.input(0)},
                   FromImage(OutputImage(pool), input.size()));
}

StatusOr<ValueId> ImportPool(NodeImporter& node, Pool::Kind kind) {
  HONE_ASSIGN_OR_RETURN(const auto windows,
                        ImportWindows(node, node.shape(node.input(0)),
                                      node.Take<Shape>("kernel_shape").value_or(Shape{}),
                                      node.Int("ceil_mode", 0) != 0));
  for (const Window& window : windows) {
    HONE_RETURN_IF_ERROR(window.Check());
    if (std::max(window.pad_begin, window.pad_end) >= window.span()) {
      return BadInput("pads must be smaller than the window");
    }
  }
  return EmitPool(node, kind, windows);
}

StatusOr<ValueId> ImportMaxPool(NodeImporter& node) {
  node.Int("storage_order", 0);  // Concerns only the indices.
  return ImportPool(node, Pool::Kind::kMax);
}

StatusOr<ValueId> ImportAveragePool(NodeImporter& node) {
  const bool with_padding = node.Int("count_include_pad", 0) != 0;
  return ImportPool(node, with_padding ? Pool::Kind::kAverageWithPadding : Pool::Kind::kAverage);
}

// Pools over the whole of the chosen spatial axes.
StatusOr<ValueId> PoolAcross(NodeImporter& node, Pool::Kind kind, bool height, bool width) {
  HONE_RETURN_IF_ERROR(CheckSpatial(node.shape(node.input(0))));
  const Shape image = AsImage(node.shape(node.input(0)));
  return EmitPool(node, kind,
                  {Window{image[kHeightAxis], height ? image[kHeightAxis] : 1},
                   Window{image[kWidthAxis], width ? image[kWidthAxis] : 1}});
}

template <Pool::Kind kKind>
StatusOr<ValueId> ImportGlobalPool(NodeImporter& node) {
  return PoolAcross(node, kKind, true, true);
}

StatusOr<ValueId> ImportReduceMean(NodeImporter& node) {
  const Shape input = node.shape(node.input(0));
  HONE_ASSIGN_OR_RETURN(const Shape axes, node.Ints("axes", 1, 18));
  const bool keep_axes = node.Int("keepdims", 1) != 0;
  if (node.Int("noop_with_empty_axes", 0) != 0 && axes.empty()) return node.input(0);
  HONE_RETURN_IF_ERROR(CheckSpatial(input));
  Shape reduced(input.size(), axes.empty() ? 1 : 0);
  for (const int64_t given : axes) {
    HONE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(given, input.size()));
    reduced[axis] = 1;
  }
  if (reduced[kBatchAxis] != 0 || reduced[kChannelAxis] != 0) {
    return BadInput("a mean over the first two axes is not supported");
  }
  const Shape image = AsImage(reduced, 0);
  HONE_ASSIGN_OR_RETURN(
      const ValueId mean,
      PoolAcross(node, Pool::Kind::kAverage, image[kHeightAxis] != 0, image[kWidthAxis] != 0));
  if (keep_axes) return mean;
  Shape kept;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (reduced[axis] == 0) kept.push_back(input[axis]);
  }
  return node.Reshaped(mean, kept);
}

}  // namespace

std::vector<OnnxOperator> PoolOperators() {
  return {{"AveragePool", 1, 1, ImportAveragePool},
          {"GlobalAveragePool", 1, 1, ImportGlobalPool<Pool::Kind::kAverage>},
          {"GlobalMaxPool", 1, 1, ImportGlobalPool<Pool::Kind::kMax>},
          {"MaxPool", 1, 1, ImportMaxPool},
          {"ReduceMean", 1, 2, ImportReduceMean}};
}

}  // namespace hone
