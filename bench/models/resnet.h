#pragma once

#include <cstdint>
#include <string>

namespace hone {

struct ResNet {
  bool bottleneck = false;  // ResNet-50, and otherwise ResNet-18.
  // Pre-activation, in the form of the ONNX model zoo: opset 7, weights listed as inputs, a batch
  // norm on the image and a symbolic batch.
  bool v2 = false;
  int64_t width = 64;
  int64_t image = 224;
  int64_t classes = 1000;
};

// An ONNX file's bytes, with seeded weights. Its input is "data".
std::string WriteResNet(const ResNet& net);

}  // namespace hone
