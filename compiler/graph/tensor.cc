#include "compiler/graph/tensor.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

namespace hone {
namespace {

struct DTypeInfo {
  DType dtype;
  const char* name;
};

constexpr std::array<DTypeInfo, 7> kDTypes = {{{DType::kFloat32, "float32"},
                                               {DType::kUint8, "uint8"},
                                               {DType::kInt8, "int8"},
                                               {DType::kInt32, "int32"},
                                               {DType::kInt64, "int64"},
                                               {DType::kBool, "bool"},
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
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kFloat64:
      return visit(double{});
  }
}

}  // namespace

std::optional<DType> DTypeFromCode(int code) {
  for (const DTypeInfo& info : kDTypes) {
    if (static_cast<int>(info.dtype) == code) return info.dtype;
  }
  return std::nullopt;
}

int64_t SizeOf(DType dtype) {
  int64_t size = 0;
  WithStorageType(dtype, [&](auto zero) { size = sizeof(zero); });
  return size;
}

std::string Name(DType dtype) { return std::ranges::find(kDTypes, dtype, &DTypeInfo::dtype)->name; }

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

int64_t OffsetOf(const Shape& index, const Shape& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

Tensor::Tensor(TensorType type, std::string bytes)
    : type_(std::move(type)), bytes_(std::make_shared<const std::string>(std::move(bytes))) {
  HONE_CHECK(std::ssize(*bytes_) == type_.bytes());
}

Tensor Tensor::FromDoubles(const TensorType& type, const std::vector<double>& values) {
  std::string bytes(values.size() * SizeOf(type.dtype), '\0');
  WithStorageType(type.dtype, [&]<typename T>(T) {
    std::ranges::transform(values, reinterpret_cast<T*>(bytes.data()),
                           [](double value) { return static_cast<T>(value); });
  });
  return {type, std::move(bytes)};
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

std::vector<double> Tensor::ToDoubles() const {
  std::vector<double> result;
  WithStorageType(type_.dtype,
                  [&]<typename T>(T) { result.assign(values<T>().begin(), values<T>().end()); });
  return result;
}

Tensor Tensor::Reshaped(Shape shape) const {
  HONE_CHECK(ElementCount(shape) == ElementCount(type_.shape));
  Tensor result = *this;
  result.type_.shape = std::move(shape);
  return result;
}

Tensor Tensor::Gathered(const Shape& shape, const Shape& strides, int64_t start) const {
  const TensorType type = {type_.dtype, shape};
  std::string bytes(type.bytes(), '\0');
  WithStorageType(type_.dtype, [&]<typename T>(T) {
    const std::span<const T> source = values<T>();
    T* next = reinterpret_cast<T*>(bytes.data());
    ForEachOffset(shape, strides, [&](int64_t offset) { *next++ = source[start + offset]; });
  });
  return {type, std::move(bytes)};
}

}  // namespace hone
