#pragma once

#include <cstdint>

namespace hone {

// Whether a Slice runs back to the start. As in ONNX Runtime, which converters rely on, the largest
// number stands for the end in either direction.
inline bool RunsToStart(int64_t end, int64_t step) {
  return step < 0 && (end == INT32_MAX || end == INT64_MAX);
}

}  // namespace hone
