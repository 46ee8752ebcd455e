#pragma once

#include <memory>
#include <span>
#include <vector>

#include "tuner/features.h"

namespace hone {

struct Sample {
  Features features;
  float label;
  float weight;
};

// Boosted trees, through XGBoost's C API. It uses one thread, because XGBoost's others would go on
// spinning while candidates are timed.
class CostModel {
 public:
  void Train(std::span<const Sample> samples);
  // Zeros until it has been trained.
  std::vector<float> Predict(std::span<const Features> rows) const;
  // Changes whenever predictions do.
  int version() const { return version_; }

 private:
  std::shared_ptr<void> booster_;
  int version_ = 0;
};

}  // namespace hone
