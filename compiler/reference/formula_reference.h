// What a formula means: floats in double, and whole numbers exactly.
#pragma once

#include <vector>

#include "compiler/graph/formula.h"

namespace hone {

struct Scalar {
  double real = 0;
  int64_t whole = 0;  // Also a bool. `real` is then the nearest double.
  // The size of the largest value on the way here, which bounds the rounding.
  double magnitude = 0;
};

// `op` on arguments of type `dtype`. It takes two at most.
Scalar Operate(Formula::Op op, DType dtype, const Scalar& a, const Scalar& b);

Tensor ToTensor(const TensorType& type, const std::function<Scalar(const Shape& index)>& element);

class FormulaReference {
 public:
  // Formulas will be evaluated at indices of `rank` axes.
  FormulaReference(std::vector<Tensor> inputs, size_t rank);

  Scalar Evaluate(const Formula& formula, const Shape& index, const Scalar& result = {}) const;

 private:
  Scalar LookUp(const Formula& formula, const Shape& index) const;

  std::vector<Tensor> inputs_;
  std::vector<Shape> strides_;
};

}  // namespace hone
