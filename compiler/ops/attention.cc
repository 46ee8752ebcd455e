#include <cmath>

#include "compiler/ops/gather.h"
#include "compiler/ops/matmul.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/softmax.h"

namespace hone {
namespace {

enum Axis : uint8_t { kBatch, kHead, kToken, kFeature, kRank };
enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

// Gives [batch, tokens, heads * features] the axes above, unless it has them.
ValueId SplitHeads(GraphBuilder& g, ValueId x, int64_t heads) {
  const Shape shape = g.shape(x);
  if (g.size(x) == 0) Refuse("an input of shape {} is empty", ToString(shape));
  if (shape.size() == kRank) return x;
  if (shape.size() != 3 || heads < 1 || shape[2] % heads != 0) {
    Refuse("a tensor of shape {} does not split into {} heads", ToString(shape), heads);
  }
  return g.Transposed(g.Reshaped(x, {shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

// The inverse, if `original` was split.
ValueId JoinHeads(GraphBuilder& g, ValueId x, ValueId original) {
  if (g.rank(original) == kRank) return x;
  const Shape shape = g.shape(x);
  return g.Reshaped(g.Transposed(x, {0, 2, 1, 3}),
                    {shape[kBatch], shape[kToken], shape[kHead] * shape[kFeature]});
}

// Heads of `a` that share a head of `b` become more rows, so `b` is not repeated.
ValueId GroupedProduct(GraphBuilder& g, ValueId a, ValueId b) {
  Shape shape = g.shape(a);
  const int64_t groups = g.shape(b)[kHead];
  if (shape[kHead] % groups != 0 || shape[kBatch] != g.shape(b)[kBatch]) {
    Refuse("the batches or heads of {} and {} do not match", ToString(shape), ToString(g.shape(b)));
  }
  const ValueId rows = g.Reshaped(
      a, {shape[kBatch], groups, shape[kHead] / groups * shape[kToken], shape[kFeature]});
  shape[kFeature] = g.shape(b)[kFeature];
  return g.Reshaped(MatMul(g, rows, b), shape);
}

// Zero where a key is `allowed`, and else minus infinity.
Formula BiasOf(const Formula& allowed, DType dtype) {
  return Select(allowed, Formula::Literal(0, dtype), Formula::Literal(-HUGE_VAL, dtype));
}

ValueId MaskBias(NodeImporter& node, GraphBuilder& g, const TensorType& scores) {
  const Formula mask = node.In(kMask);
  const ValueId bias =
      g.Map(mask.dtype == DType::kBool ? BiasOf(mask, scores.dtype) : Cast(mask, scores.dtype));
  if (g.rank(bias) == 0 || (node.opset() < 24 && g.shape(bias).back() == 1)) return bias;
  const int64_t missing = std::max<int64_t>(scores.shape.back() - g.shape(bias).back(), 0);
  return g.Padded(bias, g.rank(bias) - 1, 0, missing, g.Fill({}, -HUGE_VAL, scores.dtype));
}

// What the positions of a query and a key allow, if they matter. `past` keys come from the cache.
std::optional<Formula> Visibility(NodeImporter& node, GraphBuilder& g, const Shape& scores,
                                  int64_t past) {
  const int64_t left = node.Int("left_window_size", -1);
  int64_t right = node.Int("right_window_size", -1);
  if (std::min(left, right) < -1) Refuse("a window size is below -1");
  if (node.Int("is_causal", 0) != 0) right = 0;
  std::optional<Formula> allowed;
  const auto require_less = [&](const Formula& a, const Formula& b) {
    allowed = allowed ? And(*allowed, Less(a, b)) : Less(a, b);
  };
  const Formula key = g.In(g.Positions(scores.back(), kFeature, kRank));
  Formula query = g.In(g.Positions(scores[kToken], kToken, kRank)) + static_cast<double>(past);
  if (node.has_input(kKeyCounts)) {
    if (node.has_input(kPastKey)) Refuse("nonpad_kv_seqlen cannot be combined with past_key");
    const Formula count = g.In(g.Reshaped(node.input(kKeyCounts), {scores[kBatch], 1, 1, 1}));
    require_less(key, count);
    query = query + count - static_cast<double>(scores[kToken]);
  }
  const auto beyond = [&](int64_t size) {
    return key.Like(static_cast<double>(std::min(size, kMaxElements) + 1));
  };
  if (left >= 0) require_less(query - key, beyond(left));
  if (right >= 0) require_less(key - query, beyond(right));
  return allowed;
}

std::optional<ValueId> ImportBias(NodeImporter& node, GraphBuilder& g, const TensorType& scores,
                                  int64_t past) {
  const std::optional<Formula> allowed = Visibility(node, g, scores.shape, past);
  if (!node.has_input(kMask))
    return allowed ? std::optional(g.Map(BiasOf(*allowed, scores.dtype))) : std::nullopt;
  const ValueId mask = MaskBias(node, g, scores);
  if (Required(Broadcast(g.shape(mask), scores.shape)) != scores.shape) {
    Refuse("attn_mask of shape {} does not broadcast to {}", ToString(g.shape(mask)),
           ToString(scores.shape));
  }
  const ValueId bias = g.Reshaped(mask, WithRank(g.shape(mask), kRank));
  return allowed ? g.Map(g.In(bias) + BiasOf(*allowed, scores.dtype)) : bias;
}

// A query that may see no key gives zeros.
ValueId ZeroedWhereBlind(GraphBuilder& g, ValueId weights, ValueId bias) {
  const Formula most = g.In(g.Reduced(Reduce::Kind::kMax, g.In(bias), {kFeature}));
  const Formula blind = g.In(g.Map(Equal(most, most.Like(-HUGE_VAL))));
  return g.Map(Select(blind, most.Like(0), g.In(weights)));
}

Results ImportAttention(NodeImporter& node, GraphBuilder& g) {
  if (node.has_input(kPastKey) != node.has_input(kPastValue))
    Refuse("past_key and past_value must be given together");
  const ValueId query = SplitHeads(g, node.input(kQuery), node.Int("q_num_heads", 0));
  const int64_t key_heads = node.Int("kv_num_heads", 0);
  ValueId keys = SplitHeads(g, node.input(kKey), key_heads);
  ValueId values = SplitHeads(g, node.input(kValue), key_heads);
  const int64_t fresh = g.shape(keys)[kToken];
  if (node.has_input(kPastKey)) {
    keys = g.Joined({node.input(kPastKey), keys}, kToken);
    values = g.Joined({node.input(kPastValue), values}, kToken);
  }
  const std::optional<float> given_scale = node.Take<float>("scale");
  const double scale = given_scale ? *given_scale : 1 / std::sqrt(g.shape(query)[kFeature]);
  const ValueId scores = g.Map(g.In(GroupedProduct(g, query, MatrixTransposed(g, keys))) * scale);
  const float cap = node.Float("softcap", 0);
  const ValueId capped = cap > 0 ? g.Map(Tanh(g.In(scores) / cap) * cap) : scores;
  const std::optional<ValueId> bias =
      ImportBias(node, g, g.type(scores), g.shape(keys)[kToken] - fresh);
  const ValueId biased = bias ? g.Map(g.In(capped) + g.In(*bias)) : capped;
  const bool doubled = node.Int("softmax_precision", 0) == static_cast<int>(DType::kFloat64);
  const ValueId logits = doubled ? g.Map(Cast(g.In(biased), DType::kFloat64)) : biased;
  ValueId weights = g.Map(Cast(g.In(Softmax(g, logits, {kFeature})), g.dtype(query)));
  if (bias) weights = ZeroedWhereBlind(g, weights, *bias);
  const ValueId y = GroupedProduct(g, weights, g.Map(Cast(g.In(values), g.dtype(query))));
  const std::vector<ValueId> stages = {scores, capped, biased, weights};
  const int64_t stage = node.Int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    Refuse("qk_matmul_output_mode {} is not from 0 to 3", stage);
  return {JoinHeads(g, y, node.input(kQuery)), keys, values, stages[stage]};
}

// The cosines or sines for each token, as [batch, 1, tokens, pairs].
Formula ImportAngles(NodeImporter& node, GraphBuilder& g, size_t index, int64_t pairs) {
  ValueId table = node.input(index);
  if (node.has_input(3) && g.rank(table) == 2) {
    table = Gather(g, table, 0, g.CheckedPositions(node.input(3), g.shape(table)[0]));
  } else if (node.has_input(3)) {
    Refuse("with position_ids, the caches must have two axes");
  }
  const Shape shape = g.shape(table);
  if (shape.size() != 3 || shape[2] != pairs) {
    Refuse("angles of shape {} are not [batch,tokens,{}]", ToString(shape), pairs);
  }
  return g.In(g.Reshaped(table, {shape[0], 1, shape[1], pairs}));
}

Results ImportRotaryEmbedding(NodeImporter& node, GraphBuilder& g) {
  const ValueId x = SplitHeads(g, node.input(0), node.Int("num_heads", 0));
  Shape shape = g.shape(x);
  const int64_t features = shape[kFeature];
  int64_t turned = node.Int("rotary_embedding_dim", 0);
  if (turned == 0) turned = features;
  if (turned < 0 || turned > features || turned % 2 != 0) {
    Refuse("{} of {} features cannot be rotated in pairs", turned, features);
  }
  const int64_t pairs = turned / 2;
  const Formula cosine = ImportAngles(node, g, 1, pairs);
  const Formula sine = ImportAngles(node, g, 2, pairs);
  const bool interleaved = node.Int("interleaved", 0) != 0;
  const int64_t step = interleaved ? 2 : 1;
  const Formula real = g.In(g.Sliced(x, kFeature, 0, pairs, step));
  const Formula imaginary = g.In(g.Sliced(x, kFeature, interleaved ? 1 : pairs, pairs, step));
  const Shape half = {shape[kBatch], shape[kHead], shape[kToken], pairs, 1};
  const std::vector<ValueId> halves = {g.Reshaped(g.Map(real * cosine - imaginary * sine), half),
                                       g.Reshaped(g.Map(real * sine + imaginary * cosine), half)};
  shape[kFeature] = turned;
  const ValueId rotated =
      g.Reshaped(g.Joined(halves, interleaved ? kFeature + 1 : kFeature), shape);
  const ValueId rest = g.Sliced(x, kFeature, turned, features - turned);
  return JoinHeads(g, g.Joined({rotated, rest}, kFeature), node.input(0));
}

}  // namespace

std::vector<OnnxOperator> AttentionOperators() {
  constexpr const char* kLimits = "No empty input";
  return {{"Attention", 3, 7, ImportAttention, kLimits},
          {"RotaryEmbedding", 3, 4, ImportRotaryEmbedding, kLimits}};
}

}  // namespace hone
