// The matrices of Winograd's minimal filtering, and code that applies them.
#pragma once

#include <vector>

#include "compiler/templates/access.h"

namespace hone {

using Matrix = std::vector<std::vector<double>>;

// Beyond this many points along each axis, float32 error grows too large. The errors of two axes
// multiply, so one that is transformed alone may have one more. Ten would more than double the
// error on inputs with a large mean.
inline constexpr int64_t kMaxWinogradPoints = 8;
inline constexpr int64_t kMaxPointsAlone = 9;

// F(tile, kernel) in one dimension: y = output * ((filter * g) . (input * d)), where d has
// tile + kernel - 1 values. A tile of 1 is the plain dot product.
struct ToomCook {
  ToomCook(int64_t tile, int64_t kernel);

  Matrix input;
  Matrix filter;
  Matrix output;
  // All points, in groups whose rows of `filter` are cheapest to apply together.
  std::vector<Shape> pairs;
};

// matrix * values. The points come in pairs of opposite sign, and the code shares their sums.
// Without `fused`, it uses no multiply-add, so that every machine rounds alike.
std::vector<Expr> Multiply(Builder& b, const Matrix& matrix, std::vector<Expr> values,
                           bool fused = true);

}  // namespace hone
