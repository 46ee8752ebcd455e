// Depthwise convs and pools. Neighbouring threads take neighbouring vectors of channels.
#include <bit>
#include <cmath>
#include <map>

#include "compiler/templates/folding.h"
#include "compiler/templates/gpu/conv_access.h"
#include "compiler/templates/taps.h"
#include "compiler/templates/template.h"

namespace hone {
namespace {

class GpuSliding {
 public:
  struct Knobs {
    // A thread's outputs, with their taps unrolled. 0 columns are one output, in a loop over taps.
    int64_t rows = 1;
    int64_t columns = 0;
    int64_t threads = 64;
    int64_t slices = 1;  // Threads that share that loop.
  };

  static constexpr const char* kName = "gpu_sliding";
  static constexpr std::array<Knob<Knobs>, 4> kKnobs = {{{"rows", &Knobs::rows, 1, 4},
                                                         {"columns", &Knobs::columns, 0, 8},
                                                         {"threads", &Knobs::threads, 1, 512},
                                                         {"slices", &Knobs::slices, 1, 256}}};

  static bool Applies(const Workload& workload) {
    return std::holds_alternative<Pool>(workload.stage().anchor) ||
           (workload.conv() != nullptr && workload.conv()->depthwise());
  }

  GpuSliding(const Workload& workload, const Setting& setting)
      : workload_(workload),
        setting_(setting),
        pool_(std::get_if<Pool>(&workload.stage().anchor)),
        h_(pool_ != nullptr ? pool_->height : workload.conv()->height),
        w_(pool_ != nullptr ? pool_->width : workload.conv()->width),
        shape_(workload.output.shape),
        taps_(h_.kernel * w_.kernel),
        vectors_(CeilDiv(shape_[kChannelAxis], kGpuLanes)) {}

  std::vector<Knobs> Space() const {
    Shape columns = Doublings(1, 4, shape_[kWidthAxis]);
    columns.push_back(0);
    std::vector<Knobs> space(1);
    Vary(space, &Knobs::columns, columns);
    Vary(space, &Knobs::rows, Doublings(1, 4, shape_[kHeightAxis]));
    Vary(space, &Knobs::threads, Shape{64, 128, 256});
    Vary(space, &Knobs::slices, [&](const Knobs& k) { return Doublings(1, k.threads / 2, taps_); });
    return space;
  }

  const char* Objection(const Knobs& k) const {
    constexpr int64_t kMostUnrolledTaps = 200;
    if (k.columns == 0 ? k.rows > 1 : k.slices > 1)
      return "a tile's taps are unrolled, and a loop's are sliced";
    if (k.columns > 0 && (taps_ > 49 || k.rows * k.columns * taps_ > kMostUnrolledTaps))
      return "unrolling the taps would make too much code";
    if (!std::has_single_bit(static_cast<uint64_t>(k.slices)) || k.threads % k.slices != 0)
      return "the slices must be a power of two that divides the threads";
    return GroupsOf(k).Objection(setting_.target.gpu);
  }

  Cost Estimate(const Knobs& k) const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const auto inputs = [&](const Window& window, int64_t count) {
      return real(std::min((count - 1) * window.stride + window.span(), count * window.kernel));
    };
    const double outputs = real(k.rows * Columns(k));
    const double taps = real(CeilDiv(taps_, k.slices));
    const double loads = k.columns == 0 ? taps : inputs(h_, k.rows) * inputs(w_, k.columns);
    const double weight_loads = pool_ != nullptr ? 0 : taps;
    const double vector_bytes = real(k.threads * kGpuLanes * kFloatBytes);
    const double items = real(k.threads / k.slices);
    return EstimateGroups(
        {.groups = GroupsOf(k),
         .registers = 24 + 4 * outputs + (k.columns == 0 ? 8 : 2 * std::min(48.0, loads + taps)),
         .instructions = 4 * outputs * (taps + 3 + OperationCount(workload_.stage().epilogue)) +
                         loads * (k.columns == 0 ? 12 : 3) +
                         loads * 4 * (OperationCount(workload_.stage().prologue) - 1) +
                         weight_loads + 30,
         .local_bytes = 2 * real(GroupsOf(k).local_bytes),
         // A load takes a whole sector of two vectors.
         .near_bytes = vector_bytes * (loads + weight_loads + outputs) * (items < 2 ? 2 : 1),
         .far_bytes = vector_bytes * (loads / 2 + outputs),
         .round_trips = 1 + std::ceil(loads / (k.columns == 0 ? 4 : 16)),
         .barriers = SlicesOf(k).Barriers()},
        setting_);
  }

  Implementation Generate(const Knobs& k) const {
    Kernel kernel = {
        {GroupsOf(k).MakePhase(pool_ != nullptr ? "pool" : "depthwise", workload_,
                               [&](Builder& b, const Expr& group) { EmitGroup(b, k, group); })}};
    if (pool_ != nullptr) return {std::move(kernel)};
    return WeightMatrix(workload_, false).With(std::move(kernel), workload_);
  }

 private:
  static int64_t Columns(const Knobs& k) { return std::max<int64_t>(1, k.columns); }
  static Slices SlicesOf(const Knobs& k) { return {k.slices, k.threads / k.slices}; }
  Shape Grid(const Knobs& k) const {
    return {shape_[kBatchAxis], CeilDiv(shape_[kHeightAxis], k.rows),
            CeilDiv(shape_[kWidthAxis], Columns(k)), vectors_};
  }
  Groups GroupsOf(const Knobs& k) const {
    return {CeilDiv(ElementCount(Grid(k)), k.threads / k.slices), k.threads,
            SlicesOf(k).LocalBytes(k.threads, 1)};
  }
  bool Averages() const { return pool_ != nullptr && pool_->kind != Pool::Kind::kMax; }
  Expr Neutral() const {
    return ir::Constant(pool_ == nullptr || Averages() ? 0 : -INFINITY, kGpuLanes,
                        workload_.stage().accumulator);
  }

  // The input at a row and a column, for the thread whose first output is `origin`.
  Expr Read(Builder& b, const Knobs& k, const Point& origin, const Expr& y, const Expr& x,
            const Expr& real) const {
    const auto is_inside = [&](const Window& window, const Expr& position, int64_t tile) {
      return IsInside(window, position,
                      window.Source(RoundUp(window.output(), tile) - 1, window.kernel - 1));
    };
    const Expr inside =
        b.Let(And(real, And(is_inside(h_, y, k.rows), is_inside(w_, x, Columns(k)))));
    const Expr& channel = origin[kChannelAxis];
    Expr value = ReadPadded(b, workload_, {origin[kBatchAxis], channel, y, x},
                            b.Let(LanesIf(inside, channel, shape_[kChannelAxis], 0)));
    return pool_ == nullptr || Averages() ? value : b.Let(Select(inside, value, Neutral()));
  }

  Expr Weight(Builder& b, const Point& origin, const Expr& tap) const {
    if (pool_ != nullptr) return 0;
    const WeightMatrix weights(workload_, false);
    return b.Let(
        ir::Load(weights.Start(b, workload_, 0) + tap * weights.pitch() + origin[kChannelAxis],
                 {kGpuLanes}));
  }

  Expr Combine(const Expr& value, const Expr& weight, const Expr& sofar) const {
    if (pool_ == nullptr) return MulAdd(value, weight, sofar);
    return Averages() ? sofar + value : Max(value, sofar);
  }

  // Each input is loaded once, for all the outputs that it is under.
  void UnrollTaps(Builder& b, const Knobs& k, const Point& origin,
                  const std::vector<Expr>& sums) const {
    std::map<Shape, std::vector<std::pair<int64_t, int64_t>>> users;
    ForEachIndex({k.rows, k.columns, h_.kernel, w_.kernel}, [&](const Shape& at) {
      users[{h_.Source(at[0], at[2]), w_.Source(at[1], at[3])}].emplace_back(
          at[0] * k.columns + at[1], at[2] * w_.kernel + at[3]);
    });
    std::map<int64_t, Expr> weights;
    for (const auto& [source, uses] : users) {
      const Expr value = Read(b, k, origin, origin[kHeightAxis] * h_.stride + source[0],
                              origin[kWidthAxis] * w_.stride + source[1], Expr(0) < 1);
      for (const auto& [output, tap] : uses) {
        if (!weights.contains(tap)) weights[tap] = Weight(b, origin, tap);
        b.Set(sums[output], Combine(value, weights[tap], sums[output]));
      }
    }
  }

  void LoopOverTaps(Builder& b, const Knobs& k, const Point& origin, const Expr& slice,
                    const Expr& sum) const {
    const int64_t steps = CeilDiv(taps_, k.slices);
    const auto add = [&](const Expr& step, const Expr& to) {
      const Expr wanted = b.Let(step * k.slices + slice);
      const Expr real = b.Let(Below(wanted, taps_, steps * k.slices - 1));
      const Expr tap = b.Let(Select(real, wanted, 0));
      const Expr value = Read(b, k, origin, b.Let(h_.Source(origin[kHeightAxis], tap / w_.kernel)),
                              b.Let(w_.Source(origin[kWidthAxis], tap % w_.kernel)), real);
      b.Set(to, Combine(value, Weight(b, origin, tap), to));
    };
    if (!Averages()) return b.For(steps, [&](const Expr& step) { add(step, sum); });
    b.Set(sum, Folding(Reduce::Kind::kSum, DType::kFloat32, kGpuLanes)
                   .Fold(
                       b, {0, steps}, 1,
                       [&](const Expr& step) {
                         const Expr term = b.Var(Neutral());
                         add(step, term);
                         return std::vector{term};
                       },
                       steps)[0]);
  }

  void Finish(Builder& b, const Knobs& k, const Point& origin, const Expr& real,
              const std::vector<Expr>& sums) const {
    std::vector<Outlet> outlets;
    for (int64_t index = 0; index < std::ssize(sums); ++index) {
      Point at = origin;
      Expr wanted = real;
      const auto advance = [&](int axis, int64_t step, int64_t tile) {
        const Expr inside =
            b.Let(Below(at[axis] + step, shape_[axis], RoundUp(shape_[axis], tile) - tile + step));
        at[axis] = b.Let(Select(inside, at[axis] + step, 0));
        wanted = And(wanted, inside);
      };
      advance(kHeightAxis, index / Columns(k), k.rows);
      advance(kWidthAxis, index % Columns(k), Columns(k));
      Expr result = sums[index];
      if (Averages()) {
        result = result / Splat(CountedTaps(b, *pool_, at[kHeightAxis], at[kWidthAxis]), kGpuLanes);
      }
      outlets.push_back(
          {at, b.Let(LanesIf(wanted, at[kChannelAxis], shape_[kChannelAxis], 0)), result});
    }
    WriteOutputs(b, workload_, outlets);
  }

  void EmitGroup(Builder& b, const Knobs& k, const Expr& group) const {
    const Shape grid = Grid(k);
    const int64_t items = k.threads / k.slices;
    const Point thread = Unflatten(b, b.thread(), {k.slices, items});
    const Expr item = b.Let(group * items + thread[1]);
    const Expr real = b.Let(Below(item, ElementCount(grid), GroupsOf(k).count * items - 1));
    const Point at = Unflatten(b, b.Let(Select(real, item, 0)), grid);
    const Point origin = {at[0], b.Let(at[3] * kGpuLanes), b.Let(at[1] * k.rows),
                          b.Let(at[2] * Columns(k))};
    std::vector<Expr> sums(k.rows * Columns(k));
    for (Expr& sum : sums) sum = b.Var(Neutral());
    if (k.columns > 0) {
      UnrollTaps(b, k, origin, sums);
    } else {
      LoopOverTaps(b, k, origin, thread[0], sums[0]);
    }
    SlicesOf(k).Fold(b, k.threads, sums, [&](const Expr& sofar, const Expr& term) {
      return pool_ == nullptr || Averages() ? sofar + term : Max(term, sofar);
    });
    b.If(Equal(thread[0], 0), [&] { Finish(b, k, origin, real, sums); });
  }

  const Workload& workload_;
  const Setting& setting_;
  const Pool* pool_;  // Null for a conv.
  const Window& h_;
  const Window& w_;
  const Shape& shape_;
  const int64_t taps_;
  const int64_t vectors_;
};

}  // namespace

Template GpuSlidingTemplate() { return TemplateFor<GpuSliding>::Get(); }

}  // namespace hone
