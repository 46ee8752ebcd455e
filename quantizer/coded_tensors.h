// Which activations become codes: those that an integer layer reads, and those that are stored on
// the way from one such conv to another. What a conv's epilogue can do is not rounded in between,
// and nor is anything after the last layers, such as a detector's boxes and scores.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "quantizer/float_model.h"

namespace hone {

struct CodedTensor {
  // Tensors that only pass values on to each other share a scale. This names one of them.
  std::string group;
  // Whether other nodes than integer layers read its codes too.
  bool stored;
};

std::map<std::string, CodedTensor> FindCodedTensors(const FloatModel& model,
                                                    const std::vector<Layer>& integer);

// Whether a node that is not an integer layer would read a stored tensor's codes.
bool ReadsCodes(const onnx::NodeProto& node);

}  // namespace hone
