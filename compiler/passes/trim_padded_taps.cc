#include "compiler/passes/passes.h"

namespace hone {
namespace {

// Drops the taps at either end that lie on padding at every position. Returns the first one kept.
int64_t Trim(Window& window) {
  const int64_t last_position = window.output() - 1;
  int64_t first = 0;
  while (window.kernel > 1 && window.pad_begin >= window.dilation &&
         window.Source(last_position, int64_t{0}) < 0) {
    window.pad_begin -= window.dilation;
    --window.kernel;
    ++first;
  }
  while (window.kernel > 1 && window.pad_end >= window.dilation &&
         window.Source(int64_t{0}, window.kernel - 1) >= window.input) {
    window.pad_end -= window.dilation;
    --window.kernel;
  }
  return first;
}

}  // namespace

void TrimPaddedTaps(Graph& graph) {
  for (Node& node : graph.nodes) {
    Stage* stage = node.stage();
    Conv* conv = stage == nullptr ? nullptr : std::get_if<Conv>(&stage->anchor);
    if (conv == nullptr) continue;
    const std::optional<Tensor> weights = graph.values[node.inputs[stage->weights]].constant;
    if (!weights) continue;

    const Shape old_shape = conv->weight_shape();
    const Shape strides = DenseStrides(old_shape);
    const Shape first = {0, 0, Trim(conv->height), Trim(conv->width)};
    const Shape shape = conv->weight_shape();
    if (shape == old_shape) continue;
    const Tensor kept = weights->Gathered(shape, strides, OffsetOf(first, strides));
    stage->weights = node.InputIndex(
        graph.AddConstant(node.name, kept.Reshaped(FromImage(shape, weights->shape().size()))));
    DropUnusedInputs(node);
  }
}

}  // namespace hone
