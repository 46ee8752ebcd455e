#include "compiler/onnx/tensor_proto.h"

#include <absl/strings/ascii.h>
#include <onnx/onnx-ml.pb.h>

#include <algorithm>
#include <array>

#include "compiler/onnx/external_data.h"

namespace hone {
namespace {

template <typename Stored, typename Values>
std::string BytesOf(const Values& values) {
  std::string bytes(values.size() * sizeof(Stored), '\0');
  std::ranges::copy(values, reinterpret_cast<Stored*>(bytes.data()));
  return bytes;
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
    case DType::kInt16:
    case DType::kBfloat16:
    case DType::kFloat16:
      return BytesOf<uint16_t>(proto.int32_data());
    case DType::kInt8:
    case DType::kUint8:
      return BytesOf<uint8_t>(proto.int32_data());
    case DType::kBool:
      return BytesOf<bool>(proto.int32_data());
  }
  return {};
}

// A bfloat16 is the upper half of a float32.
Tensor WidenBfloat16(const Tensor& halves) {
  std::string bytes(2 * halves.bytes().size(), '\0');
  std::ranges::transform(halves.values<uint16_t>(), reinterpret_cast<uint32_t*>(bytes.data()),
                         [](uint32_t half) { return half << 16U; });
  return {{DType::kFloat32, halves.shape()}, std::move(bytes)};
}

}  // namespace

std::string OnnxTypeName(int code) {
  if (onnx::TensorProto::DataType_IsValid(code)) {
    return absl::AsciiStrToLower(onnx::TensorProto::DataType_Name(code));
  }
  // The types that are newer than ONNX 1.12.
  constexpr int kFirst = 17;
  constexpr std::array kNames = {"float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
                                 "uint4",        "int4",           "float4e2m1", "float8e8m0",
                                 "uint2",        "int2",           "float6e2m3", "float6e3m2"};
  return code >= kFirst && code < kFirst + std::ssize(kNames) ? kNames[code - kFirst]
                                                              : fmt::format("number {}", code);
}

onnx::TensorProto ToOnnx(const std::string& name, const Tensor& tensor) {
  onnx::TensorProto proto;
  proto.set_name(name);
  proto.set_data_type(static_cast<int>(tensor.type().dtype));
  proto.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  proto.set_raw_data(tensor.bytes());
  return proto;
}

StatusOr<Tensor> TakeTensor(onnx::TensorProto& proto, const Path& model) {
  // A bfloat16 is stored in the same way as a float16.
  const bool bfloat16 = proto.data_type() == onnx::TensorProto::BFLOAT16;
  const std::optional<DType> dtype = bfloat16 ? DType::kFloat16 : DTypeFromCode(proto.data_type());
  if (!dtype) return BadInput("element type {} is not supported", OnnxTypeName(proto.data_type()));
  const TensorType type = {*dtype, Shape(proto.dims().begin(), proto.dims().end())};
  HONE_RETURN_IF_ERROR(CheckShape(type.shape));
  std::string bytes;
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    HONE_ASSIGN_OR_RETURN(bytes, ReadExternalData(proto, model, type.bytes()));
  } else {
    bytes =
        proto.raw_data().empty() ? TypedData(proto, *dtype) : std::move(*proto.mutable_raw_data());
  }
  if (std::ssize(bytes) != type.bytes()) {
    return BadInput("it has {} bytes of data, but {}{} needs {}", bytes.size(),
                    bfloat16 ? "bfloat16" : Name(*dtype), ToString(type.shape), type.bytes());
  }
  onnx::TensorProto().Swap(&proto);
  if (*dtype == DType::kBool) {
    for (char& byte : bytes) byte = static_cast<char>(byte != 0);
  }
  const Tensor tensor(type, std::move(bytes));
  return bfloat16 ? WidenBfloat16(tensor) : tensor;
}

}  // namespace hone
