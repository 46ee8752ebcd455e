#include "compiler/onnx/local_functions.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "compiler/onnx/normalize.h"

namespace hone {
namespace {

// Fields that are newer than ONNX 1.12, whose messages keep them as unknown ones.
constexpr int kNodeOverloadField = 8;
constexpr int kFunctionDefaultsField = 11;
constexpr int kFunctionOverloadField = 13;

template <typename Message>
std::vector<std::string> NewerField(const Message& message, int number) {
  std::vector<std::string> values;
  for (int index = 0; index < message.unknown_fields().field_count(); ++index) {
    const google::protobuf::UnknownField& field = message.unknown_fields().field(index);
    if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED) {
      values.push_back(field.length_delimited());
    }
  }
  return values;
}

std::string Domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

template <typename Message>
std::tuple<std::string, std::string, std::string> KeyOf(const Message& message,
                                                        const std::string& name, int overload) {
  const std::vector<std::string> overloads = NewerField(message, overload);
  return {Domain(message.domain()), name, overloads.empty() ? "" : overloads.back()};
}

template <typename Message>
std::optional<int64_t> OpsetOf(const Message& message) {
  for (const onnx::OperatorSetIdProto& opset : message.opset_import()) {
    if (Domain(opset.domain()).empty()) return opset.version();
  }
  return std::nullopt;
}

// ONNX lets a function import another opset than its model only if its operators are the same in
// both. These are the opsets at which a node that breaks that rule could be misread.
Status CheckSameMeaning(const onnx::NodeProto& node, int64_t own, int64_t model) {
  static const std::map<std::string_view, int64_t> kChanges = {{"Clip", 11},
                                                               {"DFT", 20},
                                                               {"Dropout", 12},
                                                               {"GridSample", 20},
                                                               {"Hardmax", 13},
                                                               {"LogSoftmax", 13},
                                                               {"Pad", 11},
                                                               {"ReduceL1", 18},
                                                               {"ReduceL2", 18},
                                                               {"ReduceLogSum", 18},
                                                               {"ReduceLogSumExp", 18},
                                                               {"ReduceMax", 18},
                                                               {"ReduceMean", 18},
                                                               {"ReduceMin", 18},
                                                               {"ReduceProd", 18},
                                                               {"ReduceSum", 13},
                                                               {"Resize", 11},
                                                               {"RoiAlign", 16},
                                                               {"Scan", 9},
                                                               {"Slice", 10},
                                                               {"Softmax", 13},
                                                               {"Split", 13},
                                                               {"Squeeze", 13},
                                                               {"TopK", 10},
                                                               {"Unsqueeze", 13},
                                                               {"Upsample", 9},
                                                               {"ReduceSumSquare", 18},
                                                               {"GroupNormalization", 21}};
  const auto change = kChanges.find(node.op_type());
  if (change == kChanges.end() || (own < change->second) == (model < change->second)) {
    return OkStatus();
  }
  return BadInput(
      "it imports opset {} and the model {}, and {} differs between them; export both with one "
      "opset",
      own, model, node.op_type());
}

Status CheckCall(onnx::NodeProto& call, const onnx::FunctionProto& function) {
  if (call.input_size() > function.input_size() || call.output_size() > function.output_size()) {
    return BadInput("{} has {} inputs and {} outputs, but its function has {} and {}",
                    Describe(call), call.input_size(), call.output_size(), function.input_size(),
                    function.output_size());
  }
  if (!SubgraphsOf(call).empty()) {
    return BadInput("{} passes a graph to its function, which is not supported", Describe(call));
  }
  return OkStatus();
}

Status ReadDefaults(LocalFunction& function) {
  for (const std::string& bytes : NewerField(*function.proto, kFunctionDefaultsField)) {
    onnx::AttributeProto value;
    if (!value.ParseFromString(bytes)) return BadInput("an attribute's default does not parse");
    if (value.has_g() || value.graphs_size() > 0) {
      return BadInput("the default of '{}' is a graph, which is not supported", value.name());
    }
    function.defaults[value.name()] = value;
  }
  return OkStatus();
}

}  // namespace

Status CheckLimits(const Expansion& expansion) {
  if (expansion.nodes > kMaxModelNodes) {
    return BadInput("with any functions inlined, it is over the limit of {} nodes", kMaxModelNodes);
  }
  if (expansion.bytes > kMaxExpandedBytes) {
    return BadInput("once inlined, its functions are over the limit of {} MiB",
                    kMaxExpandedBytes >> 20);
  }
  if (expansion.depth > kMaxCallDepth) {
    return BadInput("its function calls and subgraphs are nested deeper than the limit of {}",
                    kMaxCallDepth);
  }
  return OkStatus();
}

StatusOr<LocalFunctions> LocalFunctions::Read(onnx::ModelProto& model) {
  LocalFunctions result;
  result.model_opset_ = OpsetOf(model);
  for (onnx::FunctionProto& proto : *model.mutable_functions()) {
    const auto key = KeyOf(proto, proto.name(), kFunctionOverloadField);
    if (!result.functions_.emplace(key, LocalFunction{&proto, OpsetOf(proto)}).second) {
      return BadInput("function '{}' is defined twice", proto.name());
    }
  }
  HONE_ASSIGN_OR_RETURN(result.expansion_,
                        result.Measure(*model.mutable_graph()->mutable_node(), nullptr, 0));
  if (result.model_opset_ && !OpsetOf(model)) {
    model.add_opset_import()->set_version(*result.model_opset_);
  }
  return result;
}

LocalFunction* LocalFunctions::CalledBy(const onnx::NodeProto& node) {
  if (functions_.empty()) return nullptr;
  const auto found = functions_.find(KeyOf(node, node.op_type(), kNodeOverloadField));
  return found == functions_.end() ? nullptr : &found->second;
}

Status LocalFunctions::CheckOpset(const onnx::NodeProto& node, const LocalFunction& owner) {
  if (!owner.opset || !Domain(node.domain()).empty()) return OkStatus();
  if (!model_opset_) model_opset_ = owner.opset;
  if (*owner.opset == *model_opset_) return OkStatus();
  return Annotate(CheckSameMeaning(node, *owner.opset, *model_opset_),
                  fmt::format("function '{}'", owner.proto->name()));
}

StatusOr<Expansion> LocalFunctions::Measure(NodeProtos& nodes, const LocalFunction* owner,
                                            int depth) {
  HONE_RETURN_IF_ERROR(CheckLimits({.depth = depth}));
  Expansion total = {.nodes = nodes.size()};
  const auto add = [&](const StatusOr<Expansion>& inner) {
    if (!inner.ok()) return inner.status();
    total = {total.nodes + inner->nodes, total.bytes + inner->bytes,
             std::max(total.depth, inner->depth + 1)};
    return CheckLimits(total);
  };
  HONE_RETURN_IF_ERROR(CheckLimits(total));
  for (onnx::NodeProto& node : nodes) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (owner == nullptr && !attribute.ref_attr_name().empty()) {
        return BadInput("{} refers to attribute '{}' of a function, but is not in one",
                        Describe(node), attribute.ref_attr_name());
      }
    }
    if (LocalFunction* function = CalledBy(node)) {
      HONE_RETURN_IF_ERROR(add(MeasureCall(node, *function, depth + 1)));
    } else if (owner != nullptr) {
      HONE_RETURN_IF_ERROR(CheckOpset(node, *owner));
    }
    for (onnx::GraphProto* graph : SubgraphsOf(node)) {
      HONE_RETURN_IF_ERROR(add(Measure(*graph->mutable_node(), owner, depth + 1)));
    }
  }
  return total;
}

StatusOr<Expansion> LocalFunctions::MeasureCall(onnx::NodeProto& call, LocalFunction& function,
                                                int depth) {
  onnx::FunctionProto& proto = *function.proto;
  HONE_RETURN_IF_ERROR(CheckCall(call, proto));
  if (function.expansion) return *function.expansion;
  if (std::exchange(function.entered, true)) {
    return BadInput("function '{}' is recursive: it calls itself, directly or through others",
                    proto.name());
  }
  HONE_RETURN_IF_ERROR(
      Annotate(ReadDefaults(function), fmt::format("function '{}'", proto.name())));
  HONE_ASSIGN_OR_RETURN(Expansion expansion, Measure(*proto.mutable_node(), &function, depth));
  expansion.bytes += static_cast<int64_t>(proto.SpaceUsedLong());
  function.expansion = expansion;
  return expansion;
}

}  // namespace hone
