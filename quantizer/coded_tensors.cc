#include "quantizer/coded_tensors.h"

#include <algorithm>
#include <set>

#include "compiler/ops/operators.h"

namespace hone {
namespace {

bool IsAmong(const onnx::NodeProto& node, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, node.op_type()) > 0;
}

bool PassesValuesOn(const onnx::NodeProto& node) {
  return IsAmong(node, {"MaxPool", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze",
                        "Slice", "Split", "DepthToSpace", "SpaceToDepth"});
}

bool MixesPixels(const onnx::NodeProto& node) {
  return IsAmong(node, {"Concat", "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "ReduceMean",
                        "Resize", "Pad"});
}

bool Fuses(const onnx::NodeProto& node) {
  return IsElementwise(node.op_type()) ||
         IsAmong(node, {"BatchNormalization", "Identity", "Dropout"});
}

class Finder {
 public:
  Finder(const FloatModel& model, const std::vector<Layer>& integer)
      : model_(model), nodes_(model.proto().graph().node()) {
    for (const Layer& layer : integer) layers_.insert(layer.node);
    for (int index = nodes_.size(); index-- > 0;) {
      const onnx::NodeProto& node = nodes_[index];
      const bool leads = layers_.contains(index) || (ReadsCodes(node) && Leads(node));
      for (const std::string& input : node.input()) {
        ++readers_[input];
        if (leads) leading_.insert(input);
      }
    }
  }

  std::map<std::string, CodedTensor> Run() && {
    for (int index = 0; index < nodes_.size(); ++index) Visit(nodes_[index], index);
    for (const onnx::NodeProto& node : nodes_) {
      if (node.op_type() != "Concat" || !coded_.contains(node.output(0))) continue;
      for (const std::string& part : node.input()) {
        if (coded_.contains(part) && readers_[part] == 1) Unite(part, node.output(0));
      }
    }
    for (auto& [name, tensor] : coded_) tensor.group = GroupOf(name);
    return std::move(coded_);
  }

 private:
  bool Leads(const onnx::NodeProto& node) const {
    return std::ranges::any_of(node.output(),
                               [&](const std::string& name) { return leading_.contains(name); });
  }

  bool IsFloat32(const std::string& name) const {
    const Value* value = model_.Find(name);
    return value != nullptr && value->type.dtype == DType::kFloat32 && !value->constant;
  }

  std::string GroupOf(const std::string& name) {
    std::string group = name;
    while (coded_.at(group).group != group) group = coded_.at(group).group;
    return coded_.at(name).group = group;
  }
  void Unite(const std::string& a, const std::string& b) {
    coded_.at(GroupOf(a)).group = GroupOf(b);
  }

  void Code(const std::string& name) {
    coded_.try_emplace(name, CodedTensor{name, makers_.contains(name)});
  }

  // Returns whether it is codes.
  bool Store(const std::string& name) {
    if (makers_.contains(name)) Code(name);
    return makers_.contains(name);
  }

  void Make(const onnx::NodeProto& node, int maker) {
    for (const std::string& output : node.output()) {
      if (IsFloat32(output)) makers_[output] = maker;
    }
  }

  // It runs in the kernel of its latest input. Another input of the same size is a residual.
  void VisitFused(const onnx::NodeProto& node) {
    int latest = -1;
    for (const std::string& input : node.input()) {
      if (makers_.contains(input)) latest = std::max(latest, makers_[input]);
    }
    if (latest < 0 || !IsFloat32(node.output(0))) return;
    for (const std::string& input : node.input()) {
      if (makers_.contains(input) && makers_[input] < latest &&
          model_.Find(input)->type == model_.Find(node.output(0))->type)
        Code(input);
    }
    Make(node, latest);
  }

  void Visit(const onnx::NodeProto& node, int index) {
    if (layers_.contains(index)) {
      Code(node.input(0));
      if (node.op_type() == "Conv") Make(node, index);
      return;
    }
    if (!ReadsCodes(node) || !Leads(node)) return;
    if (Fuses(node)) return VisitFused(node);
    bool coded = Store(node.input(0));
    for (int part = 1; node.op_type() == "Concat" && part < node.input_size(); ++part)
      coded = Store(node.input(part)) && coded;
    if (!coded) return;
    Make(node, index);
    for (const std::string& output : node.output()) {
      if (PassesValuesOn(node) && leading_.contains(output) && Store(output))
        Unite(output, node.input(0));
    }
  }

  const FloatModel& model_;
  const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes_;
  std::set<int> layers_;
  std::map<std::string, int> readers_;
  // The tensors from which an integer layer can be reached, through nodes that read codes.
  std::set<std::string> leading_;
  // For each tensor that a kernel on codes could write, that kernel's node.
  std::map<std::string, int> makers_;
  std::map<std::string, CodedTensor> coded_;
};

}  // namespace

bool ReadsCodes(const onnx::NodeProto& node) {
  return node.input_size() > 0 && (PassesValuesOn(node) || MixesPixels(node) || Fuses(node));
}

std::map<std::string, CodedTensor> FindCodedTensors(const FloatModel& model,
                                                    const std::vector<Layer>& integer) {
  return Finder(model, integer).Run();
}

}  // namespace hone
