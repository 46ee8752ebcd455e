#include "bench/models/onnx_builder.h"

#include <onnx/onnx-ml.pb.h>

#include <cmath>

#include "base/overloaded.h"

namespace hone {
namespace {

void Declare(onnx::ValueInfoProto* info, const std::string& name, const TensorType& type) {
  info->set_name(name);
  onnx::TypeProto::Tensor* tensor = info->mutable_type()->mutable_tensor_type();
  tensor->set_elem_type(static_cast<int>(type.dtype));
  onnx::TensorShapeProto* shape = tensor->mutable_shape();
  for (const int64_t extent : type.shape) {
    if (extent == 0) {
      shape->add_dim()->set_dim_param("N");
    } else {
      shape->add_dim()->set_dim_value(extent);
    }
  }
}

void Write(const Tensor& tensor, onnx::TensorProto* out) {
  out->set_data_type(static_cast<int>(tensor.type().dtype));
  out->mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  out->set_raw_data(tensor.bytes());
}

onnx::AttributeProto::AttributeType Write(const Attribute& attribute, onnx::AttributeProto* out) {
  using Proto = onnx::AttributeProto;
  return std::visit(
      Overloaded{[](std::monostate) { return Proto::UNDEFINED; },
                 [&](int64_t v) { return out->set_i(v), Proto::INT; },
                 [&](float v) { return out->set_f(v), Proto::FLOAT; },
                 [&](const std::string& v) { return out->set_s(v), Proto::STRING; },
                 [&](const Shape& v) {
                   return out->mutable_ints()->Assign(v.begin(), v.end()), Proto::INTS;
                 },
                 [&](const std::vector<std::string>& v) {
                   return out->mutable_strings()->Assign(v.begin(), v.end()), Proto::STRINGS;
                 },
                 [&](const std::vector<float>& v) {
                   return out->mutable_floats()->Assign(v.begin(), v.end()), Proto::FLOATS;
                 },
                 [&](const Tensor& v) { return Write(v, out->mutable_t()), Proto::TENSOR; }},
      attribute);
}

}  // namespace

OnnxBuilder::OnnxBuilder(int opset, bool weights_as_inputs)
    : model_(std::make_unique<onnx::ModelProto>()), weights_as_inputs_(weights_as_inputs) {
  model_->set_ir_version(weights_as_inputs ? 3 : 8);
  model_->add_opset_import()->set_version(opset);
  model_->mutable_graph()->set_name("main");
}

OnnxBuilder::~OnnxBuilder() = default;

std::string OnnxBuilder::Input(const std::string& name, const Shape& shape) {
  Declare(model_->mutable_graph()->add_input(), name, {DType::kFloat32, shape});
  return name;
}

std::string OnnxBuilder::Constant(const Tensor& tensor) {
  onnx::GraphProto* graph = model_->mutable_graph();
  std::string name = fmt::format("constant{}", graph->initializer_size());
  onnx::TensorProto* initializer = graph->add_initializer();
  initializer->set_name(name);
  Write(tensor, initializer);
  if (weights_as_inputs_) Declare(graph->add_input(), name, tensor.type());
  return name;
}

std::string OnnxBuilder::Random(const Shape& shape, float low, float high) {
  return Constant(Tensor::Random(shape, 1000 + model_->graph().initializer_size(), low, high));
}

std::string OnnxBuilder::Node(const std::string& op, const std::vector<std::string>& inputs,
                              const std::map<std::string, Attribute>& attributes) {
  std::string name = fmt::format("{}{}", op, model_->graph().node_size());
  onnx::NodeProto* node = model_->mutable_graph()->add_node();
  node->set_op_type(op);
  node->mutable_input()->Assign(inputs.begin(), inputs.end());
  node->add_output(name);
  for (const auto& [key, value] : attributes) {
    onnx::AttributeProto* attribute = node->add_attribute();
    attribute->set_name(key);
    attribute->set_type(Write(value, attribute));
  }
  return name;
}

void OnnxBuilder::Output(const std::string& name) {
  onnx::ValueInfoProto* output = model_->mutable_graph()->add_output();
  output->set_name(name);
  output->mutable_type()->mutable_tensor_type()->set_elem_type(onnx::TensorProto::FLOAT);
}

std::string OnnxBuilder::Conv(const std::string& x, int64_t channels, int64_t filters,
                              int64_t kernel, int64_t stride, int64_t groups) {
  const int64_t depth = channels / groups;
  const float limit = std::sqrt(6 / static_cast<float>(depth * kernel * kernel));
  return Node("Conv", {x, Random({filters, depth, kernel, kernel}, -limit, limit)},
              {{"kernel_shape", Shape(2, kernel)},
               {"strides", Shape(2, stride)},
               {"pads", Shape(4, kernel / 2)},
               {"group", groups}});
}

std::string OnnxBuilder::BatchNorm(const std::string& x, int64_t channels, float gain) {
  return Node("BatchNormalization",
              {x, Random({channels}, 0.8F * gain, 1.2F * gain), Random({channels}, -0.2F, 0.2F),
               Random({channels}, -0.2F, 0.2F), Random({channels}, 0.8F, 1.2F)});
}

std::string OnnxBuilder::Serialize() const { return model_->SerializeAsString(); }

}  // namespace hone
