#include "compiler/passes/coded_rewriter.h"

#include <algorithm>

#include "compiler/reference/interpreter.h"

namespace hone {
namespace {

constexpr int kMostSteps = 12;

}  // namespace

bool HasQuantization(const Graph& graph) {
  return std::ranges::any_of(
      graph.nodes, [](const Node& node) { return AsQuantization(node) || AsDequantization(node); });
}

ValueId CodedRewriter::AddStage(const std::string& name, Stage stage, const Shape& shape) {
  Node node;
  const auto position = [&](ValueId value) { return node.InputIndex(value); };
  stage.prologue = stage.prologue.Renumbered(position);
  if (stage.weights >= 0) stage.weights = position(stage.weights);
  stage.epilogue = stage.epilogue.Renumbered(position);
  const TensorType type = {stage.epilogue.dtype, shape};
  return Add(name, Compute{{std::move(stage)}}, node.inputs, type);
}

ValueId CodedRewriter::Map(const std::string& name, const Formula& formula, const Shape& shape) {
  return AddStage(name, Stage::Elementwise(formula), shape);
}

ValueId CodedRewriter::View(const std::string& name, Op op, ValueId value, const Shape& shape) {
  return Add(name, std::move(op), {value}, {dtype(value), shape});
}

bool CodedRewriter::IsStatic(ValueId value, int depth) const {
  if (graph_.values[value].constant) return true;
  const Node* node = Producer(value);
  return node != nullptr && depth < kMostSteps &&
         std::ranges::all_of(
             node->inputs, [&](ValueId input) { return IsStatic(input, depth + 1); });
}

ValueId CodedRewriter::Parameter(ValueId value) {
  if (const Node* node = Producer(value)) FoldNode(graph_, *node);
  const std::optional<Tensor> constant = graph_.values[value].constant;
  if (!constant) return value;
  const std::string_view bytes = constant->bytes();
  const size_t size = SizeOf(dtype(value));
  if (bytes.substr(size) != bytes.substr(0, bytes.size() - size)) return value;
  const std::string first(bytes.substr(0, size));
  const auto [entry, added] = scalars_.try_emplace({dtype(value), first});
  if (added) entry->second = graph_.AddConstant("scalar", Tensor({dtype(value), {}}, first));
  return entry->second;
}

bool CodedRewriter::IsScalar(const Coded& coded) const {
  return graph_.shape(coded.zero).empty() && (!coded.scale || graph_.shape(*coded.scale).empty());
}

bool CodedRewriter::IsZero(ValueId parameter) const {
  const std::optional<Tensor>& constant = graph_.values[parameter].constant;
  return constant && constant->shape().empty() && constant->Real(0) == 0;
}

std::optional<Coded> CodedRewriter::Source(ValueId value) const {
  const Node* node = Producer(value);
  const std::optional<Coded> coded = node != nullptr ? AsDequantization(*node) : std::nullopt;
  return coded && graph_.shape(coded->value) == graph_.shape(value) ? coded : std::nullopt;
}

ValueId CodedRewriter::Dequantize(const std::string& name, const Coded& coded) {
  const Formula zero = In(Parameter(coded.zero));
  const Formula formula = coded.scale
                              ? Dequantized(In(coded.value), In(Parameter(*coded.scale)), zero)
                              : Centered(In(coded.value), zero);
  return Map(name, formula, Shape(graph_.shape(coded.value)));
}

Coded CodedRewriter::Recoded(const std::string& name, const Coded& coded, DType wanted) {
  return {Recoded(name, coded.value, wanted, 0), Parameter(Recoded(name, coded.zero, wanted, 0)),
          coded.scale};
}

ValueId CodedRewriter::Recoded(const std::string& name, ValueId codes, DType wanted, int depth) {
  if (dtype(codes) == wanted) return codes;
  if (const auto known = recoded_.find(codes); known != recoded_.end()) return known->second;
  const TensorType type = {wanted, graph_.shape(codes)};
  if (const std::optional<Tensor> constant = graph_.values[codes].constant) {
    std::string bytes = constant->bytes();
    for (char& byte : bytes) byte = static_cast<char>(byte ^ 0x80);
    return recoded_[codes] = graph_.AddConstant(name, Tensor(type, std::move(bytes)));
  }
  if (const Node* producer = depth < kMostSteps ? Producer(codes) : nullptr) {
    Node node = *producer;
    if (const std::optional<Coded> from = AsQuantization(node); from && from->scale) {
      const ValueId zero = Parameter(Recoded(name, from->zero, wanted, depth + 1));
      return recoded_[codes] =
                 Map(node.name, Quantized(In(from->value), In(*from->scale), In(zero)), type.shape);
    }
    if (node.stage() == nullptr && !std::holds_alternative<Routine>(node.op)) {
      for (ValueId& input : node.inputs) input = Recoded(name, input, wanted, depth + 1);
      return recoded_[codes] = Add(node.name, node.op, node.inputs, type);
    }
  }
  const Formula x = In(codes);
  const ValueId flipped = Map(name, Cast(Xor(x, x.Like(128)), wanted), type.shape);
  recoded_[flipped] = codes;
  return recoded_[codes] = flipped;
}

}  // namespace hone
