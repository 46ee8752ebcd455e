// What a stage means, as plain loops in double. It shares no code with the templates.
#pragma once

#include <array>
#include <vector>

#include "compiler/graph/stage.h"
#include "compiler/reference/formula_reference.h"

namespace hone {

class StageReference {
 public:
  struct Element {
    double value;
    // How far a float32 kernel may be from `value`: kSumTolerance times the sum of the terms'
    // magnitudes (for a conv, Σ|x||w|), carried through the epilogue, plus the epilogue's rounding.
    // An integer conv's sum is exact, and its codes may differ only where they are near a half.
    double tolerance;
  };

  static constexpr double kSumTolerance = 0x1p-16;

  StageReference(Stage stage, const std::vector<Tensor>& inputs, Shape output_shape);

  // Costs one output's worth of arithmetic, so a large layer can be sampled.
  Element At(const Shape& index, double sum_tolerance = kSumTolerance) const;

  Tensor All() const;

 private:
  Scalar Combine(const Shape& index) const;
  Scalar Convolve(const Conv& conv, const Shape& at) const;
  Scalar PoolWindow(const Pool& pool, const Shape& at) const;
  Scalar ReduceAxes(const Reduce& reduce, const Shape& at) const;

  Stage stage_;
  Shape output_shape_;
  FormulaReference formulas_;
  std::array<Formula, 2> nudged_;  // The epilogue, down and up.
  // The prologue's values and the weights, both with channels last.
  std::vector<double> image_;
  std::vector<double> weights_;
};

}  // namespace hone
