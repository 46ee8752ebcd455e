// Gives each value of a graph a view, and turns its nodes into steps.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/program/layout.h"
#include "compiler/program/program.h"

namespace hone {

struct View {
  Location location;
  Operand operand;

  bool operator==(const View&) const = default;
};

class Lowering {
 public:
  Lowering(const Graph& graph, Program& program, const Orders& of_outputs = {})
      : graph_(graph),
        program_(program),
        uses_(graph),
        wanted_(WantedOrders(graph, of_outputs)),
        views_(graph.values.size()) {}

  // Says where one of the graph's inputs is.
  void Bind(ValueId value, const View& view) { views_[value] = view; }
  void LowerNodes();
  View Read(ValueId value);
  // Makes a graph's output one of the program's.
  void Deliver(const Output& output);

 private:
  const TensorType& type(ValueId value) const { return graph_.values[value].type; }
  View NewView(const Operand& operand);
  View Copy(const std::string& name, const View& from, const View& to);

  // `order`, or what the readers of `value` want if `part` of it would lie the same way in both.
  Order Prefer(ValueId value, const TensorType& part, const Order& order) const;
  // The order that the result of a node takes over from those of its inputs that it names.
  Order Inherit(const Node& node, const std::vector<ValueId>& sources);
  bool MaySpread(ValueId value, const Operand& spread, int depth) const;
  int64_t StartInConcat(int position, ValueId part);
  std::optional<View> PlaceInConcat(ValueId value, const Order& order, int depth);
  // Where `value` is to be written: inside a Concat that reads it, or in a new buffer.
  View Place(ValueId value, const Order& order, int depth = 0);
  // `value` with the axes of `order`, copied if vectors along the last of them would be strided.
  View ReadAlong(const std::string& name, ValueId value, const Order& order);
  View ReadOperand(const Node& node, int index, const Order& order);

  void LowerNode(const Node& node, const Compute& op);
  void LowerNode(const Node& node, const Reshape& op);
  void LowerNode(const Node& node, const Transpose& op);
  void LowerNode(const Node& node, const Concat& op);
  void LowerNode(const Node& node, const Slice& op);
  void LowerNode(const Node& node, const Assert& op);
  void LowerNode(const Node& node, const Routine& op);
  void LowerNode(const Node& node, const If& op);
  void LowerNode(const Node& node, const Loop& op);

  void AddRoutine(const std::string& name, const Routine& routine, const std::vector<View>& inputs,
                  const View& output);
  // Returns where the region's outputs are.
  std::vector<View> LowerRegion(const Graph& region, const std::vector<View>& inputs,
                                const Orders& wanted);
  void BringHome(const std::string& name, std::vector<View> results,
                 const std::vector<View>& homes);

  const Graph& graph_;
  Program& program_;
  const Uses uses_;
  const std::vector<std::optional<Order>> wanted_;
  std::vector<std::optional<View>> views_;
  std::map<std::pair<int, ValueId>, int64_t> concat_starts_;
};

}  // namespace hone
