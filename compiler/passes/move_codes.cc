#include <algorithm>
#include <set>

#include "compiler/passes/coded_rewriter.h"
#include "compiler/passes/passes.h"

namespace hone {
namespace {

// Concats that are mostly of codes with other readers too, as in a DenseNet. Their parts cannot be
// made in the Concat's own scale.
std::set<ValueId> SharedConcats(const Graph& graph) {
  const Uses uses(graph);
  const auto shared = [&](ValueId part) {
    const int producer = uses.producer[part];
    const std::optional<Coded> coded =
        producer == Uses::kOutside ? std::nullopt : AsDequantization(graph.nodes[producer]);
    return uses.readers[part].size() > 1 || (coded && uses.readers[coded->value].size() > 1);
  };
  std::set<ValueId> found;
  for (const Node& node : graph.nodes) {
    if (!std::holds_alternative<Concat>(node.op)) continue;
    int64_t count = 0;
    for (const ValueId part : node.inputs)
      count += shared(part) ? ElementCount(graph.shape(part)) : 0;
    if (2 * count >= ElementCount(graph.shape(node.outputs[0]))) found.insert(node.outputs[0]);
  }
  return found;
}

// `lookup` with `codes` as what it reads from.
Formula LookUpIn(const Formula& lookup, const Formula& codes) {
  return lookup.op == Formula::Op::kAt
             ? At(LookUpIn(lookup.arguments[0], codes), lookup.index, lookup.arguments[1])
             : codes;
}

class Mover {
 public:
  explicit Mover(Graph& graph) : graph_(graph), shared_(SharedConcats(graph)), r_(graph) {}

  void Run() {
    r_.Run([&](const Node& node) {
      const Shape shape = graph_.shape(node.outputs[0]);
      if (const std::optional<Coded> coded = AsQuantization(node))
        return Quantize(node.name, *coded, shape, 0);
      std::optional<Coded> coded = AsDequantization(node);
      if (coded && graph_.shape(coded->value) != shape) return r_.Keep(node);
      if (coded && !r_.IsStatic(coded->value)) coded = r_.Recoded(node.name, *coded, DType::kUint8);
      if (!coded) coded = OnCodes(node, shape);
      return coded ? r_.Dequantize(node.name, *coded) : r_.Keep(node);
    });
  }

 private:
  ValueId Quantize(const std::string& name, Coded to, const Shape& shape, int depth) {
    constexpr int kMostNesting = 8;
    HONE_CHECK(to.scale.has_value());
    const ValueId scale = r_.Parameter(*to.scale);
    to = {to.value, r_.Parameter(to.zero), scale};
    const bool plain = r_.IsScalar(to) && graph_.shape(to.value) == shape;
    if (const std::optional<Coded> from = r_.Source(to.value);
        plain && from && from->scale == scale && IsPositive(scale)) {
      const Coded same = r_.Recoded(name, *from, r_.dtype(to.zero));
      if (same.zero == to.zero) return same.value;
    }
    const Node* producer = r_.Producer(to.value);
    if (!plain || depth == kMostNesting || producer == nullptr ||
        !std::holds_alternative<Concat>(producer->op))
      return r_.Map(name, Quantized(r_.In(to.value), r_.In(scale), r_.In(to.zero)), shape);
    Node concat = *producer;
    for (ValueId& part : concat.inputs)
      part = Quantize(name, {part, to.zero, scale}, Shape(graph_.shape(part)), depth + 1);
    return r_.Add(concat.name, concat.op, concat.inputs, {r_.dtype(to.zero), shape});
  }

  bool IsPositive(ValueId scale) const {
    const std::optional<Tensor>& constant = graph_.values[scale].constant;
    return constant && constant->Real(0) > 0;
  }

  // The node's work done on the codes of its input, if it only moves or picks elements.
  std::optional<Coded> OnCodes(const Node& node, const Shape& shape) {
    if (const auto* concat = std::get_if<Concat>(&node.op))
      return Joined(node, concat->axis, shape);
    if (const Stage* stage = node.stage()) return Picked(node, *stage, shape);
    std::optional<Coded> coded =
        std::holds_alternative<Routine>(node.op) ? std::nullopt : r_.Source(node.inputs[0]);
    if (!coded) return std::nullopt;
    coded->zero = Viewed(node, coded->zero, shape);
    if (coded->scale) coded->scale = Viewed(node, *coded->scale, shape);
    coded->value = r_.View(node.name, node.op, coded->value, shape);
    return coded;
  }

  // A scale or a zero point, as it broadcasts after a view.
  ValueId Viewed(const Node& view, ValueId parameter, const Shape& after) {
    if (graph_.shape(parameter).empty()) return parameter;
    const Shape before = graph_.shape(view.inputs[0]);
    const auto apply = [&](const Op& op, const Shape& shape) {
      return graph_.shape(parameter).empty()
                 ? parameter
                 : parameter = r_.Parameter(r_.View(view.name, op, parameter, shape));
    };
    Shape own = WithRank(graph_.shape(parameter), before.size());
    apply(Reshape{}, own);
    if (const auto* transpose = std::get_if<Transpose>(&view.op))
      return apply(view.op, Permuted(own, transpose->permutation));
    if (const auto* slice = std::get_if<Slice>(&view.op))
      return std::exchange(own[slice->axis], after[slice->axis]) == 1 ? parameter
                                                                      : apply(view.op, own);
    // It is repeated along more and more axes, until the new shape can show it.
    std::optional<Shape> strides = ReshapedStrides(before, DenseStrides(own), after);
    for (size_t axis = 0; !strides; ++axis) {
      own[axis] = before[axis];
      strides = ReshapedStrides(before, DenseStrides(own), after);
    }
    if (ElementCount(own) > ElementCount(graph_.shape(parameter)))
      parameter = r_.Parameter(r_.Map(view.name, r_.In(parameter), own));
    std::ranges::transform(*strides, after, strides->begin(),
                           [](int64_t stride, int64_t extent) { return stride == 0 ? 1 : extent; });
    return apply(Reshape{}, *strides);
  }

  // Lookups and max pools.
  std::optional<Coded> Picked(const Node& node, Stage stage, const Shape& shape) {
    const auto* pool = std::get_if<Pool>(&stage.anchor);
    const bool maximum = pool != nullptr && pool->kind == Pool::Kind::kMax &&
                         stage == Stage{*pool, Formula::Input(0)};
    if (!maximum && (!stage.elementwise() || stage.epilogue.op != Formula::Op::kAt))
      return std::nullopt;
    std::optional<Coded> coded = r_.Source(node.inputs[maximum ? 0 : stage.epilogue.Inputs()[0]]);
    if (!coded || !coded->scale || !r_.IsScalar(*coded) || !IsPositive(*coded->scale))
      return std::nullopt;
    const Formula codes = r_.In(coded->value);
    if (maximum) {
      stage = {*pool, Cast(codes, DType::kFloat32), -1, Saturate(Formula::Result(), codes.dtype)};
    } else {
      stage.epilogue =
          LookUpIn(stage.epilogue.Renumbered([&](int index) { return node.inputs[index]; }), codes);
    }
    coded->value = r_.AddStage(node.name, stage, shape);
    return coded;
  }

  std::optional<Coded> Joined(const Node& node, int axis, const Shape& shape) {
    std::vector<Coded> parts;
    std::vector<ValueId> codes;
    for (const ValueId input : node.inputs) {
      const std::optional<Coded> part = r_.Source(input);
      if (!part || !part->scale || (!codes.empty() && r_.dtype(part->value) != r_.dtype(codes[0])))
        return std::nullopt;
      parts.push_back(*part);
      codes.push_back(part->value);
    }
    Coded whole = parts[0];
    const auto alike = [&](const Coded& part) {
      return r_.IsScalar(part) && part.zero == whole.zero && part.scale == whole.scale;
    };
    if (!std::ranges::all_of(parts, alike)) {
      if (!shared_.contains(node.outputs[0])) return std::nullopt;
      const std::optional<ValueId> zero = Along(parts, false, axis, shape);
      whole.scale = Along(parts, true, axis, shape);
      if (!zero || !whole.scale) return std::nullopt;
      whole.zero = *zero;
    }
    whole.value = r_.Add(node.name, node.op, codes, {r_.dtype(codes[0]), shape});
    return whole;
  }

  // The parts' scales or zero points, as one for each position of a Concat's axis.
  std::optional<ValueId> Along(const std::vector<Coded>& parts, bool scales, int axis,
                               const Shape& whole) {
    TensorType type = {scales ? DType::kFloat32 : r_.dtype(parts[0].zero), Shape(whole.size(), 1)};
    type.shape[axis] = whole[axis];
    std::vector<double> values;
    for (const Coded& part : parts) {
      const std::optional<Tensor>& own =
          graph_.values[scales && part.scale ? *part.scale : part.zero].constant;
      if (!own || ElementCount(own->shape()) != WithRank(own->shape(), whole.size())[axis])
        return std::nullopt;
      for (int64_t index = 0; index < graph_.shape(part.value)[axis]; ++index)
        values.push_back(own->Real(index % ElementCount(own->shape())));
    }
    return graph_.AddConstant("concat", Tensor::FromDoubles(type, values));
  }

  Graph& graph_;
  const std::set<ValueId> shared_;
  CodedRewriter r_;
};

}  // namespace

void MoveCodes(Graph& graph) {
  if (HasQuantization(graph)) Mover(graph).Run();
}

}  // namespace hone
