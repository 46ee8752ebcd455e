// Sums, products and extremes along any axes. Vectors run along the input's innermost axis, and so
// do neighbouring threads. The slices of a group share the terms of an output.
#include <cmath>

#include "compiler/templates/collapse.h"
#include "compiler/templates/folding.h"
#include "compiler/templates/gpu/groups.h"
#include "compiler/templates/template.h"

namespace hone {
namespace {

class GpuReduction {
 public:
  struct Knobs {
    int64_t threads = 64;
    int64_t slices = 1;
  };

  static constexpr const char* kName = "gpu_reduction";
  static constexpr std::array<Knob<Knobs>, 2> kKnobs = {
      {{"threads", &Knobs::threads, 1, 1024}, {"slices", &Knobs::slices, 1, 1024}}};

  static bool Applies(const Workload& workload) {
    return std::holds_alternative<Reduce>(workload.stage().anchor);
  }

  GpuReduction(const Workload& workload, const Setting& setting)
      : setting_(setting),
        dtype_(workload.stage().accumulator),
        folding_(std::get<Reduce>(workload.stage().anchor).kind, dtype_, kGpuLanes),
        work_(workload, InputImage(workload.stage().anchor), LargestInput(workload)),
        inner_(static_cast<int>(work_.domain.size()) - 1),
        keeps_inner_(work_.workload.output.strides[inner_] != 0),
        items_(work_.domain),
        terms_(work_.domain.size(), 1) {
    items_.back() = CeilDiv(items_.back(), kGpuLanes);
    for (int axis = 0; axis <= inner_; ++axis) {
      if (work_.workload.output.strides[axis] == 0) std::swap(items_[axis], terms_[axis]);
    }
  }

  std::vector<Knobs> Space() const {
    std::vector<Knobs> space(1);
    Vary(space, &Knobs::threads, Shape{64, 256, 512});
    Vary(space, &Knobs::slices,
         [&](const Knobs& k) { return Doublings(1, k.threads, ElementCount(terms_)); });
    return space;
  }

  const char* Objection(const Knobs& k) const {
    if (Doublings(1, k.slices).back() != k.slices || k.threads % k.slices != 0)
      return "the slices must be a power of two that divides the threads";
    return GroupsOf(k).Objection(setting_.target.gpu);
  }

  Cost Estimate(const Knobs& k) const {
    const auto steps = static_cast<double>(CeilDiv(ElementCount(terms_), k.slices));
    const auto side_by_side = static_cast<double>(keeps_inner_ ? k.threads / k.slices : k.slices);
    const double bytes = steps * static_cast<double>(k.threads * kGpuLanes * SizeOf(dtype_));
    const Stage& stage = work_.workload.stage();
    return EstimateGroups(
        {.groups = GroupsOf(k),
         .registers = 32,
         .instructions = steps * (10 + 4 * OperationCount(stage.prologue)) +
                         4 * OperationCount(stage.epilogue) + 30 + 20 * SlicesOf(k).Barriers(),
         .near_bytes = bytes * std::max(1.0, 8 / side_by_side),
         .far_bytes = bytes,
         .round_trips = 1 + std::ceil(steps / 4),
         .barriers = SlicesOf(k).Barriers()},
        setting_);
  }

  Implementation Generate(const Knobs& k) const {
    return {{{GroupsOf(k).MakePhase("reduce", work_.workload, [&](Builder& b, const Expr& group) {
      EmitGroup(b, k, group);
    })}}};
  }

 private:
  Slices SlicesOf(const Knobs& k) const {
    return {k.slices, keeps_inner_ ? k.threads / k.slices : 1};
  }
  Groups GroupsOf(const Knobs& k) const {
    return {CeilDiv(ElementCount(items_), k.threads / k.slices), k.threads,
            SlicesOf(k).LocalBytes(k.threads, 1, dtype_)};
  }

  Expr Term(Builder& b, const Point& origin, const Expr& number, int64_t largest) const {
    const Expr real = b.Let(Below(number, ElementCount(terms_), largest));
    Point at = Unflatten(b, b.Let(Select(real, number, 0)), terms_);
    at.back() = at.back() * kGpuLanes;
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = b.Let(at[axis] + origin[axis]);
    const Expr count = b.Let(LanesIf(real, at.back(), work_.domain.back(), 0));
    return folding_.First(
        count,
        Site::Prologue(b, work_.workload, kGpuLanes, at, inner_).Value(Point(at.size()), count));
  }

  void EmitGroup(Builder& b, const Knobs& k, const Expr& group) const {
    const int64_t items = k.threads / k.slices;
    const Expr slice = SlicesOf(k).Own(b, k.threads);
    const Expr item =
        b.Let(group * items + (keeps_inner_ ? b.thread() % items : b.thread() / k.slices));
    const Expr real = b.Let(Below(item, ElementCount(items_), GroupsOf(k).count * items - 1));
    Point origin = Unflatten(b, b.Let(Select(real, item, 0)), items_);
    origin.back() = b.Let(origin.back() * kGpuLanes);
    const int64_t steps = CeilDiv(ElementCount(terms_), k.slices);
    const auto term = [&](const Expr& step) {
      return std::vector{Term(b, origin, b.Let(step * k.slices + slice), steps * k.slices - 1)};
    };
    const Expr result = folding_.Fold(b, {0, steps}, 1, term, steps)[0];
    const auto combine = [&](const Expr& sofar, const Expr& next) {
      return folding_.Combine(b, sofar, next);
    };
    SlicesOf(k).Fold(b, k.threads, {result}, combine);
    b.If(And(real, Equal(slice, 0)), [&] {
      if (!keeps_inner_) {
        b.Set(result, combine(result, Pick(result, result, {2, 3, 0, 1})));
        b.Set(result, combine(result, Pick(result, result, {1, 0, 3, 2})));
      }
      const Expr count =
          keeps_inner_
              ? b.Let(ActiveLanes(origin.back(), work_.domain.back(), kGpuLanes, kGpuLanes))
              : 1;
      Site::Epilogue(b, work_.workload, kGpuLanes, origin, inner_)
          .Store(Point(origin.size()), count, result);
    });
  }

  const Setting& setting_;
  const DType dtype_;
  const Folding folding_;
  const Collapsed work_;
  const int inner_;
  const bool keeps_inner_;
  // The extents of what is kept and of what is reduced, in vectors along the innermost axis.
  Shape items_;
  Shape terms_;
};

}  // namespace

Template GpuReductionTemplate() { return TemplateFor<GpuReduction>::Get(); }

}  // namespace hone
