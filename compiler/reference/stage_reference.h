// What a stage means, as plain loops in double. It shares no code with the templates.
#pragma once

#include <vector>

#include "compiler/graph/stage.h"
#include "compiler/graph/tensor.h"

namespace hone {

class StageReference {
 public:
  struct Element {
    double value;
    // How far a float32 kernel may be from `value`: kSumTolerance times the sum of the terms'
    // magnitudes (for a conv, Σ|x||w|), carried through the epilogue, plus the epilogue's rounding.
    double tolerance;
  };

  static constexpr double kSumTolerance = 0x1p-16;

  StageReference(Stage stage, const std::vector<Tensor>& inputs, Shape output_shape);

  // Costs one output's worth of arithmetic, so a large layer can be sampled.
  Element At(const Shape& index) const;

  // Every output's value, in row-major order.
  std::vector<double> All() const;

 private:
  struct Array {
    std::vector<double> values;
    Shape strides;
  };
  struct Sum {
    double value = 0;
    double magnitude = 0;
  };

  Sum Evaluate(const Formula& formula, const Shape& index, double result) const;
  Sum Reduce(const Shape& index) const;
  Sum Convolve(const Conv& conv, const Shape& at) const;
  Sum PoolWindow(const Pool& pool, const Shape& at) const;

  Stage stage_;
  Shape output_shape_;
  std::vector<Array> inputs_;
  // The prologue's values and the weights, both with channels last.
  std::vector<double> image_;
  std::vector<double> weights_;
};

}  // namespace hone
