#include "quantizer/opset_upgrade.h"

#include <onnx/defs/attr_proto_util.h>
#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/onnx/subgraphs.h"

namespace hone {
namespace {

// Old exporters list weights as inputs, which tells a runtime that they may change.
void DropWeightInputs(onnx::GraphProto& graph) {
  std::set<std::string> weights;
  for (const onnx::TensorProto& tensor : graph.initializer()) weights.insert(tensor.name());
  auto& inputs = *graph.mutable_input();
  inputs.erase(std::remove_if(inputs.begin(), inputs.end(),
                              [&](const auto& input) { return weights.contains(input.name()); }),
               inputs.end());
}

// The old Softmax and its kin work on their input as a matrix. The converter knows that only where
// it can infer shapes, so it is spelled out.
void FlattenSoftmaxes(onnx::GraphProto& graph) {
  for (onnx::NodeProto& node : std::exchange(*graph.mutable_node(), {})) {
    const bool flattens = node.op_type() == "Softmax" || node.op_type() == "LogSoftmax" ||
                          node.op_type() == "Hardmax";
    if (!flattens || node.input_size() != 1 || node.output_size() != 1) {
      *graph.add_node() = std::move(node);
      continue;
    }
    const auto add = [&](const std::string& type, const std::vector<std::string>& inputs,
                         const std::string& suffix) {
      onnx::NodeProto* added = graph.add_node();
      added->set_op_type(type);
      added->mutable_input()->Add(inputs.begin(), inputs.end());
      added->add_output(node.output(0) + suffix);
      return added;
    };
    onnx::NodeProto* rows = add("Flatten", {node.input(0)}, " (rows)");
    *rows->mutable_attribute() = node.attribute();
    onnx::ValueInfoProto& info = *graph.add_value_info();
    info.set_name(rows->output(0));
    onnx::TypeProto::Tensor& matrix = *info.mutable_type()->mutable_tensor_type();
    for (int axis = 0; axis < 2; ++axis) matrix.mutable_shape()->add_dim();
    onnx::NodeProto* result = add(node.op_type(), {rows->output(0)}, " (flat)");
    result->set_name(node.name());
    add("Reshape", {result->output(0), add("Shape", {node.input(0)}, " (shape)")->output(0)}, "");
  }
}

// The converter leaves them with the later defaults, which move every pixel by a half.
void KeepOldResizing(onnx::GraphProto& graph) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (node.op_type() != "Resize") continue;
    *node.add_attribute() =
        onnx::MakeAttribute("coordinate_transformation_mode", std::string("asymmetric"));
    *node.add_attribute() = onnx::MakeAttribute("nearest_mode", std::string("floor"));
  }
}

}  // namespace

Status UpgradeOpset(onnx::ModelProto& model, int opset) {
  constexpr int kLeastIrVersion = 7;
  constexpr int kHalfPixelOpset = 11;
  model.set_ir_version(std::max<int64_t>(model.ir_version(), kLeastIrVersion));
  if (opset < kLeastOpset) {
    // Inner graphs first, because their nodes move.
    for (onnx::GraphProto* graph : std::views::reverse(AllGraphs(*model.mutable_graph())))
      FlattenSoftmaxes(*graph);
    try {
      onnx::shape_inference::InferShapes(model);
      model = onnx::version_conversion::ConvertVersion(model, kLeastOpset);
    } catch (const std::runtime_error& error) {
      return BadInput(
          "ONNX's converter cannot bring it from opset {} to {}, so export it at a later one: {}",
          opset, kLeastOpset, error.what());
    }
    for (onnx::GraphProto* graph : AllGraphs(*model.mutable_graph())) {
      graph->clear_value_info();
      if (opset < kHalfPixelOpset) KeepOldResizing(*graph);
    }
  }
  DropWeightInputs(*model.mutable_graph());
  return OkStatus();
}

}  // namespace hone
