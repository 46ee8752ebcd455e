#pragma once

#include <string>

#include "base/file.h"
#include "compiler/graph/tensor.h"

namespace onnx {
class TensorProto;
}

namespace hone {

// ONNX's name for an element type, in lower case.
std::string OnnxTypeName(int code);

// Takes the data out of `proto`, to spare a copy. External data must lie in the folder of `model`.
// A bfloat16 becomes a float32, and a bool 0 or 1.
StatusOr<Tensor> TakeTensor(onnx::TensorProto& proto, const Path& model);

onnx::TensorProto ToOnnx(const std::string& name, const Tensor& tensor);

}  // namespace hone
