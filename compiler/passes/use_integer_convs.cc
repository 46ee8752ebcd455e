#include "compiler/passes/coded_rewriter.h"
#include "compiler/passes/passes.h"

namespace hone {
namespace {

class Converter {
 public:
  explicit Converter(Graph& graph) : graph_(graph), r_(graph) {}

  void Run() {
    r_.Run([&](const Node& node) {
      const std::optional<ValueId> converted = Convert(node);
      return converted ? *converted : r_.Keep(node);
    });
  }

 private:
  // Whether a parameter of the weights varies only from filter to filter.
  bool IsPerFilter(ValueId parameter, ValueId weights) const {
    const Shape shape = WithRank(graph_.shape(parameter), graph_.shape(weights).size());
    return ElementCount(shape) == shape[0];
  }

  ValueId AlongChannels(const std::string& name, ValueId parameter, size_t rank) {
    Shape shape(rank, 1);
    shape[kChannelAxis] = ElementCount(graph_.shape(parameter));
    return shape[kChannelAxis] == 1 ? parameter : r_.View(name, Reshape{}, parameter, shape);
  }

  // What the weights' zero points add to the sums. Without groups, one filter of ones finds it.
  Formula Excess(const std::string& name, Stage stage, const Coded& weights, Shape shape) {
    Conv& conv = std::get<Conv>(stage.anchor);
    Shape weight_shape = graph_.shape(weights.value);
    const bool shared = conv.groups == 1;
    if (shared) conv.filters = weight_shape[0] = shape[kChannelAxis] = 1;
    const Formula zero = r_.In(weights.zero);
    stage.weights = r_.Map(name, shared ? zero.Like(1) : zero, weight_shape);
    Formula sums = r_.In(r_.AddStage(name + " (zero points)", stage, shape));
    if (!shared) return sums;
    return sums * Cast(r_.In(AlongChannels(name, weights.zero, shape.size())), DType::kInt32);
  }

  std::optional<ValueId> Convert(const Node& node) {
    const Stage* old = node.stage();
    if (old == nullptr || old->weights < 0 || old->prologue.op != Formula::Op::kInput)
      return std::nullopt;
    const std::optional<Coded> data = r_.Source(node.inputs[old->prologue.index]);
    const std::optional<Coded> given = r_.Source(node.inputs[old->weights]);
    if (!data || !given || !r_.IsScalar(*data) || !IsPerFilter(given->zero, given->value))
      return std::nullopt;
    // Packing bytes in every run would cost more than it saves.
    if (given->scale && (!IsPerFilter(*given->scale, given->value) || !r_.IsStatic(given->value)))
      return std::nullopt;

    const Shape shape = graph_.shape(node.outputs[0]);
    const Coded x = r_.Recoded(node.name, *data, DType::kUint8);
    const Coded w = r_.Recoded(node.name, *given, DType::kInt8);
    Formula sum = Formula::Result(DType::kInt32);
    Stage stage = {old->anchor, ConvCodes{x.value, r_.IsZero(x.zero) ? -1 : x.zero}.Prologue(),
                   w.value, sum, DType::kInt32};
    if (!r_.IsZero(w.zero)) sum = sum - Excess(node.name, stage, w, shape);
    if (x.scale && w.scale) {
      const ValueId scales = AlongChannels(node.name, *w.scale, shape.size());
      sum = Cast(sum, DType::kFloat32) *
            r_.In(r_.Map(node.name, r_.In(scales) * r_.In(*x.scale), Shape(graph_.shape(scales))));
    }
    stage.epilogue =
        old->epilogue.Renumbered([&](int index) { return node.inputs[index]; }).WithResult(sum);
    return r_.AddStage(node.name, stage, shape);
  }

  Graph& graph_;
  CodedRewriter r_;
};

}  // namespace

void UseIntegerConvs(Graph& graph) {
  if (HasQuantization(graph)) Converter(graph).Run();
}

}  // namespace hone
