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
};

class FloatModel {
 public:
  // Brings it to opset 13, the first with a scale for each filter, and all its data into memory.
  static StatusOr<FloatModel> Load(const Path& path, const InputShapes& shapes);

  const onnx::ModelProto& proto() const { return proto_; }
  const std::vector<Layer>& layers() const { return layers_; }
  // Null for a name that is not a tensor of the main graph.
  const Value* Find(const std::string& name) const;
  // A variant of this model, with its input shapes.
  StatusOr<Graph> Import(onnx::ModelProto variant) const;

 private:
  void FindLayers();

  onnx::ModelProto proto_;
  Path path_;
  InputShapes shapes_;
  Model imported_;
  std::vector<Layer> layers_;
};

}  // namespace hone
