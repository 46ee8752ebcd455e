// Rewrites a model into the plain form that the importer reads. Each step is linear in its size.
#pragma once

#include <cstdint>

#include "base/status.h"

namespace onnx {
class GraphProto;
class ModelProto;
}  // namespace onnx

namespace hone {

// In all graphs together, with functions inlined.
inline constexpr int64_t kMaxModelNodes = 2'000'000;
// Subgraphs within subgraphs.
inline constexpr int kMaxGraphDepth = 24;
// Function calls and subgraphs within each other.
inline constexpr int kMaxCallDepth = 100;
// The memory that inlined functions may take, and that sparse tensors may once they are dense.
inline constexpr int64_t kMaxExpandedBytes = int64_t{1} << 30;

// Runs the steps below, in order. After a failure, which is bad input, `model` is of no use.
Status NormalizeModel(onnx::ModelProto& model);

// Replaces each call of a local function by the function's nodes.
Status InlineFunctions(onnx::ModelProto& model);

// Puts each node of each graph after the nodes that it or its subgraphs read from. A graph that is
// in order stays as it is. Refuses a cycle, and a tensor that is missing or defined twice.
Status SortNodes(onnx::GraphProto& root);

// Turns sparse initialisers and constants into dense ones.
Status DensifyTensors(onnx::GraphProto& root);

}  // namespace hone
