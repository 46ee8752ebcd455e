// Writes QuantizeLinear and DequantizeLinear nodes into a copy of a model. Activations are uint8,
// weights are int8 around zero, and biases are int32.
#pragma once

#include <map>
#include <string>

#include "quantizer/coded_tensors.h"
#include "quantizer/ranges.h"

namespace hone {

struct QuantizationPlan {
  std::vector<Layer> layers;
  CodedTensors coded;
  std::map<std::string, ValueRange> ranges;  // By group.
  bool per_channel = true;
  // By node: what to add to each filter's bias, against the mean of its error.
  std::map<int, std::vector<double>> corrections = {};
};

onnx::ModelProto WriteQdq(const FloatModel& model, const QuantizationPlan& plan);

// The float model, with a quantised twin beside each layer. Its outputs are each layer's and then
// its twin's.
onnx::ModelProto WriteTwins(const FloatModel& model, const QuantizationPlan& plan);

// The float model with these outputs.
onnx::ModelProto WithOutputs(onnx::ModelProto model, const std::vector<std::string>& names);

}  // namespace hone
