// How every template reads its input through the prologue and writes through the epilogue.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "compiler/kernel/builder.h"
#include "compiler/kernel/kernel.h"
#include "compiler/program/workload.h"

namespace hone {

using ir::Builder;
using ir::Expr;
using Use = ir::Prefetch::Use;

inline constexpr int64_t kFloatBytes = sizeof(float);
inline constexpr int64_t kLineFloats = kCacheLineBytes / kFloatBytes;

// An index for each axis of a tensor.
using Point = std::vector<Expr>;

// A phase of a kernel with `inputs` inputs. `body` gets the builder and the part's number.
Phase MakePhase(std::string name, size_t inputs, int64_t parts,
                const std::function<void(Builder&, const Expr&)>& body);

// The memory that a kernel's phases share.
Expr SharedMemory(const Builder& b, const Workload& workload);

// Where an element of an input is. The number after the last input's is the output's.
Expr AddressIn(const Builder& b, const Workload& workload, int argument, const Point& at);

// The first input of the prologue. That of an integer conv has its codes.
int ImageInput(const Workload& workload);
// The code that stands for zero in an integer conv, as an index.
bool HasZeroPoint(const Workload& workload);
Expr ZeroPoint(Builder& b, const Workload& workload);

// Between float32 and a narrow float, on a target that has one.
Expr ToType(const Expr& vector, DType dtype);

struct Range {
  Expr begin, end;
};

// The most pieces that a knob may ask for, so that Share stays within 32 bits. More pieces than
// there is work for means one each.
inline constexpr int64_t kMany = int64_t{1} << 15;

// Piece `index` of `total` items cut into `pieces` nearly equal runs.
Range Share(Builder& b, const Expr& index, int64_t pieces, int64_t total);

// The indices along axes of the given extents, from outermost to innermost, for a flat index.
Point Unflatten(Builder& b, const Expr& flat, const Shape& extents);

// How many lanes are inside `extent` from `start`, given that starts stay in multiples of `step`.
Expr ActiveLanes(const Expr& start, int64_t extent, int64_t step, int lanes);

// Covers `extent` elements. `body` gets where each vector starts, and its count of lanes.
void ForEachVector(Builder& b, int64_t extent, int lanes,
                   const std::function<void(const Expr&, int64_t)>& body);

// Whether a position is inside a window's input. Constant if no position up to `last` is outside.
Expr IsInside(const Window& window, const Expr& position, int64_t last);

// Vector operations in a formula, for cost estimates.
double OperationCount(const Formula& formula);

// A heavy formula is one long chain. This many, side by side, keep a core's units busy.
inline constexpr int64_t kChainsTogether = 6;

// All the lanes combined, in every lane.
Expr AcrossLanes(Builder& b, Expr vector,
                 const std::function<Expr(const Expr&, const Expr&)>& combine);

// A formula and its operands, placed at an origin. Vectors run along one axis.
class Site {
 public:
  static Site Prologue(Builder& b, const Workload& workload, int lanes, const Point& origin,
                       int axis = kChannelAxis);
  static Site Epilogue(Builder& b, const Workload& workload, int lanes, const Point& origin,
                       int axis = kChannelAxis);

  // Too much code to repeat for each of a tile's sums.
  bool heavy() const { return OperationCount(*formula_) > 8; }

  // The formula at origin + `step`. Only the first `count` lanes mean anything. With a
  // lookup in it, steps may only be along the vectors' axis.
  Expr Value(const Point& step, const Expr& count, const Expr& result = 0) const;
  // Stores Value(...) to the output.
  void Store(const Point& step, const Expr& count, const Expr& result = 0) const;
  void Write(const Point& step, const Expr& count, const Expr& value) const;
  // Asks early for `elements` along the vectors' axis, in each operand that varies from pixel to
  // pixel. Writing a line that another core has read costs far more than reading it.
  void Prefetch(const Point& step, int64_t elements) const;

 private:
  struct Evaluation;

  // A kAt. Positions that all lanes share are read once, and are part of its origin.
  struct Lookup {
    struct Axis {
      int positions;
      int64_t extent;
      int64_t stride;
    };
    Expr origin;
    Shape strides;
    std::vector<Axis> varying = {};
  };

  Site(Builder& b, const Workload& workload, const Formula& formula, int lanes, const Point& origin,
       int axis);
  void BindLookups(const Formula& formula, const Point& origin);
  Expr LoadInput(int input, const Evaluation& evaluation) const;
  Expr LookUp(const Lookup& lookup, const Evaluation& evaluation) const;
  void Bind(int argument, const Point& origin);
  const Operand& operand(int argument) const;
  int output() const { return static_cast<int>(workload_->inputs.size()); }
  Expr Address(int argument, const Point& step) const;
  Expr Emit(const Formula& formula, Evaluation& evaluation) const;

  Builder* b_;
  const Workload* workload_;
  const Formula* formula_;
  int lanes_;
  int axis_;
  std::map<int, Expr> origins_;
  std::map<const Formula*, Lookup> lookups_;
};

}  // namespace hone
