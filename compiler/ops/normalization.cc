// Variances take a second pass, because a mean of squares cancels when the mean is large.
#include <algorithm>
#include <cmath>

#include "compiler/ops/operators.h"
#include "compiler/ops/reduce.h"

namespace hone {
namespace {

constexpr int64_t kLargestLrnWindow = 1024;

float Epsilon(NodeImporter& node) { return node.Float("epsilon", 1e-5F); }

Formula Square(const Formula& x) { return x * x; }

// A value of its own, so that the root is taken once for a whole row.
ValueId InverseRoot(GraphBuilder& g, ValueId variance, float epsilon) {
  return g.Map(1 / Sqrt(g.In(variance) + epsilon));
}

// The type of the statistics that a model can read. They are computed in the input's type.
DType StashType(NodeImporter& node) { return ComputedType(node.Int("stash_type", 1)); }

// x * scale + shift as separate nodes, which the passes treat like any other per-channel constants.
Results ImportBatchNorm(NodeImporter& node, GraphBuilder& g) {
  node.Float("momentum", 0);  // Concerns only training.
  bool training =
      node.opset() < 7 ? node.Int("is_test", 0) == 0 : node.Int("training_mode", 0) != 0;
  for (size_t output = 1; output < node.output_count(); ++output)
    training |= node.has_output(output);
  if (training) Refuse("training mode is not supported; export the model for inference");
  const ValueId x = node.input(0);
  const Shape shape = g.rank(x) == 1 ? Shape{g.size(x), 1} : g.shape(x);
  const bool per_element = node.Int("spatial", 1) == 0;
  const auto parameter = [&](size_t index) {
    const ValueId value = node.input(index);
    const bool whole = per_element && g.rank(value) > 1 &&
                       g.shape(value) == Shape(shape.begin() + !shape.empty(), shape.end());
    return Cast(g.In(whole ? value : PerChannel(g, value, shape)), g.dtype(x));
  };
  const Formula gamma = parameter(1);
  const Formula beta = parameter(2);
  const Formula mean = parameter(3);
  const Formula scale = g.In(g.Map(gamma / Sqrt(parameter(4) + Epsilon(node))));
  const Formula shift = g.In(g.Map(beta - mean * scale));
  return g.Map(g.In(g.Map(g.In(x) * scale)) + shift);
}

// Repeats each value along the last axis of [..., groups, 1], and gives the result `shape`.
ValueId SpreadOverGroups(GraphBuilder& g, ValueId value, int64_t members, const Shape& shape) {
  return g.Reshaped(g.Map(g.In(value), {members}), shape);
}

// Channels are averaged first, so that only their means are reshaped into groups.
ValueId GroupMean(GraphBuilder& g, const Formula& term, const Shape& image, int64_t groups) {
  const ValueId means = g.Mean(term, AxesFrom(2, static_cast<int>(image.size())));
  const int64_t members = image[kChannelAxis] / groups;
  if (members == 1) return means;
  const ValueId grouped = g.Reshaped(means, {image[kBatchAxis], groups, members});
  return SpreadOverGroups(g, g.Mean(g.In(grouped), {2}), members, g.shape(means));
}

ValueId GroupNormalized(GraphBuilder& g, ValueId x, int64_t groups, ValueId scale, ValueId bias,
                        float epsilon) {
  const Shape image = g.shape(x);
  const Formula gamma = g.In(PerChannel(g, scale, image));
  const Formula beta = g.In(PerChannel(g, bias, image));
  if (g.size(x) == 0) return x;
  const Formula centred = g.In(x) - g.In(GroupMean(g, g.In(x), image, groups));
  const ValueId inverse = InverseRoot(g, GroupMean(g, Square(centred), image, groups), epsilon);
  return g.Map(centred * g.In(g.Map(g.In(inverse) * gamma)) + beta);
}

int64_t Channels(GraphBuilder& g, ValueId x) {
  if (g.rank(x) < 2) Refuse("a tensor of shape {} has no channels", ToString(g.shape(x)));
  return g.shape(x)[kChannelAxis];
}

Results ImportInstanceNorm(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  return GroupNormalized(g, x, Channels(g, x), node.input(1), node.input(2), Epsilon(node));
}

Results ImportGroupNorm(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  const int64_t channels = Channels(g, x);
  const auto groups = node.Need<int64_t>("num_groups");
  if (groups < 1 || channels % groups != 0)
    Refuse("{} channels do not make {} groups", channels, groups);
  StashType(node);
  // Before opset 21, a group has one scale and one bias.
  const auto parameter = [&](size_t index) {
    if (node.opset() >= 21) return node.input(index);
    return SpreadOverGroups(g, g.Reshaped(node.input(index), {groups, 1}), channels / groups,
                            {channels});
  };
  const ValueId scale = parameter(1);
  return GroupNormalized(g, x, groups, scale, parameter(2), Epsilon(node));
}

// A scale or a bias, which may not make the first input larger.
Formula Parameter(NodeImporter& node, GraphBuilder& g, size_t index) {
  const Shape shape = g.shape(node.input(0));
  const Shape given = g.shape(node.input(index));
  if (Required(Broadcast(shape, given)) != shape) {
    Refuse("input {} of shape {} does not broadcast to {}", index, ToString(given),
           ToString(shape));
  }
  return node.In(index);
}

Results ImportLayerNorm(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  const Shape axes = AxesFrom(node.Axis(-1, g.rank(x)), g.rank(x));
  const DType stash = StashType(node);
  const Formula mean = g.In(g.Mean(g.In(x), axes));
  const Formula centred = g.In(x) - mean;
  const Formula inverse = g.In(InverseRoot(g, g.Mean(Square(centred), axes), Epsilon(node)));
  const Formula scaled = centred * inverse * Parameter(node, g, 1);
  return {g.Map(node.has_input(2) ? scaled + Parameter(node, g, 2) : scaled),
          g.Map(Cast(mean, stash)), g.Map(Cast(inverse, stash))};
}

Results ImportRmsNorm(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  const Shape axes = AxesFrom(node.Axis(-1, g.rank(x)), g.rank(x));
  StashType(node);
  const Formula scale = Parameter(node, g, 1);
  const ValueId inverse = InverseRoot(g, g.Mean(Square(g.In(x)), axes), Epsilon(node));
  return g.Map(Cast(g.In(x) * g.In(inverse), scale.dtype) * scale);
}

Results ImportLpNorm(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  const Shape axes = {node.Axis(-1, g.rank(x))};
  const int64_t p = node.Int("p", 2);
  if (p != 1 && p != 2) Refuse("p is {}, and must be 1 or 2", p);
  if (g.size(x) == 0) return x;
  // Dividing by the peak first keeps the powers from overflowing or vanishing.
  const Formula peak = g.In(g.Reduced(Reduce::Kind::kMax, Abs(g.In(x)), axes));
  const Formula usable = And(Less(peak.Like(0), peak), Less(peak, peak.Like(HUGE_VAL)));
  const Formula scaled = g.In(x) / g.In(g.Map(Select(usable, peak, peak.Like(1))));
  const Formula sum =
      g.In(g.Reduced(Reduce::Kind::kSum, p == 1 ? Abs(scaled) : Square(scaled), axes));
  const Formula inverse = 1 / (p == 1 ? sum : Sqrt(sum));
  return g.Map(scaled * g.In(g.Map(Select(Equal(sum, sum.Like(0)), sum, inverse))));
}

Results ImportMeanVarianceNorm(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  Shape axes = NormalizeAxes(node.Take<Shape>("axes").value_or(Shape{0, 2, 3}), g.rank(x));
  if (axes.empty()) axes = Iota(g.rank(x));
  const float epsilon = node.Float("epsilon", 1e-9F);
  if (g.size(x) == 0) return x;
  const Formula centred = g.In(x) - g.In(g.Mean(g.In(x), axes));
  const Formula variance = g.In(g.Mean(Square(centred), axes));
  return g.Map(centred * g.In(g.Map(1 / (Sqrt(variance) + epsilon))));
}

Results ImportLrn(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = node.input(0);
  const int64_t channels = Channels(g, x);
  const auto size = node.Need<int64_t>("size");
  if (size < 1 || size > kLargestLrnWindow)
    Refuse("size {} is not from 1 to {}", size, kLargestLrnWindow);
  const ValueId squares = g.Padded(g.Map(Square(g.In(x))), kChannelAxis, (size - 1) / 2, size / 2);
  ValueId sum = g.Sliced(squares, kChannelAxis, 0, channels);
  for (int64_t tap = 1; tap < size; ++tap) {
    sum = g.Map(g.In(sum) + g.In(g.Sliced(squares, kChannelAxis, tap, channels)));
  }
  const double alpha = node.Float("alpha", 1e-4F) / static_cast<double>(size);
  const Formula base = g.In(sum) * alpha + node.Float("bias", 1);
  return g.Map(g.In(x) * Exp(Logarithm(base) * -node.Float("beta", 0.75F)));
}

}  // namespace

std::vector<OnnxOperator> NormalizationOperators() {
  return {{"BatchNormalization", 5, 5, ImportBatchNorm, "No training mode"},
          {"GroupNormalization", 3, 3, ImportGroupNorm},
          {"InstanceNormalization", 3, 3, ImportInstanceNorm},
          {"LayerNormalization", 2, 3, ImportLayerNorm},
          {"LpNormalization", 1, 1, ImportLpNorm},
          {"LRN", 1, 1, ImportLrn, "`size` up to 1024"},
          {"MeanVarianceNormalization", 1, 1, ImportMeanVarianceNorm},
          {"RMSNormalization", 2, 2, ImportRmsNorm}};
}

}  // namespace hone
