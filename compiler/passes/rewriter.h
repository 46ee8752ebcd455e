#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"

namespace hone {

// Rebuilds a graph's nodes in order. A node that exists already is not made again, and views that
// follow each other are joined.
class Rewriter {
 public:
  explicit Rewriter(Graph& graph) : graph_(graph) {}

  // `replace` gets each node that has one output and no regions, with its inputs already rewritten.
  // It returns the value that stands for that output.
  void Run(const std::function<ValueId(const Node&)>& replace);

  ValueId Add(const std::string& name, Op op, std::vector<ValueId> inputs, const TensorType& type);
  ValueId Keep(const Node& node);
  // Null for an input or a constant. It lasts until the next Add.
  const Node* Producer(ValueId value) const;

 private:
  ValueId Append(const std::string& name, Op op, std::vector<ValueId> inputs,
                 const TensorType& type);
  // One that begins with all the parts of an earlier one extends that, as in a DenseNet.
  ValueId AddConcat(const std::string& name, int axis, const std::vector<ValueId>& parts,
                    const TensorType& type);
  // A Concat's parts, with neighbours that a Split made of one value as one again.
  std::vector<ValueId> JoinSlices(const std::string& name, int axis,
                                  const std::vector<ValueId>& parts);

  Graph& graph_;
  std::map<ValueId, size_t> producers_;
  std::map<std::string, ValueId> known_;
  // A number for each list of parts, by that of the list before its last, and the Concat of each.
  std::map<std::pair<int64_t, ValueId>, int64_t> prefixes_;
  std::map<int64_t, ValueId> concats_;
};

}  // namespace hone
