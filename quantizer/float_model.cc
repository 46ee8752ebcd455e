#include "quantizer/float_model.h"

#include <algorithm>

#include "compiler/onnx/subgraphs.h"
#include "compiler/onnx/tensor_proto.h"
#include "quantizer/opset_upgrade.h"

namespace hone {
namespace {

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
  HONE_ASSIGN_OR_RETURN(model.first_opset_, StandardOpset(model.proto_));
  HONE_RETURN_IF_ERROR(Annotate(UpgradeOpset(model.proto_, model.first_opset_), path.string()));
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
      layers_.push_back({index, node.name().empty() ? node.output(0) : node.name(),
                         *weights->constant, axis, BiasOf(node, weights->type.shape[axis])});
  }
}

std::vector<float> FloatModel::BiasOf(const onnx::NodeProto& node, int64_t filters) const {
  const auto scales = [](const onnx::AttributeProto& each) {
    return (each.name() == "alpha" || each.name() == "beta") && each.f() != 1;
  };
  if (node.op_type() == "MatMul" || std::ranges::any_of(node.attribute(), scales)) return {};
  if (node.input_size() < 3 || node.input(2).empty()) return std::vector<float>(filters);
  const Value* given = Find(node.input(2));
  if (given == nullptr || !given->constant || given->type.shape != Shape{filters}) return {};
  const std::span<const float> values = given->constant->values<float>();
  return {values.begin(), values.end()};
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
