#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compiler/ops/node_importer.h"

namespace onnx {
class ModelProto;
}

namespace hone {

// Writes ONNX models. Each call that makes a tensor returns its name.
class OnnxBuilder {
 public:
  // With `weights_as_inputs`, as exporters wrote them before IR version 4.
  explicit OnnxBuilder(int opset = 17, bool weights_as_inputs = false);
  ~OnnxBuilder();

  // An extent of 0 is written as the symbol "N".
  std::string Input(const std::string& name, const Shape& shape);
  std::string Constant(const Tensor& tensor);
  // A constant with the next seed.
  std::string Random(const Shape& shape, float low = -1, float high = 1);
  std::string Node(const std::string& op, const std::vector<std::string>& inputs,
                   const std::map<std::string, Attribute>& attributes = {});
  void Output(const std::string& name);

  // A square conv with seeded weights that keep the size of activations after a ReLU.
  std::string Conv(const std::string& x, int64_t channels, int64_t filters, int64_t kernel,
                   int64_t stride = 1, int64_t groups = 1);
  std::string BatchNorm(const std::string& x, int64_t channels, float gain = 1);

  onnx::ModelProto& proto() { return *model_; }
  std::string Serialize() const;

 private:
  std::unique_ptr<onnx::ModelProto> model_;
  bool weights_as_inputs_;
};

}  // namespace hone
