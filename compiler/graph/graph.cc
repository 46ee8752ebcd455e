#include "compiler/graph/graph.h"

#include <absl/strings/escaping.h>

#include <algorithm>

#include "base/overloaded.h"

namespace hone {
namespace {

std::string ToString(const Op& op) {
  return std::visit(
      Overloaded{[](const Compute& compute) {
                   std::string text;
                   for (const Stage& stage : compute.stages) {
                     text += (text.empty() ? "" : "; ") + ToString(stage);
                   }
                   return text;
                 },
                 [](const Slice& s) {
                   return fmt::format("slice axis={} start={} step={}", s.axis, s.start, s.step);
                 },
                 [](const Assert&) { return std::string("assert"); },
                 [](const Routine& routine) { return hone::ToString(routine); },
                 [](const If&) { return std::string("if"); },
                 [](const Loop& loop) { return fmt::format("loop carrying {}", loop.carried); },
                 [](const Reshape&) { return std::string("reshape"); },
                 [](const Transpose& t) { return "transpose " + hone::ToString(t.permutation); },
                 [](const Concat& concat) { return fmt::format("concat axis={}", concat.axis); }},
      op);
}

std::string Describe(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<std::string> parts;
  parts.reserve(ids.size());
  for (const ValueId id : ids) {
    const Value& value = graph.values[id];
    parts.push_back(fmt::format("{}{}: {}", value.constant ? "$" : "%", id, ToString(value.type)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

const Stage* Node::stage() const {
  const auto* compute = std::get_if<Compute>(&op);
  return compute != nullptr && compute->stages.size() == 1 ? compute->stages.data() : nullptr;
}

Stage* Node::stage() { return const_cast<Stage*>(std::as_const(*this).stage()); }

int Node::InputIndex(ValueId value) {
  const auto index = static_cast<int>(std::ranges::find(inputs, value) - inputs.begin());
  if (index == std::ssize(inputs)) inputs.push_back(value);
  return index;
}

ValueId Graph::AddValue(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::AddConstant(std::string name, Tensor tensor) {
  TensorType type = tensor.type();
  return AddValue({std::move(name), std::move(type), std::move(tensor)});
}

ValueId Graph::AddNode(const std::string& name, Op op, std::vector<ValueId> node_inputs,
                       TensorType type) {
  const ValueId output = AddValue({name, std::move(type)});
  nodes.push_back({name, std::move(op), std::move(node_inputs), {output}});
  return output;
}

Uses::Uses(const Graph& graph)
    : producer(graph.values.size(), kOutside), readers(graph.values.size()) {
  const auto read = [&](ValueId value, int reader) {
    if (readers[value].empty() || readers[value].back() != reader) readers[value].push_back(reader);
  };
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const ValueId value : graph.nodes[index].inputs) read(value, index);
    for (const ValueId value : graph.nodes[index].outputs) producer[value] = index;
  }
  for (const Output& output : graph.outputs) {
    read(output.value, kOutside);
    if (output.length) read(output.length->count, kOutside);
  }
}

std::string ToString(const Graph& graph) {
  std::string text;
  for (const ValueId input : graph.inputs) {
    text += fmt::format("input {}  # {}\n", Describe(graph, {input}),
                        absl::Utf8SafeCEscape(graph.values[input].name));
  }
  for (const Node& node : graph.nodes) {
    text += fmt::format("{} = {} ({})  # {}\n", Describe(graph, node.outputs), ToString(node.op),
                        Describe(graph, node.inputs), absl::Utf8SafeCEscape(node.name));
    for (const auto& region : node.regions) text += "{\n" + ToString(*region) + "}\n";
  }
  for (const Output& output : graph.outputs) {
    const std::string length =
        output.length ? fmt::format(" up to {} along axis {}",
                                    Describe(graph, {output.length->count}), output.length->axis)
                      : "";
    text += fmt::format("output {}{}  # {}\n", Describe(graph, {output.value}), length,
                        absl::Utf8SafeCEscape(output.name));
  }
  return text;
}

}  // namespace hone
