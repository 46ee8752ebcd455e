// The model to be quantised, as ONNX nodes with the types and constants that import gives them.
#pragma once

#include <onnx/onnx-ml.pb.h>

#include <string>
#include <vector>

#include "compiler/onnx/import.h"

namespace hone {

// A node that multiplies by constant weights, and could do so in integers.
struct Layer {
  int node;
  std::string name;
  Tensor weights;
  int filter_axis;
  // One for each filter, if the node adds just that. Zeros if it could, and has none.
  std::vector<float> bias;
};

class FloatModel {
 public:
  // Brings it to kLeastOpset, and all its data into memory.
  static StatusOr<FloatModel> Load(const Path& path, const InputShapes& shapes);

  const onnx::ModelProto& proto() const { return proto_; }
  // That of the file.
  int first_opset() const { return first_opset_; }
  const std::vector<Layer>& layers() const { return layers_; }
  // Null for a name that is not a tensor of the main graph.
  const Value* Find(const std::string& name) const;
  // A variant of this model, with its input shapes.
  StatusOr<Graph> Import(onnx::ModelProto variant) const;

 private:
  void FindLayers();
  std::vector<float> BiasOf(const onnx::NodeProto& node, int64_t filters) const;

  onnx::ModelProto proto_;
  int first_opset_ = 0;
  Path path_;
  InputShapes shapes_;
  Model imported_;
  std::vector<Layer> layers_;
};

}  // namespace hone
