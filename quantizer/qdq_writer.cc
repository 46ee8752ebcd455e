#include "quantizer/qdq_writer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/onnx/subgraphs.h"
#include "compiler/onnx/tensor_proto.h"

namespace hone {
namespace {

// Calls visit(filter, weight) for each weight, in order.
template <typename Visit>
void ForEachWeight(const Layer& layer, Visit visit) {
  const std::span<const float> weights = layer.weights.values<float>();
  const int64_t filters = layer.weights.shape()[layer.filter_axis];
  const int64_t run = layer.filter_axis == 0 ? std::ssize(weights) / filters : 1;
  for (auto next = weights.begin(); next != weights.end();) {
    for (int64_t filter = 0; filter < filters; ++filter) {
      for (int64_t left = run; left > 0; --left) visit(filter, *next++);
    }
  }
}

// A filter of nearly nothing gets a scale at which its bias still fits.
std::vector<float> WeightScales(const Layer& layer, std::span<const float> bias, float data_scale,
                                bool per_channel) {
  constexpr float kMostBias = 0x1p30F;
  constexpr float kLeastScale = 0x1p-40F;
  std::vector<float> scales(layer.weights.shape()[layer.filter_axis], kLeastScale);
  ForEachWeight(layer, [&](int64_t filter, float weight) {
    scales[filter] = std::max(scales[filter], std::abs(weight) / 127);
  });
  for (size_t filter = 0; filter < bias.size(); ++filter)
    scales[filter] = std::max(scales[filter], std::abs(bias[filter]) / data_scale / kMostBias);
  if (!per_channel) std::ranges::fill(scales, std::ranges::max(scales));
  return scales;
}

void RemoveUnread(onnx::GraphProto& root) {
  std::set<std::string> read;
  for (const onnx::GraphProto* graph : AllGraphs(root)) {
    for (const onnx::ValueInfoProto& output : graph->output()) read.insert(output.name());
    if (graph == &root) continue;
    for (const onnx::NodeProto& node : graph->node())
      read.insert(node.input().begin(), node.input().end());
  }
  NodeProtos kept;
  for (int index = root.node_size(); index-- > 0;) {
    onnx::NodeProto& node = *root.mutable_node(index);
    if (std::ranges::none_of(node.output(),
                             [&](const std::string& name) { return read.contains(name); }))
      continue;
    read.insert(node.input().begin(), node.input().end());
    kept.Add(std::move(node));
  }
  std::reverse(kept.pointer_begin(), kept.pointer_end());
  *root.mutable_node() = std::move(kept);
  const auto keep_read = [&](auto& items) {
    items.erase(std::remove_if(items.begin(), items.end(),
                               [&](const auto& each) { return !read.contains(each.name()); }),
                items.end());
  };
  keep_read(*root.mutable_initializer());
  keep_read(*root.mutable_value_info());
}

class Writer {
 public:
  Writer(const FloatModel& source, const QuantizationPlan& plan)
      : source_(source), plan_(plan), model_(source.proto()) {
    for (onnx::GraphProto* graph : AllGraphs(*model_.mutable_graph())) {
      for (const std::string* name : GivenNames(*graph)) names_.insert(*name);
      for (const onnx::NodeProto& node : graph->node()) {
        names_.insert(node.name());
        names_.insert(node.output().begin(), node.output().end());
      }
    }
    model_.mutable_graph()->clear_node();
  }

  onnx::ModelProto Run(bool twins) && {
    std::vector<std::string> pairs;
    auto layer = plan_.layers.begin();
    for (int index = 0; index < source_.proto().graph().node_size(); ++index) {
      onnx::NodeProto node = source_.proto().graph().node(index);
      if (layer != plan_.layers.end() && layer->node == index) {
        if (twins) {
          *model_.mutable_graph()->add_node() = node;
          pairs.insert(pairs.end(), {node.output(0), NewName(node.output(0) + "_twin")});
          node.set_output(0, pairs.back());
        }
        Quantize(*layer++, node);
      } else if (!twins && plan_.coded.readers.contains(index)) {
        for (std::string& input : *node.mutable_input()) {
          if (plan_.coded.tensors.contains(input) && plan_.coded.tensors.at(input).stored)
            input = Rounded(input);
        }
      }
      *model_.mutable_graph()->add_node() = std::move(node);
    }
    if (twins) return WithOutputs(std::move(model_), pairs);
    RemoveUnread(*model_.mutable_graph());
    return std::move(model_);
  }

 private:
  std::string NewName(std::string name) {
    while (!names_.insert(name).second) name += '_';
    return name;
  }

  std::string AddTensor(const std::string& name, const Tensor& tensor) {
    return (*model_.mutable_graph()->add_initializer() = ToOnnx(NewName(name), tensor)).name();
  }

  std::string AddNode(const char* type, const std::string& name,
                      const std::vector<std::string>& inputs, int axis = -1) {
    onnx::NodeProto& node = *model_.mutable_graph()->add_node();
    node.set_op_type(type);
    node.mutable_input()->Add(inputs.begin(), inputs.end());
    node.add_output(NewName(name));
    node.set_name(node.output(0));
    if (axis >= 0) {
      onnx::AttributeProto& attribute = *node.add_attribute();
      attribute.set_name("axis");
      attribute.set_type(onnx::AttributeProto::INT);
      attribute.set_i(axis);
    }
    return node.output(0);
  }

  const ValueRange& RangeOf(const std::string& name) const {
    return plan_.ranges.at(plan_.coded.tensors.at(name).group);
  }

  // An activation after its way through codes.
  std::string Rounded(const std::string& name) {
    if (rounded_.contains(name)) return rounded_[name];
    const ValueRange& range = RangeOf(name);
    const std::string scale =
        AddTensor(name + "_scale", Tensor::FromDoubles({DType::kFloat32, {}}, {range.scale()}));
    const std::string zero = AddTensor(
        name + "_zero_point", Tensor::FromWholes({DType::kUint8, {}}, {range.zero_point()}));
    const std::string codes = AddNode("QuantizeLinear", name + "_quantized", {name, scale, zero});
    return rounded_[name] =
               AddNode("DequantizeLinear", name + "_dequantized", {codes, scale, zero});
  }

  std::string AddCoded(const std::string& name, const Tensor& codes, std::vector<float> scales,
                       int axis) {
    if (!plan_.per_channel) scales.resize(1);
    const Shape shape = plan_.per_channel ? Shape{std::ssize(scales)} : Shape{};
    return AddNode(
        "DequantizeLinear", name + "_dequantized",
        {AddTensor(name + "_quantized", codes),
         AddTensor(name + "_scale", Tensor::Of(DType::kFloat32, shape, scales)),
         AddTensor(name + "_zero_point", Tensor::FromWholes({codes.type().dtype, shape}, {0}))},
        plan_.per_channel ? axis : -1);
  }

  void Quantize(const Layer& layer, onnx::NodeProto& node) {
    const Shape filters = {layer.weights.shape()[layer.filter_axis]};
    std::vector<float> bias = layer.bias;
    if (const auto correction = plan_.corrections.find(layer.node);
        correction != plan_.corrections.end()) {
      for (size_t filter = 0; filter < bias.size(); ++filter)
        bias[filter] += static_cast<float>(correction->second[filter]);
    }
    const float data_scale = RangeOf(node.input(0)).scale();
    std::vector<float> scales = WeightScales(layer, bias, data_scale, plan_.per_channel);
    std::string codes;
    codes.reserve(ElementCount(layer.weights.shape()));
    ForEachWeight(layer, [&](int64_t filter, float weight) {
      codes += static_cast<char>(std::lrint(weight / scales[filter]));
    });
    node.set_input(0, Rounded(node.input(0)));
    node.set_input(
        1, AddCoded(node.input(1), Tensor({DType::kInt8, layer.weights.shape()}, std::move(codes)),
                    scales, layer.filter_axis));
    if (bias.empty()) return;
    Shape wholes(bias.size());
    for (size_t filter = 0; filter < bias.size(); ++filter) {
      scales[filter] *= data_scale;
      wholes[filter] = std::llrint(bias[filter] / scales[filter]);
    }
    if (node.input_size() < 3) node.add_input();
    node.set_input(2, AddCoded(layer.name + "_bias",
                               Tensor::FromWholes({DType::kInt32, filters}, wholes), scales, 0));
  }

  const FloatModel& source_;
  const QuantizationPlan& plan_;
  onnx::ModelProto model_;
  std::set<std::string> names_;
  std::map<std::string, std::string> rounded_;
};

}  // namespace

onnx::ModelProto WriteQdq(const FloatModel& model, const QuantizationPlan& plan) {
  return Writer(model, plan).Run(/*twins=*/false);
}

onnx::ModelProto WriteTwins(const FloatModel& model, const QuantizationPlan& plan) {
  return Writer(model, plan).Run(/*twins=*/true);
}

onnx::ModelProto WithOutputs(onnx::ModelProto model, const std::vector<std::string>& names) {
  model.mutable_graph()->clear_output();
  for (const std::string& name : names) model.mutable_graph()->add_output()->set_name(name);
  return model;
}

}  // namespace hone
