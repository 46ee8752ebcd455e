#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <string_view>

#include "compiler/onnx/local_functions.h"
#include "compiler/onnx/normalize.h"

namespace hone {
namespace {

// What the tensors of a function's body, or of a graph inside it, are called in the model.
struct Scope {
  const Scope* outer = nullptr;
  absl::flat_hash_map<std::string, std::string> names = {};
};

struct Call {
  const LocalFunction& function;
  std::string name;
  absl::flat_hash_map<std::string_view, const onnx::AttributeProto*> attributes = {};

  // Null if the caller gives no value, and there is no default.
  const onnx::AttributeProto* Attribute(const std::string& key) const {
    if (const auto given = attributes.find(key); given != attributes.end()) return given->second;
    const auto fallback = function.defaults.find(key);
    return fallback == function.defaults.end() ? nullptr : &fallback->second;
  }
};

class Inliner {
 public:
  Inliner(LocalFunctions functions, onnx::GraphProto& root)
      : functions_(std::move(functions)), used_(functions_.expansion()) {
    for (onnx::GraphProto* graph : AllGraphs(root)) {
      for (const std::string* name : GivenNames(*graph)) taken_.insert(*name);
      for (const onnx::ValueInfoProto& output : graph->output()) taken_.insert(output.name());
      for (const onnx::NodeProto& node : graph->node()) {
        taken_.insert(node.input().begin(), node.input().end());
        taken_.insert(node.output().begin(), node.output().end());
      }
    }
  }

  Status Expand(onnx::GraphProto& graph) {
    NodeProtos nodes;
    nodes.Swap(graph.mutable_node());
    return Append(nodes, *graph.mutable_node());
  }

 private:
  Status Append(NodeProtos& nodes, NodeProtos& result) {
    for (onnx::NodeProto& node : nodes) {
      if (const LocalFunction* function = functions_.CalledBy(node)) {
        StatusOr<NodeProtos> body = Instantiate(node, *function);
        if (!body.ok())
          return Annotate(body.status(), fmt::format("function '{}'", node.op_type()));
        HONE_RETURN_IF_ERROR(Append(*body, result));
      } else {
        for (onnx::GraphProto* graph : SubgraphsOf(node)) HONE_RETURN_IF_ERROR(Expand(*graph));
        result.Add(std::move(node));
      }
    }
    return OkStatus();
  }

  // The function's nodes, with the names and attributes of one call.
  StatusOr<NodeProtos> Instantiate(const onnx::NodeProto& node, const LocalFunction& function) {
    const onnx::FunctionProto& proto = *function.proto;
    Call call = {function, node.name().empty() ? proto.name() : node.name()};
    for (const auto& attribute : node.attribute()) call.attributes[attribute.name()] = &attribute;
    Scope scope;
    for (int index = 0; index < proto.input_size(); ++index) {
      scope.names[proto.input(index)] = index < node.input_size() ? node.input(index) : "";
    }
    // An output that is also an input, or an earlier output, has a name already.
    std::vector<int> copied;
    for (int index = 0; index < node.output_size(); ++index) {
      if (node.output(index).empty()) continue;
      if (!scope.names.emplace(proto.output(index), node.output(index)).second) {
        copied.push_back(index);
      }
    }
    NodeProtos body = proto.node();
    HONE_RETURN_IF_ERROR(BindNodes(body, call, scope));
    for (const int index : copied) {
      onnx::NodeProto& copy = *body.Add();
      copy.set_op_type("Identity");
      copy.add_output(node.output(index));
      HONE_RETURN_IF_ERROR(Rename(copy.add_input()->assign(proto.output(index)), scope));
    }
    return body;
  }

  Status BindNodes(NodeProtos& nodes, const Call& call, Scope& scope) {
    for (const onnx::NodeProto& node : nodes) {
      for (const std::string& name : node.output()) HONE_RETURN_IF_ERROR(Define(name, call, scope));
    }
    for (onnx::NodeProto& node : nodes) {
      for (std::string& name : *node.mutable_input()) HONE_RETURN_IF_ERROR(Rename(name, scope));
      for (std::string& name : *node.mutable_output()) HONE_RETURN_IF_ERROR(Rename(name, scope));
      HONE_RETURN_IF_ERROR(Charge(call.name.size()));
      node.set_name(call.name + "/" + (node.name().empty() ? node.op_type() : node.name()));
      HONE_RETURN_IF_ERROR(BindAttributes(node, call));
      for (onnx::GraphProto* graph : SubgraphsOf(node)) {
        HONE_RETURN_IF_ERROR(BindGraph(*graph, call, scope));
      }
    }
    return OkStatus();
  }

  Status BindGraph(onnx::GraphProto& graph, const Call& call, const Scope& outer) {
    Scope scope = {&outer};
    for (std::string* name : GivenNames(graph)) {
      HONE_RETURN_IF_ERROR(Define(*name, call, scope));
      HONE_RETURN_IF_ERROR(Rename(*name, scope));
    }
    HONE_RETURN_IF_ERROR(BindNodes(*graph.mutable_node(), call, scope));
    for (onnx::ValueInfoProto& output : *graph.mutable_output()) {
      HONE_RETURN_IF_ERROR(Rename(*output.mutable_name(), scope));
    }
    graph.clear_value_info();
    return OkStatus();
  }

  // A reference to an attribute that has no value leaves the operator its own default.
  Status BindAttributes(onnx::NodeProto& node, const Call& call) {
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> attributes;
    attributes.Swap(node.mutable_attribute());
    for (onnx::AttributeProto& attribute : attributes) {
      if (attribute.ref_attr_name().empty()) {
        *node.add_attribute() = std::move(attribute);
      } else if (const onnx::AttributeProto* value = call.Attribute(attribute.ref_attr_name())) {
        HONE_RETURN_IF_ERROR(Charge(value->SpaceUsedLong() - sizeof *value));
        (*node.add_attribute() = *value).set_name(attribute.name());
      }
    }
    return OkStatus();
  }

  Status Define(const std::string& name, const Call& call, Scope& scope) {
    if (name.empty() || scope.names.contains(name)) return OkStatus();
    std::string& fresh = scope.names[name];
    do {
      fresh = fmt::format("{}/{}#{}", call.function.proto->name(), name, ++serial_);
    } while (taken_.contains(fresh));
    return Charge(fresh.size());
  }

  Status Rename(std::string& name, const Scope& innermost) {
    if (name.empty()) return OkStatus();
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->names.find(name); found != scope->names.end()) {
        name = found->second;
        return Charge(name.size());
      }
    }
    return BadInput("tensor '{}' is missing: it is not an input or a node's output", name);
  }

  // Counts the bytes that a call adds to those of the function's body.
  Status Charge(size_t bytes) {
    used_.bytes += static_cast<int64_t>(bytes);
    return CheckLimits(used_);
  }

  LocalFunctions functions_;
  Expansion used_;
  // Every tensor name that the model's own graphs mention.
  absl::flat_hash_set<std::string> taken_;
  int64_t serial_ = 0;
};

}  // namespace

Status InlineFunctions(onnx::ModelProto& model) {
  HONE_ASSIGN_OR_RETURN(LocalFunctions functions, LocalFunctions::Read(model));
  if (model.functions_size() == 0) return OkStatus();
  onnx::GraphProto& root = *model.mutable_graph();
  HONE_RETURN_IF_ERROR(Inliner(std::move(functions), root).Expand(root));
  model.clear_functions();
  return OkStatus();
}

}  // namespace hone
