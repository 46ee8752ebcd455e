#include "quantizer/float_model.h"

#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>

#include <algorithm>
#include <set>

#include "compiler/onnx/subgraphs.h"
#include "compiler/onnx/tensor_proto.h"

namespace hone {
namespace {

constexpr int kLeastOpset = 13;
constexpr int kLeastIrVersion = 7;

Status Inline(onnx::TensorProto& tensor, const Path& path) {
  if (tensor.data_type() == onnx::TensorProto::FLOAT16 ||
      tensor.data_type() == onnx::TensorProto::BFLOAT16)
    return BadInput("tensor '{}' is {}; quantise the float32 model", tensor.name(),
                    OnnxTypeName(tensor.data_type()));
  if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return OkStatus();
  const std::string name = tensor.name();
  HONE_ASSIGN_OR_RETURN(const Tensor data, TakeTensor(tensor, path));
  tensor = ToOnnx(name, data);
  return OkStatus();
}

Status InlineData(onnx::ModelProto& model, const Path& path) {
  for (onnx::GraphProto* graph : AllGraphs(*model.mutable_graph())) {
    for (onnx::TensorProto& tensor : *graph->mutable_initializer())
      HONE_RETURN_IF_ERROR(Inline(tensor, path));
    for (onnx::NodeProto& node : *graph->mutable_node()) {
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_t()) HONE_RETURN_IF_ERROR(Inline(*attribute.mutable_t(), path));
      }
    }
  }
  return OkStatus();
}

// Old exporters list weights as inputs, which tells a runtime that they may change.
void DropWeightInputs(onnx::GraphProto& graph) {
  std::set<std::string> weights;
  for (const onnx::TensorProto& tensor : graph.initializer()) weights.insert(tensor.name());
  auto& inputs = *graph.mutable_input();
  inputs.erase(std::remove_if(inputs.begin(), inputs.end(),
                              [&](const auto& input) { return weights.contains(input.name()); }),
               inputs.end());
}

Status Upgrade(onnx::ModelProto& model) {
  HONE_ASSIGN_OR_RETURN(const int opset, StandardOpset(model));
  model.set_ir_version(std::max<int64_t>(model.ir_version(), kLeastIrVersion));
  try {
    if (opset < kLeastOpset) {
      onnx::shape_inference::InferShapes(model);
      model = onnx::version_conversion::ConvertVersion(model, kLeastOpset);
      model.mutable_graph()->clear_value_info();
    }
  } catch (const std::runtime_error& error) {
    return BadInput(
        "ONNX's converter cannot bring it from opset {} to {}, so export it at a later one: {}",
        opset, kLeastOpset, error.what());
  }
  DropWeightInputs(*model.mutable_graph());
  return OkStatus();
}

// Of the weights of a node that may be a layer, or -1.
int FilterAxis(const onnx::NodeProto& node, size_t rank) {
  if (node.op_type() == "Conv") return rank <= kImageRank ? 0 : -1;
  if (rank != 2 || (node.op_type() != "Gemm" && node.op_type() != "MatMul")) return -1;
  const auto transposed = [](const onnx::AttributeProto& each) {
    return each.name() == "transB" && each.i() != 0;
  };
  return std::ranges::any_of(node.attribute(), transposed) ? 0 : 1;
}

}  // namespace

StatusOr<FloatModel> FloatModel::Load(const Path& path, const InputShapes& shapes) {
  FloatModel model;
  model.path_ = path;
  model.shapes_ = shapes;
  HONE_RETURN_IF_ERROR(ReadOnnx(path, model.proto_));
  HONE_RETURN_IF_ERROR(
      Annotate(InlineData(model.proto_, std::filesystem::absolute(path)), path.string()));
  HONE_RETURN_IF_ERROR(Annotate(Upgrade(model.proto_), path.string()));
  onnx::ModelProto copy = model.proto_;
  HONE_ASSIGN_OR_RETURN(model.imported_, ImportOnnx(copy, path, shapes));
  model.FindLayers();
  return model;
}

void FloatModel::FindLayers() {
  for (int index = 0; index < proto_.graph().node_size(); ++index) {
    const onnx::NodeProto& node = proto_.graph().node(index);
    const Value* weights =
        node.input_size() > 1 && node.output_size() == 1 ? Find(node.input(1)) : nullptr;
    if (weights == nullptr || !weights->constant || weights->type.dtype != DType::kFloat32)
      continue;
    const int axis = FilterAxis(node, weights->type.shape.size());
    const Value* data = Find(node.input(0));
    if (axis >= 0 && data != nullptr && !data->constant && weights->type.bytes() > 0)
      layers_.push_back(
          {index, node.name().empty() ? node.output(0) : node.name(), *weights->constant, axis});
  }
}

const Value* FloatModel::Find(const std::string& name) const {
  const auto found = imported_.tensors.find(name);
  return found == imported_.tensors.end() || found->second < 0
             ? nullptr
             : &imported_.graph.values[found->second];
}

StatusOr<Graph> FloatModel::Import(onnx::ModelProto variant) const {
  HONE_ASSIGN_OR_RETURN(Model model, ImportOnnx(variant, path_, shapes_));
  return std::move(model.graph);
}

}  // namespace hone
