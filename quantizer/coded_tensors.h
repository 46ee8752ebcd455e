// Which activations become codes: those that an integer layer reads, and those that are stored on
// the way from one such conv to another. What a conv's epilogue can do is not rounded in between,
// and nor is anything after the last layers, such as a detector's boxes and scores.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "quantizer/float_model.h"

namespace hone {

struct CodedTensor {
  // Tensors that only pass values on to each other share a scale. This names one of them.
  std::string group;
  // Whether other nodes than integer layers read its codes too.
  bool stored;
  // Whether its group's range must cover it. Not if only some of its values are ever passed on.
  bool measured = true;
};

struct CodedTensors {
  std::map<std::string, CodedTensor> tensors;
  // The nodes, other than integer layers, that read the codes of a stored tensor.
  std::set<int> readers;
};

CodedTensors FindCodedTensors(const FloatModel& model, const std::vector<Layer>& integer);

}  // namespace hone
