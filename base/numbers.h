#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <vector>

namespace hone {

inline constexpr int64_t kCacheLineBytes = 64;

constexpr int64_t CeilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return CeilDiv(value, multiple) * multiple;
}

// The median of any range of numbers, or 0 if it is empty.
template <typename Range>
double Median(const Range& range) {
  std::vector<double> values(range.begin(), range.end());
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

inline double Gflops(double flops, double seconds) {
  return seconds > 0 ? flops / seconds / 1e9 : 0;
}

inline double MonotonicSeconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace hone
