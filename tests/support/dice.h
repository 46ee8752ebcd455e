#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace hone {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  // Both ends included.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool OneIn(int64_t count) { return Between(1, count) == 1; }

  template <typename Range>
  auto Pick(const Range& range) {
    return *(std::begin(range) + Between(0, std::ssize(range) - 1));
  }
  int64_t Pick(std::initializer_list<int64_t> values) {
    return Pick<std::initializer_list<int64_t>>(values);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace hone
