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
    for (const onnx::ValueInfoProto& output : model.proto().graph().output())
      ++uses_[output.name()].all;
    for (int index = nodes_.size(); index-- > 0;) {
      const onnx::NodeProto& node = nodes_[index];
      if (node.op_type() == "Shape") continue;
      if (ReadsCodes(node)) readers_.insert(index);
      const bool leads = layers_.contains(index) || readers_.contains(index);
      for (const std::string& input : node.input()) {
        ++uses_[input].all;
        uses_[input].leading += leads ? 1 : 0;
      }
    }
  }

  CodedTensors Run() && {
    for (int index = 0; index < nodes_.size(); ++index) Visit(nodes_[index], index);
    for (const int index : readers_) ShareScales(nodes_[index]);
    for (auto& [name, tensor] : coded_) tensor.group = GroupOf(name);
    return {std::move(coded_), std::move(readers_)};
  }

 private:
  // Whether it could, and all that it gives leads to an integer layer.
  bool ReadsCodes(const onnx::NodeProto& node) {
    const auto leads = [&](const std::string& name) { return uses_[name].leading > 0; };
    const auto unused = [&](const std::string& name) { return uses_[name].all == 0; };
    return node.input_size() > 0 && (PassesValuesOn(node) || MixesPixels(node) || Fuses(node)) &&
           std::ranges::any_of(node.output(), leads) &&
           std::ranges::all_of(
               node.output(), [&](const std::string& name) { return leads(name) || unused(name); });
  }

  // What only one such node reads is made in the scale of that node's output.
  void ShareScales(const onnx::NodeProto& node) {
    const auto is_coded = [&](const std::string& name) {
      return coded_.contains(name) || uses_[name].all == 0;
    };
    const bool concat = node.op_type() == "Concat";
    if ((!concat && !PassesValuesOn(node) && !IsAmong(node, {"Relu", "Clip"})) ||
        !std::ranges::all_of(node.output(), is_coded))
      return;
    for (int index = 0; index < (concat ? node.input_size() : 1); ++index) {
      const std::string& input = node.input(index);
      if (!coded_.contains(input) || uses_[input].all > 1) continue;
      Unite(input, node.output(0));
      coded_.at(input).measured = false;
    }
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

  // Returns whether it is codes. Values that lead nowhere must not set the scale of others.
  bool Store(const std::string& name) {
    if (makers_.contains(name) && uses_[name].leading == uses_[name].all) Code(name);
    return makers_.contains(name) && coded_.contains(name);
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
    if (!readers_.contains(index)) return;
    if (Fuses(node)) return VisitFused(node);
    bool coded = Store(node.input(0));
    for (int part = 1; node.op_type() == "Concat" && part < node.input_size(); ++part)
      coded = Store(node.input(part)) && coded;
    if (!coded) return;
    Make(node, index);
    for (const std::string& output : node.output()) {
      if (PassesValuesOn(node) && uses_[output].leading > 0 && Store(output))
        Unite(output, node.input(0));
    }
  }

  const FloatModel& model_;
  const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes_;
  std::set<int> layers_;
  std::set<int> readers_;
  struct Uses {
    int all = 0;
    // By integer layers, and by `readers_`.
    int leading = 0;
  };
  std::map<std::string, Uses> uses_;
  // For each tensor that a kernel on codes could write, that kernel's node.
  std::map<std::string, int> makers_;
  std::map<std::string, CodedTensor> coded_;
};

}  // namespace

CodedTensors FindCodedTensors(const FloatModel& model, const std::vector<Layer>& integer) {
  return Finder(model, integer).Run();
}

}  // namespace hone
