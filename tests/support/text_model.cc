#include "tests/support/text_model.h"

#include <onnx/defs/parser.h>

#include "compiler/onnx/tensor_proto.h"
#include "tests/support/support.h"

namespace hone {

std::string ModelFromText(const std::string& text, std::map<std::string, Tensor> constants) {
  const std::string whole = R"(<ir_version: 8, opset_import: ["" : 18]> model )" + text;
  onnx::ModelProto model;
  const auto parsed = onnx::OnnxParser::Parse(model, whole.c_str());
  EXPECT_TRUE(parsed.IsOK()) << parsed.ErrorMessage();
  for (int64_t value = 0; const char* name : {"zero", "one", "two"}) {
    constants.emplace(fmt::format("at{}", value),
                      Tensor::FromWholes({DType::kInt64, {1}}, {value}));
    constants.emplace(name, Tensor::FromWholes({DType::kInt64, {}}, {value++}));
  }
  constants.emplace("last", Tensor::FromWholes({DType::kInt64, {1}}, {-1}));
  constants.emplace("nil", Tensor::FromDoubles({}, {0}));
  constants.emplace("yes", Tensor::FromWholes({DType::kBool, {}}, {1}));
  for (const auto& [name, tensor] : constants)
    *model.mutable_graph()->add_initializer() = ToOnnx(name, tensor);
  return model.SerializeAsString();
}

StatusOr<Model> ImportText(const std::string& text, std::map<std::string, Tensor> constants) {
  const Descriptor file = Must(CreateMemoryFile());
  HONE_RETURN_IF_ERROR(WriteAll(file.get(), ModelFromText(text, std::move(constants))));
  return ImportOnnx(PathOf(file));
}

}  // namespace hone
