#include "compiler/onnx/import.h"

#include <absl/cleanup/cleanup.h>
#include <absl/container/flat_hash_map.h>
#include <onnx/onnx-ml.pb.h>

#include <algorithm>

#include "compiler/onnx/lfs_pointer.h"
#include "compiler/onnx/normalize.h"
#include "compiler/onnx/tensor_proto.h"
#include "compiler/ops/bounded.h"
#include "compiler/ops/operators.h"

namespace hone {
namespace {

// Where a name stands for an output that its operator does not give, such as MaxPool's indices.
constexpr ValueId kUnsupportedOutput = -2;

// Nodes in subgraphs, each counted as often as unrolling imports it.
constexpr int64_t kMostSubgraphNodes = 200'000;

bool IsStandardDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string OperatorName(const onnx::NodeProto& node) {
  return IsStandardDomain(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

// A subgraph's are met only if it is imported, which a branch that is never taken is not.
Status CheckOperators(const onnx::GraphProto& graph) {
  std::map<std::string, int> missing;
  for (const onnx::NodeProto& node : graph.node()) {
    if (const std::string name = OperatorName(node); FindOperator(name) == nullptr) ++missing[name];
  }
  if (missing.empty()) return OkStatus();
  std::vector<std::string> names;
  names.reserve(missing.size());
  for (const auto& [name, count] : missing) {
    names.push_back(count == 1 ? name : fmt::format("{} ({} nodes)", name, count));
  }
  return BadInput("unsupported operators: {}", fmt::join(names, ", "));
}

class Importer {
 public:
  Importer(Path path, int opset) : path_(std::move(path)), opset_(opset) {}

  StatusOr<Model> Run(onnx::GraphProto& proto, InputShapes shapes) && {
    HONE_RETURN_IF_ERROR(AddWeights(proto));
    HONE_RETURN_IF_ERROR(AddInputs(proto, shapes));
    const Status status = AddNodes(proto);
    if (!status.ok() && overrides_shape_) {
      return BadInput(
          "{}. If --input-shapes is the cause, the model may have to be exported with those axes "
          "open",
          Message(status));
    }
    HONE_RETURN_IF_ERROR(status);
    if (proto.output_size() == 0) return BadInput("the model has no outputs");
    for (const onnx::ValueInfoProto& output : proto.output()) {
      HONE_RETURN_IF_ERROR(Within("output", output.name(), [&] { AddOutput(output); }));
    }
    model_.tensors = {scopes_[0].begin(), scopes_[0].end()};
    return std::move(model_);
  }

 private:
  using Scope = absl::flat_hash_map<std::string, ValueId>;

  // Does `work` for one part of the model, whose name its nodes and its errors get.
  Status Within(const std::string& kind, const std::string& name,
                const std::function<void()>& work) {
    builder_.set_name(name);
    const Status status = Attempt(work);
    return status.ok() ? status : Annotate(status, fmt::format("{} '{}'", kind, name));
  }

  Status AddWeights(onnx::GraphProto& proto) {
    if (proto.sparse_initializer_size() > 0) return BadInput("sparse weights are not supported");
    for (onnx::TensorProto& initializer : *proto.mutable_initializer()) {
      const std::string name = initializer.name();
      HONE_RETURN_IF_ERROR(Within(
          "tensor", name, [&] { Define(name, builder_.Constant(ReadTensor(initializer))); }));
    }
    return OkStatus();
  }

  Status AddNodes(onnx::GraphProto& proto) {
    for (onnx::NodeProto& node : *proto.mutable_node()) {
      const std::string name =
          node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
      HONE_RETURN_IF_ERROR(Within(node.op_type() + " node", name, [&] { AddNode(node); }));
    }
    return OkStatus();
  }

  // Reading takes the data out of the message, and a subgraph may be imported again.
  Tensor ReadTensor(onnx::TensorProto& proto) {
    if (scopes_.size() == 1) return Required(TakeTensor(proto, path_));
    if (!subgraph_tensors_.contains(&proto)) {
      const std::string name = proto.name();
      subgraph_tensors_.emplace(&proto, TakeTensor(proto, path_));
      proto.set_name(name);
    }
    return Required(subgraph_tensors_.at(&proto));
  }

  Results ImportSubgraph(onnx::GraphProto& proto, const std::vector<ValueId>& inputs) {
    subgraph_nodes_ +=
        1 + proto.node_size() + proto.initializer_size() + proto.input_size() + proto.output_size();
    if (subgraph_nodes_ > kMostSubgraphNodes)
      Refuse("its subgraphs come to over {} nodes once loops are unrolled", kMostSubgraphNodes);
    Require(CheckOperators(proto));
    const std::string owner = builder_.name();
    scopes_.emplace_back();
    const absl::Cleanup leave = [&] {
      scopes_.pop_back();
      builder_.set_name(owner);
    };
    Require(AddWeights(proto));
    size_t count = 0;
    for (const onnx::ValueInfoProto& input : proto.input()) {
      if (!scopes_.back().contains(input.name()) && ++count <= inputs.size())
        Define(input.name(), inputs[count - 1]);
    }
    if (count != inputs.size())
      Refuse("its subgraph takes {} inputs, not {}", count, inputs.size());
    Require(AddNodes(proto));
    Results results;
    for (const onnx::ValueInfoProto& output : proto.output())
      results.push_back(Find(output.name()));
    return results;
  }

  Subgraph ReadSubgraph(onnx::GraphProto& proto) {
    Subgraph subgraph = {{}, [this, &proto](const std::vector<ValueId>& inputs) {
                           return ImportSubgraph(proto, inputs);
                         }};
    for (const onnx::ValueInfoProto& output : proto.output()) {
      Shape& shape = subgraph.output_shapes.emplace_back();
      for (const auto& dimension : output.type().tensor_type().shape().dim())
        shape.push_back(dimension.dim_value());
    }
    return subgraph;
  }

  void Define(const std::string& name, ValueId value) {
    if (!scopes_.back().emplace(name, value).second) Refuse("tensor '{}' is defined twice", name);
  }

  ValueId Find(const std::string& name) const {
    const auto scope = std::find_if(scopes_.rbegin(), scopes_.rend(),
                                    [&](const Scope& each) { return each.contains(name); });
    if (scope == scopes_.rend()) {
      Refuse("tensor '{}' is not an input, a weight or the output of an earlier node", name);
    }
    const ValueId value = scope->at(name);
    if (value == kUnsupportedOutput) {
      Refuse("tensor '{}' is a further output of its node, which is not supported", name);
    }
    return value;
  }

  void AddOutput(const onnx::ValueInfoProto& output) {
    ValueId value = Find(output.name());
    if (builder_.items(value) != nullptr) Refuse("only tensors are supported");
    if (builder_.size(value) == 0) Refuse("it is empty, which is not supported");
    if (const int code = output.type().tensor_type().elem_type(); code != 0) {
      if (ComputedType(code) != builder_.dtype(value)) {
        Refuse("it is declared as {}, but is {}", OnnxTypeName(code), Name(builder_.dtype(value)));
      }
      value = builder_.Map(Cast(builder_.In(value), static_cast<DType>(code)));
    }
    model_.graph.outputs.push_back({output.name(), value, builder_.length(value)});
  }

  StatusOr<Shape> InputShape(const onnx::ValueInfoProto& input, const InputShapes& shapes) {
    const onnx::TypeProto::Tensor& type = input.type().tensor_type();
    constexpr int64_t kOpen = -1;
    Shape declared;
    std::vector<std::string> words;
    for (const auto& dimension : type.shape().dim()) {
      const bool open = !dimension.has_dim_value() || dimension.dim_value() < 0;
      declared.push_back(open ? kOpen : dimension.dim_value());
      words.push_back(open ? (dimension.dim_param().empty() ? "?" : dimension.dim_param())
                           : std::to_string(dimension.dim_value()));
    }
    const std::string spelled = fmt::format("[{}]", fmt::join(words, ","));

    if (const auto given = shapes.find(input.name()); given != shapes.end()) {
      if (!type.has_shape()) return given->second;
      if (given->second.size() != declared.size()) {
        return BadInput("--input-shapes gives {}, but the model declares {}",
                        ToString(given->second), spelled);
      }
      if (!std::ranges::equal(declared, given->second, [](int64_t own, int64_t other) {
            return own == kOpen || own == other;
          })) {
        overrides_shape_ = true;
        model_.notices.push_back(fmt::format("input '{}' is declared as {}; using {}", input.name(),
                                             spelled, ToString(given->second)));
      }
      return given->second;
    }
    const bool open_batch = !declared.empty() && declared[0] == kOpen;
    if (open_batch) declared[0] = 1;
    if (!type.has_shape() || std::ranges::count(declared, kOpen) > 0) {
      if (open_batch) words[0] = "1";
      return BadInput("its shape is open; add --input-shapes \"{}:[{}]\" with numbers throughout",
                      input.name(), fmt::join(words, ","));
    }
    if (open_batch) {
      model_.notices.push_back(
          fmt::format("input '{}' {} has an open batch size; using 1 (--input-shapes sets another)",
                      input.name(), spelled));
    }
    return declared;
  }

  void AddInput(const onnx::ValueInfoProto& input, const InputShapes& shapes) {
    if (!input.type().has_tensor_type()) Refuse("only tensors are supported");
    const int code = input.type().tensor_type().elem_type();
    const DType computed = ComputedType(code);
    const Shape shape = Required(InputShape(input, shapes));
    Require(CheckShape(shape));
    if (ElementCount(shape) == 0) Refuse("it is empty, which is not supported");
    const ValueId value = model_.graph.AddValue({input.name(), {static_cast<DType>(code), shape}});
    model_.graph.inputs.push_back(value);
    Define(input.name(), builder_.Map(Cast(builder_.In(value), computed)));
  }

  Status AddInputs(const onnx::GraphProto& proto, InputShapes& shapes) {
    std::vector<const onnx::ValueInfoProto*> inputs;
    std::vector<std::string> names;
    for (const onnx::ValueInfoProto& input : proto.input()) {
      if (scopes_.back().contains(input.name())) continue;  // Old exporters list weights as inputs.
      inputs.push_back(&input);
      names.push_back(input.name());
    }
    if (names.size() == 1 && shapes.size() == 1 && shapes.contains("")) {
      shapes = {{names[0], shapes.at("")}};
    }
    for (const auto& [name, shape] : shapes) {
      if (std::ranges::find(names, name) == names.end()) {
        return BadInput("--input-shapes names '{}', but the model's inputs are '{}'", name,
                        fmt::join(names, "', '"));
      }
    }
    for (const onnx::ValueInfoProto* input : inputs) {
      HONE_RETURN_IF_ERROR(Within("input", input->name(), [&] { AddInput(*input, shapes); }));
    }
    return OkStatus();
  }

  Attribute ReadAttribute(onnx::AttributeProto& proto) {
    switch (proto.type()) {
      case onnx::AttributeProto::INT:
        return proto.i();
      case onnx::AttributeProto::FLOAT:
        return proto.f();
      case onnx::AttributeProto::STRING:
        return proto.s();
      case onnx::AttributeProto::INTS:
        return Shape(proto.ints().begin(), proto.ints().end());
      case onnx::AttributeProto::FLOATS:
        return std::vector<float>(proto.floats().begin(), proto.floats().end());
      case onnx::AttributeProto::STRINGS:
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      case onnx::AttributeProto::TENSOR:
        return ReadTensor(*proto.mutable_t());
      default:
        return {};
    }
  }

  std::vector<ValueId> ReadInputs(const onnx::NodeProto& proto, const OnnxOperator& op) const {
    std::vector<ValueId> inputs;
    for (const std::string& name : proto.input()) {
      if (name.empty() && (inputs.size() < op.min_inputs || op.max_inputs == kAnyNumber)) {
        Refuse("input {} is required", inputs.size());
      }
      inputs.push_back(name.empty() ? NodeImporter::kAbsent : Find(name));
    }
    if (inputs.size() < op.min_inputs || inputs.size() > op.max_inputs) {
      Refuse("the operator does not take {} inputs", inputs.size());
    }
    return inputs;
  }

  void AddNode(onnx::NodeProto& proto) {
    const OnnxOperator& op = *FindOperator(OperatorName(proto));
    std::map<std::string, Attribute> attributes;
    std::map<std::string, Subgraph> subgraphs;
    for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
      attributes[attribute.name()] = ReadAttribute(attribute);
      if (attribute.has_g()) subgraphs[attribute.name()] = ReadSubgraph(*attribute.mutable_g());
    }
    std::vector<bool> named;
    for (const std::string& output : proto.output()) named.push_back(!output.empty());
    NodeImporter node(builder_, opset_, ReadInputs(proto, op), named, std::move(attributes),
                      std::move(subgraphs));
    const Results results = ImportNode(op, node, builder_);
    node.CheckAttributesUsed();
    for (int index = 0; index < proto.output_size(); ++index) {
      if (!named[index]) continue;
      Define(proto.output(index),
             index < std::ssize(results) ? results[index] : kUnsupportedOutput);
    }
  }

  Path path_;
  int opset_;
  Model model_;
  GraphBuilder builder_{model_.graph};
  bool overrides_shape_ = false;
  std::vector<Scope> scopes_ =
      std::vector<Scope>(1);  // From the model's graph to the innermost subgraph.
  std::map<const onnx::TensorProto*, StatusOr<Tensor>> subgraph_tensors_;
  int64_t subgraph_nodes_ = 0;
};

Status Read(const Descriptor& file, const Path& path, onnx::ModelProto& proto) {
  if (!proto.ParseFromFileDescriptor(file.get())) {
    HONE_RETURN_IF_ERROR(CheckNotLfsPointer(path));
    return BadInput(
        "it does not parse: it is not an ONNX model, is truncated, has graphs nested too deeply, "
        "or is over 2 GiB without external data");
  }
  if (!proto.has_graph()) return BadInput("not an ONNX model: it is empty or has no graph");
  return NormalizeModel(proto);
}

}  // namespace

StatusOr<int> StandardOpset(const onnx::ModelProto& model) {
  for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
    if (!IsStandardDomain(opset.domain())) continue;
    if (opset.version() < 1 || opset.version() > INT16_MAX) {
      return BadInput("opset {} does not exist", opset.version());
    }
    return static_cast<int>(opset.version());
  }
  return BadInput("it names no ONNX opset; the file may be truncated");
}

Status ReadOnnx(const Path& path, onnx::ModelProto& proto) {
  HONE_ASSIGN_OR_RETURN(const Descriptor file, OpenForReading(path));
  return Annotate(Read(file, std::filesystem::absolute(path), proto), path.string());
}

StatusOr<Model> ImportOnnx(onnx::ModelProto& proto, const Path& path, const InputShapes& shapes) {
  StatusOr<Model> model = [&]() -> StatusOr<Model> {
    HONE_RETURN_IF_ERROR(CheckOperators(proto.graph()));
    HONE_ASSIGN_OR_RETURN(const int opset, StandardOpset(proto));
    return Importer(std::filesystem::absolute(path), opset).Run(*proto.mutable_graph(), shapes);
  }();
  HONE_RETURN_IF_ERROR(Annotate(model.status(), path.string()));
  return model;
}

StatusOr<Model> ImportOnnx(const Path& path, const InputShapes& shapes) {
  onnx::ModelProto proto;
  HONE_RETURN_IF_ERROR(ReadOnnx(path, proto));
  return ImportOnnx(proto, path, shapes);
}

}  // namespace hone
