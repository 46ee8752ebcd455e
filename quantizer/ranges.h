// From the values that a tensor took to the scale and zero point of its codes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace hone {

enum class Calibration : uint8_t { kMinMax, kPercentile, kEntropy };

// It always holds zero, which padding needs a code for.
struct ValueRange {
  double low = 0;
  double high = 0;

  // Returns false for a value that is not finite.
  bool Cover(std::span<const float> values);
  // Of uint8 codes.
  float scale() const;
  int zero_point() const;
};

// Of the sizes of positive and of negative values. Zeros are exact in any range, and do not count.
class Histogram {
 public:
  explicit Histogram(const ValueRange& range);

  void Add(std::span<const float> values);
  // It leaves out at most 100 - `percent` in a hundred values, half of those at each end.
  ValueRange Percentile(double percent) const;
  // The range whose codes lose the least information, by Kullback-Leibler divergence.
  ValueRange LeastDivergent() const;

 private:
  ValueRange Clipped(int64_t negative_bins, int64_t positive_bins) const;

  ValueRange range_;
  double bin_width_;
  std::vector<double> negative_;
  std::vector<double> positive_;
};

}  // namespace hone
