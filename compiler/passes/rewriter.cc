#include "compiler/passes/rewriter.h"

#include <algorithm>
#include <numeric>

namespace hone {
namespace {

// Equal for ops that do the same. Empty for those that are never merged.
std::string KeyOf(const Op& op) {
  if (std::holds_alternative<Reshape>(op)) return "reshape";
  if (const auto* transpose = std::get_if<Transpose>(&op)) return ToString(transpose->permutation);
  if (const auto* slice = std::get_if<Slice>(&op))
    return ToString(Shape{-1, slice->axis, slice->start, slice->step});
  const auto* compute = std::get_if<Compute>(&op);
  return compute != nullptr && compute->stages[0].elementwise() ? ToString(compute->stages[0]) : "";
}

bool MovesData(const Shape& input, Shape permutation) {
  std::erase_if(permutation, [&](int64_t axis) { return input[axis] == 1; });
  return !std::ranges::is_sorted(permutation);
}

}  // namespace

const Node* Rewriter::Producer(ValueId value) const {
  const auto found = producers_.find(value);
  return found == producers_.end() ? nullptr : &graph_.nodes[found->second];
}

std::vector<ValueId> Rewriter::JoinSlices(const std::string& name, int axis,
                                          const std::vector<ValueId>& parts) {
  struct Span {
    ValueId source;
    int64_t begin, end;
  };
  std::vector<Span> runs;
  for (const ValueId part : parts) {
    const Node* node = Producer(part);
    const auto* slice = node != nullptr ? std::get_if<Slice>(&node->op) : nullptr;
    Span run = {part, 0, graph_.shape(part)[axis]};
    if (slice != nullptr && slice->axis == axis && slice->step == 1)
      run = {node->inputs[0], slice->start, slice->start + run.end};
    if (!runs.empty() && runs.back().source == run.source && runs.back().end == run.begin) {
      runs.back().end = run.end;
    } else {
      runs.push_back(run);
    }
  }
  std::vector<ValueId> joined;
  for (const Span& run : runs) {
    TensorType type = graph_.values[run.source].type;
    type.shape[axis] = run.end - run.begin;
    joined.push_back(Add(name, Slice{axis, run.begin, 1}, {run.source}, type));
  }
  return joined;
}

ValueId Rewriter::Append(const std::string& name, Op op, std::vector<ValueId> inputs,
                         const TensorType& type) {
  const ValueId output = graph_.AddNode(name, std::move(op), std::move(inputs), TensorType(type));
  producers_[output] = graph_.nodes.size() - 1;
  return output;
}

ValueId Rewriter::AddConcat(const std::string& name, int axis, const std::vector<ValueId>& parts,
                            const TensorType& type) {
  std::vector<ValueId> inputs;
  int64_t prefix = -1 - axis;
  for (const ValueId part : parts) {
    prefix = prefixes_.try_emplace({prefix, part}, std::ssize(prefixes_)).first->second;
    inputs.push_back(part);
    if (const auto found = concats_.find(prefix); found != concats_.end()) inputs = {found->second};
  }
  if (inputs.size() == 1) return inputs[0];
  return concats_[prefix] = Append(name, Concat{axis}, inputs, type);
}

ValueId Rewriter::Add(const std::string& name, Op op, std::vector<ValueId> inputs,
                      const TensorType& type) {
  const Node* source = inputs.empty() ? nullptr : Producer(inputs[0]);
  if (auto* transpose = std::get_if<Transpose>(&op)) {
    if (const auto* earlier = source != nullptr ? std::get_if<Transpose>(&source->op) : nullptr) {
      return Add(name, Transpose{Permuted(earlier->permutation, transpose->permutation)},
                 source->inputs, type);
    }
    if (!MovesData(graph_.shape(inputs[0]), transpose->permutation)) op = Reshape{};
  }
  if (std::holds_alternative<Reshape>(op)) {
    if (source != nullptr && std::holds_alternative<Reshape>(source->op)) inputs = source->inputs;
    if (graph_.shape(inputs[0]) == type.shape) return inputs[0];
  }
  if (const auto* slice = std::get_if<Slice>(&op);
      slice != nullptr && graph_.shape(inputs[0]) == type.shape)
    return inputs[0];
  if (const auto* concat = std::get_if<Concat>(&op)) {
    return AddConcat(name, concat->axis, JoinSlices(name, concat->axis, inputs), type);
  }
  std::string key = KeyOf(op);
  if (!key.empty()) {
    key = fmt::format("{} {} {}", key, fmt::join(inputs, ","), ToString(type));
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
  }
  return known_[key] = Append(name, std::move(op), std::move(inputs), type);
}

ValueId Rewriter::Keep(const Node& node) {
  return Add(node.name, node.op, node.inputs, TensorType(graph_.values[node.outputs[0]].type));
}

void Rewriter::Run(const std::function<ValueId(const Node&)>& replace) {
  std::vector<ValueId> renamed(graph_.values.size());
  std::iota(renamed.begin(), renamed.end(), 0);
  // Importers reshape a constant for each of its readers, without copying its data.
  std::map<std::pair<const void*, Shape>, ValueId> constants;
  for (ValueId& value : renamed) {
    const std::optional<Tensor>& constant = graph_.values[value].constant;
    if (constant)
      value = constants.try_emplace({&constant->bytes(), constant->shape()}, value).first->second;
  }
  for (Node& node : std::exchange(graph_.nodes, {})) {
    for (ValueId& input : node.inputs) input = renamed[input];
    if (node.outputs.size() != 1 || !node.regions.empty()) {
      graph_.nodes.push_back(std::move(node));
    } else if (!graph_.values[node.outputs[0]].constant) {
      renamed[node.outputs[0]] = replace(node);
    }
  }
  for (Output& output : graph_.outputs) {
    output.value = renamed[output.value];
    if (output.length) output.length->count = renamed[output.length->count];
  }
}

}  // namespace hone
