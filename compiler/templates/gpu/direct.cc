// Each thread sums a few pixels and filters straight from global memory. That suits GPUs whose
// local memory is only their cache, small groups of channels, and dense layers, whose depth the
// slices of a group share.
#include <bit>
#include <cmath>

#include "compiler/templates/gpu/conv_access.h"
#include "compiler/templates/template.h"

namespace hone {
namespace {

class GpuDirect {
 public:
  struct Knobs {
    // A thread's pixels, and its vectors of filters.
    int64_t rows = 1;
    int64_t vectors = 1;
    // A group's threads along pixels, filters and channels.
    int64_t row_threads = 1;
    int64_t column_threads = 1;
    int64_t slices = 1;
  };

  static constexpr const char* kName = "gpu_direct";
  static constexpr std::array<Knob<Knobs>, 5> kKnobs = {
      {{"rows", &Knobs::rows, 1, 8},
       {"vectors", &Knobs::vectors, 1, 4},
       {"row_threads", &Knobs::row_threads, 1, 256},
       {"column_threads", &Knobs::column_threads, 1, 256},
       {"slices", &Knobs::slices, 1, 256}}};

  static bool Applies(const Workload& workload) {
    return workload.conv() != nullptr && !workload.conv()->depthwise();
  }

  GpuDirect(const Workload& workload, const Setting& setting)
      : workload_(workload),
        setting_(setting),
        access_(workload, /*filters_as_rows=*/false),
        weights_(access_.weights()),
        filter_vectors_(weights_.pitch() / kGpuLanes),
        channel_vectors_(weights_.channels / kGpuLanes) {}

  std::vector<Knobs> Space() const {
    std::vector<Knobs> space(1);
    Vary(space, &Knobs::rows, Doublings(1, 8, access_.pixels()));
    Vary(space, &Knobs::vectors, Doublings(1, 4, filter_vectors_));
    Vary(space, &Knobs::column_threads,
         [&](const Knobs& k) { return Doublings(1, 64, CeilDiv(filter_vectors_, k.vectors)); });
    Vary(space, &Knobs::slices, Doublings(1, 128, CeilDiv(channel_vectors_, 2)));
    Vary(space, &Knobs::row_threads, [&](const Knobs& k) {
      const int64_t others = k.column_threads * k.slices;
      if (others > 256) return Shape();
      const int64_t enough = CeilDiv(access_.pixels(), k.rows);
      return Doublings(Doublings(1, 64 / others, enough).back(), 256 / others, enough);
    });
    return space;
  }

  const char* Objection(const Knobs& k) const {
    constexpr int64_t kMostSums = 16;
    if (k.rows * k.vectors > kMostSums) return "the tile needs more registers than there are";
    if (!std::has_single_bit(static_cast<uint64_t>(k.slices)))
      return "the slices must be a power of two";
    return GroupsOf(k).Objection(setting_.target.gpu);
  }

  Cost Estimate(const Knobs& k) const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const Groups groups = GroupsOf(k);
    const double taps = real(weights_.depth / weights_.channels);
    const double steps = taps * real(CeilDiv(channel_vectors_, k.slices));
    const double sums = real(k.rows * k.vectors * kGpuLanes);
    const double input_load = PlainInput(workload_) >= 0 && channel_vectors_ > 1
                                  ? 2
                                  : 4 + 4 * OperationCount(workload_.stage().prologue);
    const double weight_bytes =
        real(k.column_threads * k.vectors * kGpuLanes * weights_.depth * SizeOf(weights_.dtype));
    const double pixel_bytes = real(k.row_threads * k.rows * weights_.depth * kFloatBytes);
    // Threads of a warp that load the same vector share the load, and a line serves few of the
    // rest.
    const double row_warps = std::max(1.0, real(k.row_threads * k.column_threads) / kWarp);
    const double scattered = real(std::max<int64_t>(1, 2 / k.column_threads));
    return EstimateGroups(
        {.groups = groups,
         .registers = 24 + sums + real(6 * k.rows + 8 * k.vectors),
         .instructions = steps * (sums * real(LevelsInVector()) + real(k.rows) * input_load +
                                  real(k.vectors * LevelsInVector() *
                                       (weights_.dtype == DType::kFloat16 ? 5 : 1)) +
                                  3) +
                         (taps + 3) * real(8 * k.rows) +
                         sums * (1 + OperationCount(workload_.stage().epilogue)) + 20,
         .local_bytes = 2 * real(groups.local_bytes),
         .near_bytes = 2 * (weight_bytes * row_warps * scattered +
                            pixel_bytes * std::max(2.0, real(k.column_threads) / 8)),
         .far_bytes = weight_bytes * scattered + pixel_bytes / std::sqrt(taps),
         .round_trips = 1 + std::ceil(steps / 2),
         .barriers = SlicesOf(k).Barriers(),
         .weight_bytes = real(weights_.bytes())},
        setting_);
  }

  Implementation Generate(const Knobs& k) const {
    return weights_.With(
        {{GroupsOf(k).MakePhase("direct", workload_,
                                [&](Builder& b, const Expr& group) { EmitGroup(b, k, group); })}},
        workload_);
  }

 private:
  struct Tile {
    Expr group;
    std::vector<Point> pixels = {};
    std::vector<Expr> filters = {};  // The first of each vector.
    int64_t largest_filter = 0;
    std::vector<Expr> sums = {};
  };

  int64_t LevelsInVector() const {
    return std::min<int64_t>(kGpuLanes,
                             CeilDiv(access_.conv().group_channels(), weights_.level_channels));
  }
  static Slices SlicesOf(const Knobs& k) { return {k.slices, k.row_threads * k.column_threads}; }
  Shape Grid(const Knobs& k) const {
    return {weights_.groups, CeilDiv(access_.pixels(), k.rows * k.row_threads),
            CeilDiv(filter_vectors_, k.vectors * k.column_threads)};
  }
  Groups GroupsOf(const Knobs& k) const {
    const int64_t threads = k.row_threads * k.column_threads * k.slices;
    return {ElementCount(Grid(k)), threads, SlicesOf(k).LocalBytes(threads, k.rows * k.vectors)};
  }

  void EmitTap(Builder& b, const Knobs& k, const Tile& tile, const Expr& slice,
               const Expr& tap) const {
    std::vector<std::pair<Point, Expr>> sources;
    sources.reserve(tile.pixels.size());
    for (const Point& pixel : tile.pixels) sources.push_back(access_.Source(b, pixel, tap));
    const Expr matrix = weights_.Start(b, workload_, tile.group);
    const int64_t steps = CeilDiv(channel_vectors_, k.slices);
    const int64_t largest = (steps * k.slices - 1) * kGpuLanes;
    b.For(steps, [&](const Expr& step) {
      const Expr channel = b.Let((step * k.slices + slice) * kGpuLanes);
      std::vector<Expr> inputs;
      inputs.reserve(sources.size());
      for (const auto& [at, inside] : sources)
        inputs.push_back(
            b.Let(Unnarrowed(access_.Read(b, at, tile.group, channel, largest, inside))));
      const Expr row = b.Let(matrix + (tap * weights_.channels + channel) * weights_.pitch());
      for (int64_t vector = 0; vector < k.vectors; ++vector) {
        const Expr& filter = tile.filters[vector];
        const Expr count = b.Let(LanesIf(Below(channel, weights_.channels, largest), filter,
                                         weights_.pitch(), tile.largest_filter));
        for (int lane = 0; lane < LevelsInVector(); ++lane) {
          const Expr weight = b.Let(
              Unnarrowed(ir::Load(row + filter + lane * weights_.pitch(), {kGpuLanes, count})));
          for (int64_t index = 0; index < k.rows; ++index) {
            const Expr& sum = tile.sums[index * k.vectors + vector];
            b.Set(sum, AddLevel(weight, inputs[index], lane, sum));
          }
        }
      }
    });
  }

  void EmitGroup(Builder& b, const Knobs& k, const Expr& number) const {
    const Shape grid = Grid(k);
    const Point place = Unflatten(b, number, grid);
    const Point thread = Unflatten(b, b.thread(), {k.slices, k.row_threads, k.column_threads});
    const Expr first_pixel = b.Let((place[1] * k.row_threads + thread[1]) * k.rows);
    const int64_t largest_pixel = grid[1] * k.row_threads * k.rows - 1;
    Tile tile = {place[0]};
    for (int64_t row = 0; row < k.rows; ++row)
      tile.pixels.push_back(access_.Pixel(b, first_pixel + row, largest_pixel));
    for (int64_t vector = 0; vector < k.vectors; ++vector) {
      tile.filters.push_back(
          b.Let(((place[2] * k.vectors + vector) * k.column_threads + thread[2]) * kGpuLanes));
    }
    tile.largest_filter = (grid[2] * k.vectors * k.column_threads - 1) * kGpuLanes;
    tile.sums.resize(k.rows * k.vectors);
    for (Expr& sum : tile.sums)
      sum = b.Var(ir::Constant(0, kGpuLanes, workload_.stage().accumulator));

    b.For(weights_.depth / weights_.channels,
          [&](const Expr& tap) { EmitTap(b, k, tile, thread[0], tap); });
    SlicesOf(k).Fold(b, GroupsOf(k).threads, tile.sums, std::plus());
    b.If(Equal(thread[0], 0), [&] {
      for (int64_t vector = 0; vector < k.vectors; ++vector) {
        std::vector<Outlet> outlets;
        outlets.reserve(k.rows);
        for (int64_t row = 0; row < k.rows; ++row) {
          outlets.push_back(access_.OutletAt(
              b, tile.pixels[row], Below(first_pixel + row, access_.pixels(), largest_pixel),
              tile.group, tile.filters[vector], tile.largest_filter,
              tile.sums[row * k.vectors + vector]));
        }
        WriteOutputs(b, workload_, outlets);
      }
    });
  }

  const Workload& workload_;
  const Setting& setting_;
  const ConvAccess access_;
  const WeightMatrix& weights_;
  const int64_t filter_vectors_;
  const int64_t channel_vectors_;
};

}  // namespace

Template GpuDirectTemplate() { return TemplateFor<GpuDirect>::Get(); }

}  // namespace hone
