#include "compiler/ops/intervals.h"

#include <algorithm>
#include <optional>

#include "compiler/reference/interpreter.h"

namespace hone {
namespace {

using Operation = Formula::Op;

// Nothing if it overflows, or divides by zero.
std::optional<int64_t> Calculate(Operation op, int64_t a, int64_t b) {
  int64_t result = 0;
  if (op == Operation::kDiv) return b > 0 ? std::optional(a / b) : std::nullopt;
  if (op == Operation::kMax || op == Operation::kMin)
    return op == Operation::kMax ? std::max(a, b) : std::min(a, b);
  if (op == Operation::kLess) return a < b ? 1 : 0;
  if ((op == Operation::kAdd && !__builtin_add_overflow(a, b, &result)) ||
      (op == Operation::kSub && !__builtin_sub_overflow(a, b, &result)) ||
      (op == Operation::kMul && !__builtin_mul_overflow(a, b, &result))) {
    return result;
  }
  return std::nullopt;
}

Interval Hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

// A number that does not fit its type wraps around to anywhere.
Interval Within(DType dtype, Interval interval) {
  const Interval all = Interval::Of(dtype);
  return Hull(interval, all) == all ? interval : all;
}

// These operations have their extremes at the corners.
Interval Combine(Operation op, Interval a, Interval b, DType dtype) {
  Interval result = {INT64_MAX, INT64_MIN};
  for (const int64_t x : {a.low, a.high}) {
    for (const int64_t y : {b.low, b.high}) {
      const std::optional<int64_t> corner = Calculate(op, x, y);
      if (!corner) return Interval::Of(dtype);
      result = Hull(result, {*corner, *corner});
    }
  }
  return Within(dtype, result);
}

Interval AreEqual(Interval a, Interval b) {
  return {a.fixed() && a == b ? 1 : 0, a.low <= b.high && b.low <= a.high ? 1 : 0};
}

Interval Differ(Interval a, Interval b) {
  const Interval equal = AreEqual(a, b);
  return {1 - equal.high, 1 - equal.low};
}

// `leaf` gives the interval of an input, or of the anchor's result.
Interval Evaluate(const Formula& formula, const std::function<Interval(const Formula&)>& leaf) {
  const DType dtype = formula.dtype;
  const auto is_float = [](const Formula& each) { return IsFloat(each.dtype); };
  if (formula.op == Operation::kAt || std::ranges::any_of(formula.arguments, is_float))
    return Interval::Of(dtype);
  if (formula.op == Operation::kLiteral) {
    return std::abs(formula.literal) < 0x1p62
               ? Interval{Truncate(formula.literal), Truncate(formula.literal)}
               : Interval::Of(dtype);
  }
  if (formula.arguments.empty()) return leaf(formula);
  Intervals of;
  for (const Formula& argument : formula.arguments) of.push_back(Evaluate(argument, leaf));
  const bool logical = dtype == DType::kBool;
  if (formula.op == Operation::kCast) return logical ? Differ(of[0], {0, 0}) : Within(dtype, of[0]);
  if (formula.op == Operation::kSelect)
    return of[0].fixed() ? of[of[0].low != 0 ? 1 : 2] : Hull(of[1], of[2]);
  if (formula.op == Operation::kEqual) return AreEqual(of[0], of[1]);
  if (logical && formula.op == Operation::kXor) return Differ(of[0], of[1]);
  if (logical && formula.op == Operation::kAnd)
    return Combine(Operation::kMin, of[0], of[1], dtype);
  if (logical && formula.op == Operation::kOr) return Combine(Operation::kMax, of[0], of[1], dtype);
  return of.size() == 2 ? Combine(formula.op, of[0], of[1], dtype) : Interval::Of(dtype);
}

Intervals ThroughStage(const Graph& graph, const Node& node, const std::vector<Intervals>& inputs) {
  const Stage& stage = *node.stage();
  const Shape& shape = graph.shape(node.outputs[0]);
  const auto at = [&](const Formula& formula, const Shape& index, Interval result) {
    return Evaluate(formula, [&](const Formula& leaf) {
      if (leaf.op == Operation::kResult) return result;
      return inputs[leaf.index][OffsetOf(
          index, DenseStrides(WithRank(graph.shape(node.inputs[leaf.index]), index.size())))];
    });
  };
  std::vector<std::optional<Interval>> reduced(ElementCount(shape));
  if (const auto* reduce = std::get_if<Reduce>(&stage.anchor)) {
    constexpr std::array kOperations = {Operation::kAdd, Operation::kMul, Operation::kMax,
                                        Operation::kMin};
    ForEachIndex(reduce->input, [&](const Shape& index) {
      const Interval term = at(stage.prologue, index, {});
      std::optional<Interval>& total = reduced[OffsetOf(index, DenseStrides(shape))];
      total = total ? Combine(kOperations.at(static_cast<size_t>(reduce->kind) - 1), *total, term,
                              stage.accumulator)
                    : term;
    });
  }
  Intervals results;
  ForEachIndex(shape, [&](const Shape& index) {
    results.push_back(at(stage.epilogue, index, reduced[results.size()].value_or(Interval{})));
  });
  return results;
}

// The op moves the intervals' numbers as it would move the elements.
Intervals ThroughView(const Graph& graph, const Node& node, const std::vector<Intervals>& inputs) {
  Intervals all;
  std::vector<Tensor> numbers;
  for (const Intervals& input : inputs) {
    Shape own = Iota(input.size());
    for (int64_t& number : own) number += std::ssize(all);
    numbers.push_back(
        Tensor::FromWholes({DType::kInt64, graph.shape(node.inputs[numbers.size()])}, own));
    all.insert(all.end(), input.begin(), input.end());
  }
  Intervals results;
  for (const int64_t number :
       Evaluate(node, numbers, {DType::kInt64, graph.shape(node.outputs[0])}).ToWholes()) {
    results.push_back(all[number]);
  }
  return results;
}

}  // namespace

Interval Interval::Of(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  if (dtype == DType::kUint8) return {0, UINT8_MAX};
  const int64_t high = INT64_MAX >> (64 - 8 * SizeOf(dtype));
  return {-high - 1, high};
}

bool HasIntervals(const TensorType& type) {
  return !IsFloat(type.dtype) && ElementCount(type.shape) <= int64_t{2} * kMaxRank;
}

Intervals Propagate(const Graph& graph, const Node& node, const std::vector<Intervals>& inputs) {
  const Stage* stage = node.stage();
  if (stage != nullptr && !stage->windowed()) return ThroughStage(graph, node, inputs);
  if (stage == nullptr && !std::holds_alternative<Routine>(node.op))
    return ThroughView(graph, node, inputs);
  const TensorType& type = graph.values[node.outputs[0]].type;
  return Intervals(ElementCount(type.shape), Interval::Of(type.dtype));
}

}  // namespace hone
