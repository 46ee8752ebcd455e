// Walks over the graphs that ONNX nodes hold as attributes.
#pragma once

#include <onnx/onnx-ml.pb.h>

#include <string>
#include <vector>

namespace hone {

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

inline std::vector<onnx::GraphProto*> SubgraphsOf(onnx::NodeProto& node) {
  std::vector<onnx::GraphProto*> graphs;
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.has_g()) graphs.push_back(attribute.mutable_g());
    for (onnx::GraphProto& graph : *attribute.mutable_graphs()) graphs.push_back(&graph);
  }
  return graphs;
}

// `root`, then every graph inside it.
inline std::vector<onnx::GraphProto*> AllGraphs(onnx::GraphProto& root) {
  std::vector<onnx::GraphProto*> graphs = {&root};
  for (size_t next = 0; next < graphs.size(); ++next) {
    for (onnx::NodeProto& node : *graphs[next]->mutable_node()) {
      for (onnx::GraphProto* graph : SubgraphsOf(node)) graphs.push_back(graph);
    }
  }
  return graphs;
}

// The names of the tensors that `graph` has before any node runs.
inline std::vector<std::string*> GivenNames(onnx::GraphProto& graph) {
  std::vector<std::string*> names;
  for (auto& input : *graph.mutable_input()) names.push_back(input.mutable_name());
  for (auto& tensor : *graph.mutable_initializer()) names.push_back(tensor.mutable_name());
  for (auto& sparse : *graph.mutable_sparse_initializer()) {
    names.push_back(sparse.mutable_values()->mutable_name());
  }
  return names;
}

// "Relu node 'name'", for messages.
inline std::string Describe(const onnx::NodeProto& node) {
  const bool by_output = node.name().empty() && node.output_size() > 0;
  return node.op_type() + " node '" + (by_output ? node.output(0) : node.name()) + "'";
}

}  // namespace hone
