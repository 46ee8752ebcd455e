#include "compiler/graph/tensor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>

namespace hone {
namespace {

struct DTypeInfo {
  DType dtype;
  const char* name;
};

constexpr std::array<DTypeInfo, 10> kDTypes = {{{DType::kFloat32, "float32"},
                                                {DType::kInt16, "int16"},
                                                {DType::kBfloat16, "bfloat16"},
                                                {DType::kUint8, "uint8"},
                                                {DType::kInt8, "int8"},
                                                {DType::kInt32, "int32"},
                                                {DType::kInt64, "int64"},
                                                {DType::kBool, "bool"},
                                                {DType::kFloat16, "float16"},
                                                {DType::kFloat64, "float64"}}};

// Calls `visit` with a zero of the C++ type that stores `dtype`.
template <typename Visit>
void WithStorageType(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::kFloat32:
      return visit(float{});
    case DType::kUint8:
    case DType::kBool:
      return visit(uint8_t{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kInt16:
    case DType::kBfloat16:
    case DType::kFloat16:
      return visit(uint16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kFloat64:
      return visit(double{});
  }
}

template <typename T, typename Source>
T Convert(Source value, DType dtype) {
  if (dtype == DType::kBool) return value != 0;
  if constexpr (std::is_same_v<T, uint16_t>) {
    return ToHalf(static_cast<double>(value));
  } else if constexpr (std::is_integral_v<T> && std::is_floating_point_v<Source>) {
    return static_cast<T>(Truncate(value));
  } else {
    return static_cast<T>(value);
  }
}

template <typename Source>
Tensor Converted(const TensorType& type, const std::vector<Source>& values) {
  const int64_t count = ElementCount(type.shape);
  HONE_CHECK(values.size() == 1 || std::ssize(values) == count);
  std::string bytes(type.bytes(), '\0');
  WithStorageType(type.dtype, [&]<typename T>(T) {
    T* to = reinterpret_cast<T*>(bytes.data());
    const int64_t step = values.size() == 1 ? 0 : 1;
    for (int64_t index = 0; index < count; ++index) {
      to[index] = Convert<T>(values[index * step], type.dtype);
    }
  });
  return {type, std::move(bytes)};
}

}  // namespace

std::optional<DType> DTypeFromCode(int code) {
  for (const DTypeInfo& info : kDTypes) {
    const bool internal = info.dtype == DType::kInt16 || info.dtype == DType::kBfloat16;
    if (static_cast<int>(info.dtype) == code && !internal) return info.dtype;
  }
  return std::nullopt;
}

int64_t SizeOf(DType dtype) {
  int64_t size = 0;
  WithStorageType(dtype, [&](auto zero) { size = sizeof(zero); });
  return size;
}

std::string Name(DType dtype) { return std::ranges::find(kDTypes, dtype, &DTypeInfo::dtype)->name; }

bool IsFloat(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kFloat16;
}

uint16_t ToHalf(double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const double size = std::abs(value);
  if (std::isnan(value)) return 0x7e00;
  if (size >= 65520) return sign | 0x7c00;
  // A mantissa that rounds up to the next power of two carries into the exponent.
  const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
  return sign | ((exponent + 14) * 1024 +
                 static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent))));
}

double FromHalf(uint16_t bits) {
  const int exponent = bits >> 10U & 31U;
  const int mantissa = bits & 1023U;
  double size =
      exponent == 0 ? mantissa * 0x1p-24 : (1024 + mantissa) * 0x1p-25 * (1 << exponent % 31);
  if (exponent == 31) size = mantissa == 0 ? INFINITY : NAN;
  return (bits & 0x8000U) != 0 ? -size : size;
}

int64_t Truncate(double value) {
  return std::abs(value) < 0x1p63 ? static_cast<int64_t>(value) : INT64_MIN;
}

Status CheckShape(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    return BadInput("a shape has {} axes, and the limit is {}", shape.size(), kMaxRank);
  }
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) return BadInput("shape {} has a negative extent", ToString(shape));
    if (extent > kMaxElements / count) {
      return BadInput("shape {} is over the limit of {} elements", ToString(shape), kMaxElements);
    }
    count *= std::max<int64_t>(extent, 1);
  }
  return OkStatus();
}

int64_t ElementCount(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string ToString(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

std::string ToString(const TensorType& type) { return Name(type.dtype) + ToString(type.shape); }

StatusOr<Shape> Broadcast(const Shape& a, const Shape& b) {
  Shape result = WithRank(a, b.size());
  const Shape other = WithRank(b, a.size());
  for (size_t axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) result[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != result[axis]) {
      return BadInput("shapes {} and {} do not broadcast", ToString(a), ToString(b));
    }
  }
  return result;
}

Shape WithRank(const Shape& shape, size_t rank) {
  Shape result(std::max(rank, shape.size()) - shape.size(), 1);
  result.insert(result.end(), shape.begin(), shape.end());
  return result;
}

Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = shape[axis] == 1 ? 0 : stride;
    stride *= shape[axis];
  }
  return strides;
}

std::optional<Shape> ReshapedStrides(const Shape& shape, const Shape& strides,
                                     const Shape& wanted) {
  Shape result(wanted.size());
  size_t source = shape.size();
  int64_t run = 1;  // Elements left in the current evenly spaced run.
  int64_t stride = 0;
  for (size_t axis = wanted.size(); axis-- > 0;) {
    if (wanted[axis] == 1) continue;
    while (run % wanted[axis] != 0) {
      if (shape[--source] == 1) continue;
      if (run == 1) stride = strides[source];
      if (strides[source] != stride * run) return std::nullopt;
      run *= shape[source];
    }
    result[axis] = stride;
    stride *= wanted[axis];
    run /= wanted[axis];
  }
  return result;
}

Shape Permuted(const Shape& values, const Shape& permutation) {
  Shape result = permutation;
  for (int64_t& entry : result) entry = values[entry];
  return result;
}

Shape Inverse(const Shape& permutation) {
  Shape result(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) result[permutation[axis]] = axis;
  return result;
}

Shape Iota(size_t count) {
  Shape result(count);
  std::iota(result.begin(), result.end(), 0);
  return result;
}

int64_t OffsetOf(const Shape& index, const Shape& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

Tensor::Tensor(TensorType type, std::string bytes)
    : type_(std::move(type)), bytes_(std::make_shared<const std::string>(std::move(bytes))) {
  HONE_CHECK(std::ssize(*bytes_) == type_.bytes());
}

Tensor Tensor::FromDoubles(const TensorType& type, const std::vector<double>& values) {
  return Converted(type, values);
}

Tensor Tensor::FromWholes(const TensorType& type, const Shape& values) {
  return Converted(type, values);
}

Tensor Tensor::Random(const Shape& shape, uint64_t seed, float low, float high) {
  const int64_t count = ElementCount(shape);
  std::string bytes(count * sizeof(float), '\0');
  // A plain congruential generator: the same values with every standard library, and quick enough
  // for a whole model's weights.
  uint64_t state = (seed + 1) * 0x9e3779b97f4a7c15U;
  state ^= state >> 29U;
  std::generate_n(reinterpret_cast<float*>(bytes.data()), count, [&] {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return low + (high - low) * 0x1p-24F * static_cast<float>(static_cast<int32_t>(state >> 40U));
  });
  return {{DType::kFloat32, shape}, std::move(bytes)};
}

double Tensor::Real(int64_t offset) const {
  double result = 0;
  WithStorageType(type_.dtype, [&]<typename T>(T) {
    const T value = reinterpret_cast<const T*>(bytes_->data())[offset];
    result = std::is_same_v<T, uint16_t> ? FromHalf(value) : static_cast<double>(value);
  });
  return result;
}

int64_t Tensor::Whole(int64_t offset) const {
  return type_.dtype == DType::kInt64 ? values<int64_t>()[offset] : Truncate(Real(offset));
}

std::vector<double> Tensor::ToDoubles() const {
  if (type_.dtype == DType::kFloat32) return {values<float>().begin(), values<float>().end()};
  std::vector<double> result(ElementCount(shape()));
  for (int64_t index = 0; index < std::ssize(result); ++index) result[index] = Real(index);
  return result;
}

Shape Tensor::ToWholes() const {
  Shape result(ElementCount(shape()));
  for (int64_t index = 0; index < std::ssize(result); ++index) result[index] = Whole(index);
  return result;
}

Tensor Tensor::Reinterpreted(TensorType type) const {
  HONE_CHECK(type.bytes() == type_.bytes());
  Tensor result = *this;
  result.type_ = std::move(type);
  return result;
}

Tensor Tensor::Reshaped(Shape shape) const {
  return Reinterpreted({type_.dtype, std::move(shape)});
}

Tensor Tensor::Gathered(const Shape& shape, const Shape& strides, int64_t start) const {
  const TensorType type = {type_.dtype, shape};
  std::string bytes(type.bytes(), '\0');
  WithStorageType(type_.dtype, [&]<typename T>(T) {
    const std::span<const T> source = values<T>();
    T* next = reinterpret_cast<T*>(bytes.data());
    const Shape outer(shape.begin(), shape.end() - (shape.empty() ? 0 : 1));
    const int64_t run = shape.empty() ? 1 : shape.back();
    const int64_t step = shape.empty() ? 0 : strides.back();
    ForEachOffset(outer, strides, [&](int64_t offset) {
      for (int64_t index = 0; index < run; ++index) *next++ = source[start + offset + index * step];
    });
  });
  return {type, std::move(bytes)};
}

}  // namespace hone
