// Matrix products are convs with no spatial axes. A batch of them is a conv with groups.
#include "compiler/ops/matmul.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "compiler/ops/operators.h"
#include "compiler/ops/window.h"

namespace hone {
namespace {

Shape Chain(std::initializer_list<Shape> parts) {
  Shape all;
  for (const Shape& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

// The sum of a * b over the axes in `summed`, which are left with 1. Both have the same rank.
ValueId Contract(GraphBuilder& g, ValueId a, ValueId b, const Shape& summed) {
  // The second operand is packed, which costs nothing if it is a constant.
  const bool integer = g.is_centered(a) && g.is_centered(b);
  if (g.is_static(a) && !g.is_static(b) && !integer) std::swap(a, b);
  Shape shape = g.shape(a);
  const Shape other = g.shape(b);
  Shape rows, groups, filters, depth;
  bool plain = (integer || (g.dtype(a) == DType::kFloat32 && g.dtype(b) == DType::kFloat32)) &&
               g.size(a) > 0 && g.size(b) > 0;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const bool sums = std::ranges::count(summed, axis) > 0;
    const bool shared = shape[axis] == other[axis];
    plain = plain && (shared || (!sums && std::min(shape[axis], other[axis]) == 1));
    (sums ? depth : (other[axis] == 1 ? rows : (shared ? groups : filters))).push_back(axis);
  }
  if (!plain) return g.Reduced(Reduce::Kind::kSum, g.In(a) * g.In(b), summed);

  const auto count = [](const Shape& extents, const Shape& axes) {
    return ElementCount(Permuted(extents, axes));
  };
  const Conv conv = {.batch = count(shape, rows),
                     .channels = count(shape, Chain({groups, depth})),
                     .filters = count(other, Chain({groups, filters})),
                     .groups = count(shape, groups)};
  const Shape order = Chain({rows, groups, filters, depth});
  const ValueId input = g.Reshaped(g.Transposed(a, order), {conv.batch, conv.channels});
  const ValueId weights = g.Reshaped(g.Transposed(b, order), {conv.filters, conv.group_channels()});
  for (const int64_t axis : filters) shape[axis] = other[axis];
  for (const int64_t axis : depth) shape[axis] = 1;
  return g.Transposed(g.Reshaped(EmitConv(g, conv, input, weights), Permuted(shape, order)),
                      Inverse(order));
}

Results ImportGemm(NodeImporter& node, GraphBuilder& g) {
  const auto matrix = [&](size_t index, const char* flag) {
    const ValueId value = node.input(index);
    if (g.rank(value) != 2 && (index == 1 || node.opset() < 29))
      Refuse("an operand of shape {} is not a matrix", ToString(g.shape(value)));
    return node.Int(flag, 0) != 0 && g.rank(value) > 1 ? MatrixTransposed(g, value) : value;
  };
  const ValueId a = matrix(0, "transA");
  const ValueId product = MatMul(g, a, matrix(1, "transB"));
  const auto scaled = [&](ValueId value, float factor) {
    Formula x = g.In(value);
    if (factor == 1) return x;
    return IsFloat(x.dtype) ? x * factor : Cast(Cast(x, DType::kFloat64) * factor, x.dtype);
  };
  const Formula result = scaled(product, node.Float("alpha", 1));
  const float beta = node.Float("beta", 1);
  if (node.opset() < 7) node.Int("broadcast", 0);
  if (!node.has_input(2) || beta == 0) return g.Map(result);
  const ValueId sum = g.Map(result + scaled(node.input(2), beta));
  if (g.shape(sum) != g.shape(product)) {
    Refuse("C of shape {} does not broadcast to {}", ToString(g.shape(node.input(2))),
           ToString(g.shape(product)));
  }
  return sum;
}

// Einsum's axes are letters. Those under an ellipsis become digits, counted from the last.
std::string SpellOut(const std::string& term, size_t rank) {
  const std::pair<std::string, std::string> ends = absl::StrSplit(term, absl::MaxSplits("...", 1));
  const std::string letters = ends.first + ends.second;
  if (!std::ranges::all_of(letters, absl::ascii_isalpha) || letters.size() > rank ||
      (letters == term && letters.size() != rank)) {
    Refuse("'{}' does not name {} axes", term, rank);
  }
  std::string labels = ends.first;
  for (size_t left = rank - letters.size(); left-- > 0;) labels += static_cast<char>('0' + left);
  return labels + ends.second;
}

// `value`, whose axes are `labels`, with one axis for each of `all`. A repeated label is a
// diagonal.
ValueId Aligned(GraphBuilder& g, ValueId value, std::string labels, const std::string& all) {
  for (size_t axis = labels.size(); axis-- > 0;) {
    const size_t first = labels.find(labels[axis]);
    if (first == axis) continue;
    Shape shape = g.shape(value);
    if (shape[first] != shape[axis]) Refuse("axis '{}' has two extents", labels[axis]);
    const ValueId diagonal = g.Positions(shape[first], static_cast<int>(first), g.rank(value));
    value = g.Map(At(g.In(value), static_cast<int>(labels.size() - 1 - axis), g.In(diagonal)));
    shape.erase(shape.begin() + static_cast<int64_t>(axis));
    value = g.Reshaped(value, shape);
    labels.erase(axis, 1);
  }
  Shape shape = g.shape(value);
  Shape order;
  for (const char label : all) {
    if (labels.find(label) == std::string::npos) labels += label;
    order.push_back(static_cast<int64_t>(labels.find(label)));
  }
  shape.resize(all.size(), 1);
  return g.Transposed(g.Reshaped(value, shape), order);
}

Results ImportEinsum(NodeImporter& node, GraphBuilder& g) {
  const std::string equation = absl::StrReplaceAll(node.Need<std::string>("equation"), {{" ", ""}});
  const std::pair<std::string, std::string> sides =
      absl::StrSplit(equation, absl::MaxSplits("->", 1));
  std::vector<std::string> terms = absl::StrSplit(sides.first, ',');
  if (terms.size() != node.inputs().size())
    Refuse("'{}' does not have {} operands", equation, node.inputs().size());
  std::map<char, int> counts;
  for (size_t index = 0; index < terms.size(); ++index) {
    terms[index] = SpellOut(terms[index], g.rank(node.input(index)));
    for (const char label : terms[index]) ++counts[label];
  }
  std::string output = sides.second;
  size_t digits = 0;
  if (sides.first == equation) output = "...";
  for (const auto& [label, count] : counts) {
    if (absl::ascii_isdigit(label))
      ++digits;
    else if (sides.first == equation && count == 1)
      output += label;
  }
  output = SpellOut(
      output, output.find("...") == std::string::npos ? output.size() : output.size() - 3 + digits);
  std::string all = output;
  for (const auto& [label, count] : counts) {
    if (output.find(label) == std::string::npos) all += label;
  }
  if (all.size() != counts.size())
    Refuse("the output of '{}' repeats an axis or has an unknown one", equation);

  ValueId result = 0;
  for (size_t index = 0; index < terms.size(); ++index) {
    for (const char label : terms[index]) --counts[label];
    Shape finished;
    for (size_t axis = output.size(); axis < all.size(); ++axis) {
      if (counts[all[axis]] == 0) finished.push_back(static_cast<int64_t>(axis));
    }
    const ValueId next = Aligned(g, node.input(index), terms[index], all);
    result = index == 0 ? g.Reduced(Reduce::Kind::kSum, g.In(next), finished)
                        : Contract(g, result, next, finished);
  }
  Shape shape = g.shape(result);
  shape.resize(output.size());
  return g.Reshaped(result, shape);
}

}  // namespace

ValueId MatrixTransposed(GraphBuilder& g, ValueId value) {
  Shape order = Iota(g.rank(value));
  if (order.size() < 2) Refuse("an operand of shape {} is not a matrix", ToString(g.shape(value)));
  std::swap(order.rbegin()[0], order.rbegin()[1]);
  return g.Transposed(value, order);
}

ValueId MatMul(GraphBuilder& g, ValueId a, ValueId b) {
  const Shape first = g.shape(a);
  const Shape second = g.shape(b);
  if (first.empty() || second.empty() ||
      first.back() != second.rbegin()[second.size() > 1 ? 1 : 0]) {
    Refuse("cannot multiply {} by {}", ToString(first), ToString(second));
  }
  // As [..., M, 1, K] and [..., 1, N, K].
  const size_t rank = std::max({first.size(), second.size(), size_t{2}});
  const ValueId columns = second.size() > 1 ? MatrixTransposed(g, b) : b;
  Shape left = WithRank(first, rank);
  Shape right = WithRank(g.shape(columns), rank);
  left.insert(left.end() - 1, 1);
  right.insert(right.end() - 2, 1);
  const ValueId product =
      Contract(g, g.Reshaped(a, left), g.Reshaped(columns, right), {static_cast<int64_t>(rank)});
  Shape shape = g.shape(product);
  shape.pop_back();
  if (first.size() == 1) shape.erase(shape.end() - 2);
  if (second.size() == 1) shape.pop_back();
  return g.Reshaped(product, shape);
}

std::vector<OnnxOperator> MatMulOperators() {
  return {{"Einsum", 1, kAnyNumber, ImportEinsum},
          {"Gemm", 2, 3, ImportGemm},
          {"MatMul", 2, 2, [](NodeImporter& node, GraphBuilder& g) {
             return MatMul(g, node.input(0), node.input(1));
           }}};
}

}  // namespace hone
