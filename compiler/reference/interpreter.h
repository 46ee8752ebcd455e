// The reference interpreter. Each node is computed in double and rounded to its declared type.
#pragma once

#include <vector>

#include "compiler/graph/graph.h"

namespace hone {

// `inputs` must have the types of the graph's inputs. Outputs have their real extents. An Assert
// that fails is bad input.
StatusOr<std::vector<Tensor>> Interpret(const Graph& graph, const std::vector<Tensor>& inputs);

// The one output, of `type`, of a node that has no regions.
Tensor Evaluate(const Node& node, const std::vector<Tensor>& inputs, const TensorType& type);

// If every input of `node` is a constant, makes its output one too and returns true.
bool FoldNode(Graph& graph, const Node& node);

// About how many elements FoldNode would visit.
int64_t FoldingWork(const Graph& graph, const Node& node);

struct Difference {
  double relative_l2 = 0;
  double max_absolute = 0;

  // The accuracy that hone promises for a model's output.
  bool acceptable(double tolerance = 1e-4) const {
    return relative_l2 <= tolerance || max_absolute <= tolerance / 100;
  }
};

// Whole numbers, NaNs and infinities must coincide; where they do not, the difference is infinite.
Difference Compare(const Tensor& actual, const Tensor& expected);

}  // namespace hone
