// A formula over tensors of any strides. Vectors run along the output's innermost axis.
#include <algorithm>

#include "compiler/templates/blocking.h"
#include "compiler/templates/collapse.h"
#include "compiler/templates/template.h"

namespace hone {
namespace {

class Elementwise {
 public:
  struct Knobs {};

  static constexpr const char* kName = "elementwise";
  static constexpr std::array<Knob<Knobs>, 0> kKnobs = {};

  static bool Applies(const Workload& workload) { return workload.stage().elementwise(); }

  // A lookup names its axes, so they stay as they are.
  Elementwise(const Workload& workload, const Setting& setting)
      : workload_(workload.stage().epilogue.Uses(Formula::Op::kAt)
                      ? workload
                      : Collapsed(workload, workload.output.shape, workload.output).workload),
        order_(MemoryOrder(workload_.output)),
        setting_(setting),
        lanes_(setting.target.lanes()),
        operations_(OperationCount(workload.stage().epilogue)) {}

  static std::vector<Knobs> Space() { return {{}}; }
  static const char* Objection(const Knobs& /*k*/) { return nullptr; }

  Cost Estimate(const Knobs& /*k*/) const {
    const Shape extents = Permuted(workload_.output.shape, order_);
    const int64_t vectors =
        ElementCount(extents) / extents.back() * CeilDiv(extents.back(), lanes_);
    const auto strided = std::ranges::count_if(
        workload_.inputs, [&](const Operand& input) { return input.strides[order_.back()] > 1; });
    return {.arithmetic = static_cast<double>(vectors) *
                          (2 + operations_ + static_cast<double>(2 * strided * lanes_)) /
                          setting_.threads};
  }

  Implementation Generate(const Knobs& /*k*/) const {
    // An item is a run along the innermost axis, or several whole ones. On a GPU it is one vector,
    // and has a thread to itself.
    const bool gpu = setting_.target.isa->gpu();
    const int64_t item_floats = gpu ? lanes_ : 1024;
    const Shape extents = Permuted(workload_.output.shape, order_);
    Shape item(extents.size(), 1);
    item.back() = item_floats;
    if (item.size() > 1)
      item.rbegin()[1] = std::max<int64_t>(1, item_floats / RoundUp(extents.back(), lanes_));
    Shape grid(extents.size());
    std::ranges::transform(extents, item, grid.begin(), CeilDiv);
    const int64_t weight = 1 + static_cast<int64_t>(operations_) / 16;
    const int64_t parts =
        gpu ? ElementCount(grid)
            : StreamingParts(setting_, ElementCount(grid), ElementCount(extents) * weight);
    return {{{MakePhase(
        "elementwise", workload_.inputs.size(), parts, [&](Builder& b, const Expr& part) {
          if (gpu) return EmitItem(b, Unflatten(b, part, grid), item);
          const Range items = Share(b, part, parts, ElementCount(grid));
          b.For(items.begin, items.end,
                [&](const Expr& index) { EmitItem(b, Unflatten(b, index, grid), item); });
        })}}};
  }

 private:
  void EmitItem(Builder& b, const Point& place, const Shape& item) const {
    const Shape& shape = workload_.output.shape;
    Point origin(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis)
      origin[order_[axis]] = b.Let(place[axis] * item[axis]);
    if (shape.size() == 1 || item.rbegin()[1] == 1) return EmitRun(b, origin, item.back());
    const int64_t rows = order_.rbegin()[1];
    const Expr first = origin[rows];
    b.For(first, Min(first + item.rbegin()[1], shape[rows]), [&](const Expr& row) {
      origin[rows] = row;
      EmitRun(b, origin, item.back());
    });
  }

  void EmitRun(Builder& b, const Point& origin, int64_t run) const {
    const auto axis = static_cast<int>(order_.back());
    const int64_t extent = workload_.output.shape[axis];
    const Site site = Site::Epilogue(b, workload_, lanes_, origin, axis);
    constexpr int64_t kBytesAhead = 1024;
    const Expr output = AddressIn(b, workload_, static_cast<int>(workload_.inputs.size()), origin);
    const Expr vectors =
        run == lanes_ ? 1 : (Min(extent - origin[axis], run) + (lanes_ - 1)) / lanes_;
    b.For(vectors, [&](const Expr& vector) {
      Point step(origin.size());
      step[axis] = vector * lanes_;
      // Bytes fill a line so slowly that a core would wait for each that another core has read.
      if (SizeOf(workload_.output.dtype) == 1 && !setting_.target.isa->gpu())
        b.Prefetch(output + step[axis] + kBytesAhead, Use::kWrite);
      site.Store(step, b.Let(ActiveLanes(origin[axis] + step[axis], extent, lanes_, lanes_)));
    });
  }

  const Workload workload_;
  const Shape order_;
  const Setting& setting_;
  const int lanes_;
  const double operations_;
};

}  // namespace

Template ElementwiseTemplate() { return TemplateFor<Elementwise>::Get(); }

}  // namespace hone
