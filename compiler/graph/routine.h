#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/graph/tensor.h"

namespace hone {

// An algorithm whose order of work depends on the data, so that no formula fuses with it. Its
// operands are dense, and have the shapes given here. A count is an int64 scalar, which is moved
// into the range that makes sense. So a routine is safe on any data.
struct Routine {
  // The numbers are on the wire.
  enum class Kind : uint8_t {
    // From values [A, N, B] and how many of the N count, to the int64 positions [A, K, B] of the
    // first K in order. A NaN is above all numbers, and ties go to the lower position. Positions
    // past the count are 0.
    kLargest = 1,
    kSmallest = 2,
    // Non-maximum suppression. From float32 boxes [B, N, 4], each a low and a high corner; scores
    // [B, C, N]; how many of the N count; how many to keep of each class, up to K; the largest
    // overlap allowed; and optionally the score to exceed. To int64 [B * C * K + 1, 3]: rows of
    // batch, class and box, then anything, and as the very last element the count of those rows.
    kSuppress = 3,
    // From bools [N] to int32 [N + 1]: the positions of the true ones, then anything, and last
    // their count.
    kCompact = 4,
    // From rows [N, B], int64 positions [M] and updates [M, B], to the rows with each update
    // applied in turn. One whose position is outside the rows is skipped. NaNs are passed on.
    kScatter = 5,
    kScatterAdd = 6,
    kScatterMul = 7,
    kScatterMax = 8,
    kScatterMin = 9,
  };
  // The inputs of kSuppress.
  enum SuppressInput : uint8_t { kBoxes, kScores, kBoxCount, kMostKept, kMostOverlap, kLeastScore };

  Kind kind = Kind::kLargest;

  bool ranks() const { return kind == Kind::kLargest || kind == Kind::kSmallest; }
  bool scatters() const { return kind >= Kind::kScatter; }

  bool operator==(const Routine&) const = default;
};

// Refuses operands that are not as above.
Status CheckRoutine(const Routine& routine, const std::vector<TensorType>& inputs,
                    const TensorType& output);

std::string ToString(const Routine& routine);

}  // namespace hone
