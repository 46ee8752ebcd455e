#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"

namespace hone {

// The numbers are ONNX's, and are also used in the module ABI and on the wire.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kInt16 = 5,  // Only inside kernels, as kBfloat16 is.
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  // Only stored and converted. Arithmetic on it is done in float32.
  kFloat16 = 10,
  kFloat64 = 11,
  kBfloat16 = 16,
};

// Nothing for a type that no tensor may have.
std::optional<DType> DTypeFromCode(int code);
int64_t SizeOf(DType dtype);
std::string Name(DType dtype);
bool IsFloat(DType dtype);

// The nearest float16, as bits, and back.
uint16_t ToHalf(double value);
double FromHalf(uint16_t bits);

// Cuts off the fraction. NaN and what is out of range become the lowest value.
int64_t Truncate(double value);

using Shape = std::vector<int64_t>;

inline constexpr int kMaxRank = 8;
inline constexpr int64_t kMaxElements = int64_t{1} << 31;

// Refuses negative extents, and ranks or sizes beyond the limits above.
Status CheckShape(const Shape& shape);
int64_t ElementCount(const Shape& shape);
std::string ToString(const Shape& shape);

// The shape that two shapes broadcast to, by NumPy's rule.
StatusOr<Shape> Broadcast(const Shape& a, const Shape& b);

// `shape` with leading ones up to `rank`.
Shape WithRank(const Shape& shape, size_t rank);

// Row-major strides in elements. Here and everywhere, an axis of extent 1 has stride 0, which makes
// equal layouts compare equal and broadcasting free.
Shape DenseStrides(const Shape& shape);

// The strides that show the elements of `shape` and `strides` as `wanted`, if there are any.
std::optional<Shape> ReshapedStrides(const Shape& shape, const Shape& strides, const Shape& wanted);

// `values` in the order of `permutation`, and the permutation that undoes one.
Shape Permuted(const Shape& values, const Shape& permutation);
Shape Inverse(const Shape& permutation);
// 0, 1, and so on.
Shape Iota(size_t count);

int64_t OffsetOf(const Shape& index, const Shape& strides);

// Calls visit(index) for each index of `shape`, in row-major order.
template <typename Visit>
void ForEachIndex(const Shape& shape, Visit visit) {
  Shape index(shape.size());
  for (int64_t left = ElementCount(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

// Calls visit(offset) for each index of `shape`, in row-major order.
template <typename Visit>
void ForEachOffset(const Shape& shape, const Shape& strides, Visit visit) {
  Shape index(shape.size());
  int64_t offset = 0;
  for (int64_t left = ElementCount(shape); left > 0; --left) {
    visit(offset);
    for (size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;
  // The axis, if any, whose extent depends on the data. `shape` then holds its upper bound.
  std::optional<int> bounded_axis = std::nullopt;

  int64_t bytes() const { return ElementCount(shape) * SizeOf(dtype); }
  bool operator==(const TensorType&) const = default;
};

std::string ToString(const TensorType& type);

// Immutable, dense, row-major data. Copies share it.
class Tensor {
 public:
  Tensor(TensorType type, std::string bytes);

  template <typename T>
  static Tensor Of(DType dtype, Shape shape, const std::vector<T>& values) {
    return {{dtype, std::move(shape)},
            std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T))};
  }
  // Values convert as in a Cast. `values` may be one for all.
  static Tensor FromDoubles(const TensorType& type, const std::vector<double>& values);
  static Tensor FromWholes(const TensorType& type, const Shape& values);
  // Seeded float32 values, uniform between `low` and `high`.
  static Tensor Random(const Shape& shape, uint64_t seed, float low = -1, float high = 1);

  const TensorType& type() const { return type_; }
  const Shape& shape() const { return type_.shape; }
  const std::string& bytes() const { return *bytes_; }

  template <typename T>
  std::span<const T> values() const {
    HONE_CHECK(sizeof(T) == SizeOf(type_.dtype));
    return {reinterpret_cast<const T*>(bytes_->data()), bytes_->size() / sizeof(T)};
  }
  // One element of any type. A whole number is exact, and a fraction is cut off.
  double Real(int64_t offset) const;
  int64_t Whole(int64_t offset) const;
  std::vector<double> ToDoubles() const;
  Shape ToWholes() const;

  Tensor Reshaped(Shape shape) const;
  // The same bytes as another type.
  Tensor Reinterpreted(TensorType type) const;
  // A dense copy of the elements found by walking `shape` with `strides`, from `start`.
  Tensor Gathered(const Shape& shape, const Shape& strides, int64_t start = 0) const;

 private:
  TensorType type_;
  std::shared_ptr<const std::string> bytes_;
};

}  // namespace hone
