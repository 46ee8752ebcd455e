#include "compiler/onnx/tensor_proto.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <onnx/onnx-ml.pb.h>

#include <algorithm>

namespace hone {
namespace {

template <typename Stored, typename Values>
std::string BytesOf(const Values& values) {
  const std::vector<Stored> stored(values.begin(), values.end());
  return {reinterpret_cast<const char*>(stored.data()), stored.size() * sizeof(Stored)};
}

std::string TypedData(const onnx::TensorProto& proto, DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return BytesOf<float>(proto.float_data());
    case DType::kFloat64:
      return BytesOf<double>(proto.double_data());
    case DType::kInt64:
      return BytesOf<int64_t>(proto.int64_data());
    case DType::kInt32:
      return BytesOf<int32_t>(proto.int32_data());
    case DType::kFloat16:
      return BytesOf<uint16_t>(proto.int32_data());
    case DType::kInt8:
    case DType::kUint8:
    case DType::kBool:
      return BytesOf<uint8_t>(proto.int32_data());
  }
  return {};
}

StatusOr<std::string> ExternalData(const onnx::TensorProto& proto, const Path& model,
                                   int64_t needed) {
  Path location;
  int64_t offset = 0;
  int64_t length = needed;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    int64_t& number = entry.key() == "offset" ? offset : length;
    if (!absl::SimpleAtoi(entry.value(), &number) || number < 0) {
      return BadInput("its external {} '{}' is not a count of bytes", entry.key(), entry.value());
    }
  }
  if (length != needed) {
    return BadInput("its external data has {} bytes, but its shape needs {}", length, needed);
  }
  // Links are resolved first, so that a model cannot copy other files into a module. A model that
  // is itself a link, as in a download cache, may have its data beside the file that it leads to.
  std::error_code error;
  const auto resolved = [&](const Path& path) {
    return std::filesystem::weakly_canonical(path, error);
  };
  const Path file = resolved(model.parent_path() / location);
  const auto holds = [&](const Path& root) {
    return !root.empty() && std::ranges::mismatch(root, file).in1 == root.end();
  };
  if (!holds(resolved(model.parent_path())) && !holds(resolved(model).parent_path())) {
    return BadInput("its external data '{}' is outside the model's folder, once links are followed",
                    location.string());
  }
  return ReadFile(file, offset, length);
}

}  // namespace

std::string OnnxTypeName(int code) {
  return onnx::TensorProto::DataType_IsValid(code)
             ? absl::AsciiStrToLower(onnx::TensorProto::DataType_Name(code))
             : fmt::format("number {}", code);
}

StatusOr<Tensor> TakeTensor(onnx::TensorProto& proto, const Path& model) {
  const std::optional<DType> dtype = DTypeFromCode(proto.data_type());
  if (!dtype) return BadInput("element type {} is not supported", OnnxTypeName(proto.data_type()));
  const TensorType type = {*dtype, Shape(proto.dims().begin(), proto.dims().end())};
  HONE_RETURN_IF_ERROR(CheckShape(type.shape));
  std::string bytes;
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    HONE_ASSIGN_OR_RETURN(bytes, ExternalData(proto, model, type.bytes()));
  } else {
    bytes = proto.has_raw_data() ? std::move(*proto.mutable_raw_data()) : TypedData(proto, *dtype);
  }
  if (std::ssize(bytes) != type.bytes()) {
    return BadInput("it has {} bytes of data, but {} needs {}", bytes.size(), ToString(type),
                    type.bytes());
  }
  onnx::TensorProto().Swap(&proto);
  return Tensor(type, std::move(bytes));
}

}  // namespace hone
