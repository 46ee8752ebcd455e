#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace hone {
namespace {

class Hoister {
 public:
  explicit Hoister(Graph& graph) : graph_(graph), rewriter_(graph) {}

  void Run() {
    rewriter_.Run([&](const Node& node) {
      return Hoist(node, TensorType(graph_.values[node.outputs[0]].type));
    });
  }

 private:
  // One view. The arithmetic moves from shape `after` to shape `before`.
  struct Crossing {
    Op view;
    Shape before;
    Shape after;
  };

  // A Slice counts if it drops so little that the arithmetic may as well be done on all.
  bool IsView(const Node* node) const {
    if (node == nullptr) return false;
    if (std::holds_alternative<Slice>(node->op)) {
      return 4 * ElementCount(graph_.shape(node->outputs[0])) >=
             3 * ElementCount(graph_.shape(node->inputs[0]));
    }
    return std::holds_alternative<Reshape>(node->op) || std::holds_alternative<Transpose>(node->op);
  }

  Crossing CrossingOf(ValueId viewed) const {
    const Node& view = *rewriter_.Producer(viewed);
    return {view.op, graph_.shape(view.inputs[0]), graph_.shape(viewed)};
  }

  // Whether `value` is the crossing's own Slice of something.
  bool IsSliceOf(const Crossing& crossing, ValueId value) const {
    const Node* node = rewriter_.Producer(value);
    const auto* own = node != nullptr ? std::get_if<Slice>(&node->op) : nullptr;
    const auto* slice = std::get_if<Slice>(&crossing.view);
    return own != nullptr && slice != nullptr && own->axis == slice->axis &&
           own->start == slice->start && own->step == slice->step &&
           graph_.shape(node->inputs[0]) == crossing.before &&
           graph_.shape(value) == crossing.after;
  }

  // The computed value that `value` is a view of, or -1. A later one has a higher number.
  ValueId Root(ValueId value) const {
    constexpr int kMostViews = 6;
    const Node* node = rewriter_.Producer(value);
    for (int count = 0; count < kMostViews && IsView(node); ++count)
      node = rewriter_.Producer(node->inputs[0]);
    return node != nullptr && node->stage() != nullptr ? node->outputs[0] : -1;
  }

  // The shape, before the view, of an operand that broadcasts after it.
  static std::optional<Shape> ShapeBefore(const Crossing& crossing, const Shape& shape) {
    const Shape wide = WithRank(shape, crossing.after.size());
    if (const auto* transpose = std::get_if<Transpose>(&crossing.view))
      return Permuted(wide, Inverse(transpose->permutation));
    if (const auto* slice = std::get_if<Slice>(&crossing.view))
      return wide[slice->axis] == 1 ? std::optional(wide) : std::nullopt;
    std::optional<Shape> extents =
        ReshapedStrides(crossing.after, DenseStrides(wide), crossing.before);
    if (extents) {
      std::ranges::transform(
          *extents, crossing.before, extents->begin(),
          [](int64_t stride, int64_t extent) { return stride == 0 ? 1 : extent; });
    }
    return extents;
  }

  ValueId Add(const std::string& name, Op op, ValueId input, const Shape& shape) {
    return rewriter_.Add(name, std::move(op), {input}, {graph_.values[input].type.dtype, shape});
  }

  // A small constant may be repeated until it fits, as a bias is for the phases of a transposed
  // conv.
  std::optional<ValueId> MoveBefore(const std::string& name, const Crossing& crossing,
                                    ValueId value) {
    constexpr int64_t kMostRepeated = 16384;
    Shape shape = WithRank(graph_.shape(value), crossing.after.size());
    if (ElementCount(shape) == 1) return Add(name, Reshape{}, value, {});
    if (IsSliceOf(crossing, value)) return rewriter_.Producer(value)->inputs[0];
    const bool fixed = IsFixed(value) && std::holds_alternative<Reshape>(crossing.view);
    std::optional<Shape> before = ShapeBefore(crossing, shape);
    for (size_t axis = 0; !before && fixed && axis < shape.size(); ++axis) {
      shape[axis] = crossing.after[axis];
      if (ElementCount(shape) > kMostRepeated) return std::nullopt;
      before = ShapeBefore(crossing, shape);
    }
    if (!before) return std::nullopt;
    const Formula copy = Formula::Input(0, graph_.values[value].type.dtype);
    const bool repeats = ElementCount(shape) > ElementCount(graph_.shape(value));
    value = Add(name, repeats ? Op(Compute{{Stage::Elementwise(copy)}}) : Reshape{}, value, shape);
    const auto* transpose = std::get_if<Transpose>(&crossing.view);
    return Add(name,
               transpose != nullptr ? Op(Transpose{Inverse(transpose->permutation)}) : Reshape{},
               value, *before);
  }

  // Whether it is a constant, or what this pass has made of one.
  bool IsFixed(ValueId value) const {
    constexpr int kMostSteps = 32;
    for (int count = 0; count < kMostSteps && !graph_.values[value].constant; ++count) {
      const Node* node = rewriter_.Producer(value);
      if (node == nullptr || node->inputs.size() != 1) return false;
      value = node->inputs[0];
    }
    return graph_.values[value].constant.has_value();
  }

  // The view in the way of the input that a node would best be fused with.
  std::optional<Crossing> Obstacle(const Node& node, const Shape& shape) const {
    const Stage* stage = node.stage();
    const bool reduces = stage != nullptr && std::holds_alternative<Reduce>(stage->anchor);
    if (stage == nullptr || !(stage->elementwise() || reduces) ||
        stage->epilogue.Uses(Formula::Op::kAt))
      return std::nullopt;
    const Shape domain = reduces ? InputImage(stage->anchor) : shape;
    const auto root = [&](ValueId input) {
      return graph_.shape(input) == domain && !IsFixed(input) ? Root(input) : -1;
    };
    const auto best = std::ranges::max_element(node.inputs, std::less(), root);
    if (best == node.inputs.end() || root(*best) < 0 || !IsView(rewriter_.Producer(*best)))
      return std::nullopt;
    if (reduces && std::holds_alternative<Slice>(rewriter_.Producer(*best)->op))
      return std::nullopt;
    return CrossingOf(*best);
  }

  std::optional<ValueId> HoistArithmetic(Node node, const TensorType& type) {
    const std::optional<Crossing> crossing = Obstacle(node, type.shape);
    if (!crossing) return std::nullopt;
    const std::optional<Shape> shape =
        type.shape == crossing->after ? crossing->before : ShapeBefore(*crossing, type.shape);
    if (!shape) return std::nullopt;
    for (ValueId& input : node.inputs) {
      const std::optional<ValueId> moved = MoveBefore(node.name, *crossing, input);
      if (!moved) return std::nullopt;
      input = *moved;
    }
    if (auto* reduce = std::get_if<Reduce>(&node.stage()->anchor))
      *reduce = {reduce->kind, crossing->before, *shape};
    return Add(node.name, crossing->view, Hoist(node, {type.dtype, *shape}), type.shape);
  }

  // A Concat of values that were all transposed alike, and of constants, as a Pad between two convs
  // of an NHWC model is.
  std::optional<ValueId> HoistConcat(Node node, const TensorType& type) {
    std::optional<Shape> permutation;
    for (const ValueId input : node.inputs) {
      if (graph_.values[input].constant) continue;
      const Node* source = rewriter_.Producer(input);
      const auto* transpose = source != nullptr ? std::get_if<Transpose>(&source->op) : nullptr;
      if (transpose == nullptr ||
          permutation.value_or(transpose->permutation) != transpose->permutation)
        return std::nullopt;
      permutation = transpose->permutation;
    }
    if (!permutation) return std::nullopt;
    const Shape inverse = Inverse(*permutation);
    for (ValueId& input : node.inputs)
      input = Add(node.name, Transpose{inverse}, input, Permuted(graph_.shape(input), inverse));
    const Concat concat = {static_cast<int>((*permutation)[std::get<Concat>(node.op).axis])};
    return Add(
        node.name, Transpose{*permutation},
        rewriter_.Add(node.name, concat, node.inputs, {type.dtype, Permuted(type.shape, inverse)}),
        type.shape);
  }

  ValueId Hoist(const Node& node, const TensorType& type) {
    const std::optional<ValueId> hoisted = std::holds_alternative<Concat>(node.op)
                                               ? HoistConcat(node, type)
                                               : HoistArithmetic(node, type);
    return hoisted ? *hoisted : rewriter_.Add(node.name, node.op, node.inputs, type);
  }

  Graph& graph_;
  Rewriter rewriter_;
};

}  // namespace

void HoistOverViews(Graph& graph) { Hoister(graph).Run(); }

}  // namespace hone
