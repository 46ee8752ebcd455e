#include "compiler/ops/pool.h"

#include <algorithm>
#include <array>

#include "compiler/graph/quantization.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/window.h"

namespace hone {
namespace {

using Kind = Pool::Kind;

ValueId EmitPool(GraphBuilder& g, ValueId value, Kind kind, const std::vector<Window>& windows) {
  const Shape s = g.shape(value);
  if (windows.size() == 3) {
    // A box is pooled plane by plane, and then across the planes.
    const ValueId planes = DepthFromBatch(
        g, EmitPool(g, DepthIntoBatch(g, value), kind, {windows[1], windows[2]}), s[0]);
    const int64_t pixels = windows[1].output() * windows[2].output();
    if (windows[0] == Window{s[2]}) return planes;
    return g.Reshaped(
        EmitPool(g, g.Reshaped(planes, {s[0], s[1], s[2], pixels}), kind, {windows[0], {pixels}}),
        {s[0], s[1], windows[0].output(), windows[1].output(), windows[2].output()});
  }
  const Pool pool = {kind, s[0], s[1], windows.size() > 1 ? windows[0] : Window{}, windows.back()};
  Require(CheckAnchor(pool));
  return g.Emit(Compute{{Stage{pool, Formula::Input(0)}}}, {value},
                {DType::kFloat32, FromImage(OutputImage(pool), s.size())});
}

std::vector<Window> ImportPoolWindows(NodeImporter& node, const TensorType& input) {
  CheckImage(input);
  std::vector<Window> windows = ImportPaddedWindows(
      node, input.shape, node.Need<Shape>("kernel_shape"), node.Int("ceil_mode", 0) != 0);
  for (const Window& window : windows) {
    if (std::max(window.pad_begin, window.pad_end) >= window.span())
      Refuse("pads must be smaller than the window");
  }
  return windows;
}

// Where in `x` each of `largest` is: the first such tap, found by trying them from the last.
ValueId MaxIndices(GraphBuilder& g, ValueId x, ValueId largest, const std::vector<Window>& windows,
                   bool column_major) {
  constexpr int64_t kMostTaps = 1024;
  const Shape shape = g.shape(x);
  const int rank = g.rank(x);
  Shape kernel;
  for (const Window& window : windows) kernel.push_back(std::min(window.kernel, kMostTaps + 1));
  if (ElementCount(kernel) > kMostTaps)
    Refuse("indices are limited to windows of {} taps", kMostTaps);
  Shape order = Iota(rank);
  if (column_major) std::reverse(order.begin() + 2, order.end());
  const Shape strides = Permuted(DenseStrides(Permuted(shape, order)), order);
  const auto scaled = [&](ValueId positions, int axis) {
    return g.In(positions) * static_cast<double>(strides[axis]);
  };
  const ValueId plane =
      g.Map(scaled(g.Positions(shape[0], 0, rank), 0) + scaled(g.Positions(shape[1], 1, rank), 1));
  ValueId indices = g.Fill(g.shape(largest), -1, DType::kInt64);
  ForEachIndex(kernel, [&](const Shape& from_last) {
    Formula value = g.In(x);
    Formula index = g.In(plane);
    Formula inside = Formula::Literal(1, DType::kBool);
    for (int axis = 2; axis < rank; ++axis) {
      const Window& window = windows[axis - 2];
      const auto first =
          static_cast<double>(window.Source(int64_t{0}, window.kernel - 1 - from_last[axis - 2]));
      const ValueId source = g.Map(g.In(g.Positions(window.output(), axis, rank)) *
                                       static_cast<double>(window.stride) +
                                   first);
      const Formula at = g.In(source);
      value = At(value, rank - 1 - axis, at);
      index = index + scaled(source, axis);
      inside = And(
          inside, And(Less(at.Like(-1), at), Less(at, at.Like(static_cast<double>(window.input)))));
    }
    indices = g.Map(Select(And(inside, Equal(value, g.In(largest))), index, g.In(indices)));
  });
  return indices;
}

Results ImportMaxPool(NodeImporter& node, GraphBuilder& g) {
  const DType dtype = g.dtype(node.input(0));
  ValueId x = node.input(0);
  std::array<Formula, 2> coding;
  if (IsCode(dtype)) {
    coding = {g.In(g.Fill({}, 1, DType::kFloat32)), g.In(g.Fill({}, 0, dtype))};
    x = g.Map(Dequantized(g.In(x), coding[0], coding[1]));
  }
  const bool column_major = node.Int("storage_order", 0) != 0;
  const std::vector<Window> windows = ImportPoolWindows(node, g.type(x));
  const ValueId largest = EmitPool(g, x, Kind::kMax, windows);
  Results results = IsCode(dtype) ? g.Map(Quantized(g.In(largest), coding[0], coding[1])) : largest;
  if (node.has_output(1)) results.push_back(MaxIndices(g, x, largest, windows, column_major));
  return results;
}

Results ImportAveragePool(NodeImporter& node, GraphBuilder& g) {
  const Kind kind =
      node.Int("count_include_pad", 0) != 0 ? Kind::kAverageWithPadding : Kind::kAverage;
  const std::vector<Window> windows = ImportPoolWindows(node, g.type(node.input(0)));
  for (const Window& window : windows) {
    const bool overhangs =
        window.Source(window.output() - 1, window.kernel - 1) >= window.input + window.pad_end;
    if (kind == Kind::kAverageWithPadding && window.dilation > 1 && overhangs) {
      Refuse(
          "ONNX and ONNX Runtime disagree on count_include_pad where ceil_mode makes a dilated "
          "window overhang");
    }
  }
  return EmitPool(g, node.input(0), kind, windows);
}

Formula Power(const Formula& size, double exponent) {
  if (exponent == 1) return size;
  if (exponent == 2) return size * size;
  return exponent == 0.5 ? Sqrt(size) : Exp(Logarithm(size) * exponent);
}

Results ImportLpPool(NodeImporter& node, GraphBuilder& g, bool global) {
  const auto p = static_cast<double>(node.Int("p", 2));
  if (p < 1) Refuse("p must be positive");
  const ValueId powers = g.Map(Power(Abs(node.In(0)), p));
  if (global) {
    const ValueId mean = GlobalPool(g, powers, Kind::kAverage);
    const int64_t terms = g.size(powers) / std::max<int64_t>(g.size(mean), 1);
    return g.Map(Power(g.In(mean) * static_cast<double>(terms), 1 / p));
  }
  std::vector<Window> windows = ImportPoolWindows(node, g.type(powers));
  double taps = 1;
  for (Window& window : windows) {
    // Every window then has the same count of taps, so a mean gives its sum.
    window.pad_end = std::max(
        window.pad_end, window.Source(window.output() - 1, window.kernel - 1) + 1 - window.input);
    taps *= static_cast<double>(window.kernel);
  }
  return g.Map(Power(g.In(EmitPool(g, powers, Kind::kAverageWithPadding, windows)) * taps, 1 / p));
}

template <Kind kKind>
Results ImportGlobalPool(NodeImporter& node, GraphBuilder& g) {
  return GlobalPool(g, node.input(0), kKind);
}

}  // namespace

ValueId GlobalPool(GraphBuilder& g, ValueId value, Kind kind) {
  const Shape shape = g.shape(value);
  if (shape.size() < 3) Refuse("an input of shape {} has no spatial axes", ToString(shape));
  if (shape.size() > kImageRank || g.dtype(value) != DType::kFloat32) {
    Shape axes = Iota(shape.size());
    axes.erase(axes.begin(), axes.begin() + 2);
    return kind == Kind::kMax ? g.Reduced(Reduce::Kind::kMax, g.In(value), axes)
                              : g.Mean(g.In(value), axes);
  }
  std::vector<Window> windows;
  for (size_t axis = 2; axis < shape.size(); ++axis) windows.push_back({shape[axis], shape[axis]});
  return EmitPool(g, value, kind, windows);
}

std::vector<OnnxOperator> PoolOperators() {
  using N = NodeImporter&;
  return {
      {"AveragePool", 1, 1, ImportAveragePool,
       "float32 and float16; up to three spatial axes; no `count_include_pad` on a dilated window "
       "that overhangs"},
      {"GlobalAveragePool", 1, 1, ImportGlobalPool<Kind::kAverage>},
      {"GlobalLpPool", 1, 1, [](N node, GraphBuilder& g) { return ImportLpPool(node, g, true); }},
      {"GlobalMaxPool", 1, 1, ImportGlobalPool<Kind::kMax>},
      {"LpPool", 1, 1, [](N node, GraphBuilder& g) { return ImportLpPool(node, g, false); },
       kWindowLimits},
      {"MaxPool", 1, 1, ImportMaxPool, "float32, float16 and 8-bit; up to three spatial axes"}};
}

}  // namespace hone
