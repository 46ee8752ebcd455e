#include "compiler/onnx/import.h"

#include <absl/container/flat_hash_map.h>
#include <onnx/onnx-ml.pb.h>

#include <algorithm>

#include "compiler/onnx/normalize.h"
#include "compiler/onnx/tensor_proto.h"
#include "compiler/ops/operators.h"

namespace hone {
namespace {

// Where a name stands for an output that its operator does not give, such as MaxPool's indices.
constexpr ValueId kUnsupportedOutput = -2;

bool IsStandardDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

Status CheckOperators(const onnx::GraphProto& graph) {
  std::map<std::string, int> missing;
  for (const onnx::NodeProto& node : graph.node()) {
    if (!IsStandardDomain(node.domain())) {
      ++missing[node.domain() + "." + node.op_type()];
    } else if (FindOperator(node.op_type()) == nullptr) {
      ++missing[node.op_type()];
    }
  }
  if (missing.empty()) return OkStatus();
  std::vector<std::string> names;
  names.reserve(missing.size());
  for (const auto& [name, count] : missing) {
    names.push_back(count == 1 ? name : fmt::format("{} ({} nodes)", name, count));
  }
  return BadInput("unsupported operators: {}", fmt::join(names, ", "));
}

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

class Importer {
 public:
  Importer(Path path, int opset) : path_(std::move(path)), opset_(opset) {}

  StatusOr<Model> Run(onnx::GraphProto& proto, InputShapes shapes) && {
    if (proto.sparse_initializer_size() > 0) return BadInput("sparse weights are not supported");
    for (onnx::TensorProto& initializer : *proto.mutable_initializer()) {
      const std::string name = initializer.name();
      HONE_RETURN_IF_ERROR(Within("tensor", name, [&] {
        Define(name, builder_.Constant(Required(TakeTensor(initializer, path_))));
      }));
    }
    HONE_RETURN_IF_ERROR(AddInputs(proto, shapes));
    for (onnx::NodeProto& node : *proto.mutable_node()) {
      const std::string name =
          node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
      const Status status = Within(node.op_type() + " node", name, [&] { AddNode(node); });
      if (!status.ok() && overrides_shape_) {
        return BadInput(
            "{}. If --input-shapes is the cause, the model may have to be exported with those axes "
            "open",
            Message(status));
      }
      HONE_RETURN_IF_ERROR(status);
    }
    if (proto.output_size() == 0) return BadInput("the model has no outputs");
    for (const onnx::ValueInfoProto& output : proto.output()) {
      HONE_RETURN_IF_ERROR(Within("output", output.name(), [&] { AddOutput(output); }));
    }
    return std::move(model_);
  }

 private:
  // Does `work` for one part of the model, whose name its nodes and its errors get.
  Status Within(const std::string& kind, const std::string& name,
                const std::function<void()>& work) {
    builder_.set_name(name);
    const Status status = Attempt(work);
    return status.ok() ? status : Annotate(status, fmt::format("{} '{}'", kind, name));
  }

  void Define(const std::string& name, ValueId value) {
    if (!values_.emplace(name, value).second) Refuse("tensor '{}' is defined twice", name);
  }

  ValueId Find(const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) {
      Refuse("tensor '{}' is not an input, a weight or the output of an earlier node", name);
    }
    if (found->second == kUnsupportedOutput) {
      Refuse("tensor '{}' is a further output of its node, which is not supported", name);
    }
    return found->second;
  }

  void AddOutput(const onnx::ValueInfoProto& output) {
    ValueId value = Find(output.name());
    if (builder_.size(value) == 0) Refuse("it is empty, which is not supported");
    if (const int code = output.type().tensor_type().elem_type(); code != 0) {
      if (ComputedType(code) != builder_.dtype(value)) {
        Refuse("it is declared as {}, but is {}", OnnxTypeName(code), Name(builder_.dtype(value)));
      }
      value = builder_.Map(Cast(builder_.In(value), static_cast<DType>(code)));
    }
    model_.graph.outputs.push_back({output.name(), value});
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
      if (values_.contains(input.name())) continue;  // Old exporters list weights as inputs.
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

  Attribute ReadAttribute(onnx::AttributeProto& proto) const {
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
        return Required(TakeTensor(*proto.mutable_t(), path_));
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
    const OnnxOperator& op = *FindOperator(proto.op_type());
    std::map<std::string, Attribute> attributes;
    for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
      attributes[attribute.name()] = ReadAttribute(attribute);
    }
    std::vector<bool> named;
    for (const std::string& output : proto.output()) named.push_back(!output.empty());
    NodeImporter node(builder_, opset_, ReadInputs(proto, op), named, std::move(attributes));
    const Results results = op.import(node, builder_);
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
  absl::flat_hash_map<std::string, ValueId> values_;
};

StatusOr<Model> Import(const Descriptor& file, const Path& path, const InputShapes& shapes) {
  onnx::ModelProto proto;
  if (!proto.ParseFromFileDescriptor(file.get())) {
    return BadInput("not an ONNX model, or a truncated one: it does not parse");
  }
  if (!proto.has_graph()) return BadInput("not an ONNX model: it is empty or has no graph");
  HONE_RETURN_IF_ERROR(NormalizeModel(proto));
  HONE_RETURN_IF_ERROR(CheckOperators(proto.graph()));
  HONE_ASSIGN_OR_RETURN(const int opset, StandardOpset(proto));
  return Importer(path, opset).Run(*proto.mutable_graph(), shapes);
}

}  // namespace

StatusOr<Model> ImportOnnx(const Path& path, const InputShapes& shapes) {
  HONE_ASSIGN_OR_RETURN(const Descriptor file, OpenForReading(path));
  StatusOr<Model> model = Import(file, std::filesystem::absolute(path), shapes);
  HONE_RETURN_IF_ERROR(Annotate(model.status(), path.string()));
  return model;
}

}  // namespace hone
