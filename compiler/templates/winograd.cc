// Winograd convolution. The image is cut into patches, each transformed into a grid
// of points; each point is a matrix product over channels; the grids are transformed back.
#include <algorithm>

#include "compiler/templates/blocking.h"
#include "compiler/templates/phases.h"
#include "compiler/templates/register_tile.h"
#include "compiler/templates/template.h"
#include "compiler/templates/winograd_patches.h"

namespace hone {
namespace {

// An odd number of cache lines, so that a patch's points fall in different sets.
int64_t OddLines(int64_t floats) {
  return (CeilDiv(floats, kLineFloats) / 2 * 2 + 1) * kLineFloats;
}

class Winograd {
 public:
  struct Knobs {
    int64_t tile_h = 1;  // Outputs of a patch.
    int64_t tile_w = 1;
    int64_t rows = 1;  // Patches in a register tile.
    int64_t vectors = 1;
    int64_t unroll = 1;
    int64_t blocks = 1;
    int64_t filter_parts = 1;
    int64_t shared = 0;  // Transform the input once, in a phase of its own.
    int64_t prefetch = 0;
    // Store the weights transformed only down their columns, and finish them in the inner loop. It
    // trades arithmetic for memory traffic.
    int64_t compact = 0;
  };

  static constexpr const char* kName = "winograd";
  static constexpr std::array<Knob<Knobs>, 10> kKnobs = {
      {{"tile_h", &Knobs::tile_h, 1, 7},
       {"tile_w", &Knobs::tile_w, 1, 7},
       {"rows", &Knobs::rows, 1, 32},
       {"vectors", &Knobs::vectors, 1, 16},
       {"unroll", &Knobs::unroll, 1, 4},
       {"blocks", &Knobs::blocks, 1, kMany},
       {"filter_parts", &Knobs::filter_parts, 1, kMany},
       {"shared", &Knobs::shared, 0, 1},
       {"prefetch", &Knobs::prefetch, 0, 1},
       {"compact", &Knobs::compact, 0, 1}}};

  static bool Applies(const Workload& workload) {
    // With fewer channels, the transforms cost more than they save.
    constexpr int64_t kLeastChannels = 8;
    const Conv* conv = workload.integer() ? nullptr : workload.conv();
    const auto suits = [](const Window& window) {
      return window.stride <= std::min<int64_t>(2, window.kernel) && window.dilation == 1 &&
             CeilDiv(window.kernel, window.stride) < kMaxWinogradPoints;
    };
    if (conv == nullptr || conv->groups > 1 || !suits(conv->height) || !suits(conv->width) ||
        workload.stage().weights == 0 || workload.stage().epilogue.Contains(Formula::Input(0)))
      return false;
    const Conv plain = *WithoutStrides(workload).conv();
    return plain.height.kernel * plain.width.kernel > 1 && plain.channels >= kLeastChannels;
  }

  Winograd(const Workload& workload, const Setting& setting)
      : original_(workload),
        workload_(WithoutStrides(workload)),
        conv_(*workload_.conv()),
        split_(conv_ != *workload.conv()),
        setting_(setting),
        lanes_(setting.target.lanes()),
        by_lane_(MultipliesByLane(setting.target)),
        pitch_(SpreadPitch(conv_.channels, lanes_)),
        prologue_operations_(OperationCount(workload_.stage().prologue)),
        epilogue_operations_(OperationCount(workload.stage().epilogue)) {}

  std::vector<Knobs> Space() const {
    const Target& target = setting_.target;
    std::vector<Knobs> space(1);
    const bool heavy = ElementCount(conv_.weight_shape()) * kFloatBytes > target.caches.level2 / 2;
    Vary(space, &Knobs::compact, heavy ? Shape{0, 1} : Shape{0});
    Vary(space, &Knobs::tile_h,
         [&](const Knobs& k) { return TileChoices(conv_.height, k.compact != 0 ? 1 : 2); });
    Vary(space, &Knobs::tile_w, TileChoices(conv_.width, 2));
    // Of two patches that mirror each other on a square image, one is enough.
    std::erase_if(
        space, [&](const Knobs& k) { return conv_.height == conv_.width && k.tile_h > k.tile_w; });
    Vary(space, &Knobs::vectors, [&](const Knobs& k) {
      return VectorChoices(target, PlanOf(k).tile, conv_.filters, PlanOf(k).patches);
    });
    Vary(space, &Knobs::rows,
         [&](const Knobs& k) { return RowChoices(target, PlanOf(k).tile, PlanOf(k).patches); });
    Vary(space, &Knobs::filter_parts,
         [&](const Knobs& k) { return FilterPartChoices(setting_, PlanOf(k).panels); });
    Vary(space, &Knobs::blocks, [&](const Knobs& k) {
      const Plan plan = PlanOf(k);
      return BlockChoices(setting_, plan.tiles, plan.points * plan.patches * pitch_ * kFloatBytes,
                          k.filter_parts);
    });
    Vary(space, &Knobs::shared, [&](const Knobs& k) {
      return !split_ && MayPrepareOnce(setting_, k.filter_parts) ? Shape{0, 1} : Shape{0};
    });
    Vary(space, &Knobs::prefetch, Shape{1, 0});
    Vary(space, &Knobs::unroll, [&](const Knobs& k) {
      return !by_lane_ && k.compact == 0 && k.rows * k.vectors <= 16 ? Shape{1, 4} : Shape{1};
    });
    return space;
  }

  const char* Objection(const Knobs& k) const {
    const Plan plan = PlanOf(k);
    if (!plan.tile.Fits(setting_.target)) return "the tile needs more registers than there are";
    if (std::max(plan.points_h, plan.points_w) > MostPoints()) {
      return "so large a patch would lose too much accuracy";
    }
    if ((k.tile_h > 1 && conv_.height.kernel == 1) || (k.tile_w > 1 && conv_.width.kernel == 1)) {
      return "an axis with one tap has nothing to transform";
    }
    if (k.shared != 0 && split_) return "the split image has the shared memory";
    if (k.compact != 0 && k.tile_w == 1)
      return "there is no transform along the rows to leave for later";
    return k.tile_h * k.tile_w == 1 ? "a patch of one output is the direct algorithm" : nullptr;
  }

  Cost Estimate(const Knobs& k) const {
    const Plan plan = PlanOf(k);
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double grids = real(plan.points * plan.patches);
    const double products =
        real(plan.points_h * CeilDiv(plan.points_w, plan.tile.products) * plan.panels.count());
    const double output_vectors = real(plan.patches * plan.panels.count() * k.vectors);
    const double per_point = 2.2 + 0.12 * real(plan.points_h + plan.points_w);
    const double largest =
        real(std::min(plan.most_tiles * k.rows, plan.patches)) / real(plan.patches);
    Cost cost = EstimateBlocked(
        {.blocks = plan.blocks,
         .largest_block = largest,
         .filter_parts = plan.filter_parts,
         .panels = plan.panels,
         .shared = k.shared != 0,
         .prefetch = k.prefetch != 0,
         .prepare_cycles =
             grids * real(CeilDiv(conv_.channels, lanes_)) * (per_point + prologue_operations_ / 2),
         .arithmetic_cycles =
             products * real(conv_.channels) * CyclesAcross(plan.tile, plan.patches, 2),
         .finish_cycles =
             products * real(plan.tiles) * 20 +
             output_vectors * (real(plan.points) * per_point +
                               real(k.tile_h * k.tile_w) * (2 + epilogue_operations_ / 2)),
         .input_bytes = real(conv_.batch * conv_.channels * conv_.height.input * conv_.width.input *
                             kFloatBytes),
         .prepared_bytes = grids * real(pitch_ * kFloatBytes),
         .partial_bytes = real(plan.points * plan.product_stride * kFloatBytes),
         .slab_bytes = real(conv_.channels * plan.tile.taps * plan.tile.width() * kFloatBytes)},
        setting_);
    if (split_) cost.overhead += CyclesToSplit(original_, workload_, setting_);
    return cost;
  }

  Implementation Generate(const Knobs& k) const {
    const Plan plan = PlanOf(k);
    const PatchTransforms transforms(workload_, plan, lanes_);
    const int64_t grid_bytes = plan.points * plan.grid_stride * kFloatBytes;
    Kernel kernel;
    kernel.scratch_bytes =
        (transforms.scratch_floats() + plan.points * plan.product_stride) * kFloatBytes;
    (k.shared != 0 ? kernel.shared_bytes : kernel.scratch_bytes) += grid_bytes;
    if (split_) {
      kernel.shared_bytes = workload_.inputs[0].extent_bytes();
      kernel.phases.push_back(SplitPhases(original_, workload_, setting_));
    }
    if (k.shared != 0) {
      const int64_t parts = StreamingParts(setting_, plan.patches, grid_bytes / kFloatBytes);
      kernel.phases.push_back(MakePhase(
          "winograd_input", workload_.inputs.size(), parts, [&](Builder& b, const Expr& part) {
            const Range patches = Share(b, part, parts, plan.patches);
            b.For(patches.begin, patches.end, [&](const Expr& patch) {
              transforms.Input(b, patch, SharedMemory(b, workload_) + patch * pitch_,
                               plan.grid_stride);
            });
          }));
    }
    kernel.phases.push_back(
        MakePhase("winograd", workload_.inputs.size(), plan.blocks * plan.filter_parts,
                  [&](Builder& b, const Expr& part) { EmitPart(b, k, plan, transforms, part); }));
    return WithPackedWeights(
        std::move(kernel), original_, plan.panels, [&](Builder& b, const PackingSite& site) {
          ForEachPhase(*original_.conv(), site, lanes_, [&](const PackingSite& phase) {
            transforms.Filter(b, phase, k.compact != 0);
          });
        });
  }

 private:
  struct Plan : PatchGeometry {
    using PatchGeometry::PatchGeometry;

    RegisterTile tile = {};
    Panels panels = {};
    int64_t tiles = 0, blocks = 0, filter_parts = 0, most_tiles = 0;
    // Floats from one point to the next, in the transformed input and in a panel's products.
    int64_t grid_stride = 0, product_stride = 0;
  };

  // One block under one panel.
  struct Work {
    Range tiles;
    Expr grids, products;
    Panels::Place place;
    Expr weights;
  };

  // One register tile under one of a panel's slabs, for one point or a pair of them.
  struct Visit {
    RegisterTile tile;
    Expr index;
    Expr slab;
    int64_t slabs;
    Shape points;  // Counted from the slab's first.
    int64_t turn;  // Among the slab's groups of points.
    int64_t turns;
  };

  // Only a long kernel gains enough from the extra point.
  int64_t MostPoints() const {
    const auto [shorter, longer] = std::minmax(conv_.height.kernel, conv_.width.kernel);
    return shorter == 1 && longer >= 5 ? kMaxPointsAlone : kMaxWinogradPoints;
  }

  // For each count of patches along the axis, the smallest tile that gives it.
  Shape TileChoices(const Window& window, int64_t least) const {
    if (window.kernel == 1) return {1};
    Shape tiles;
    const int64_t extent = window.output();
    for (int64_t tile = std::min(least, extent); tile + window.kernel - 1 <= MostPoints(); ++tile) {
      if (CeilDiv(extent, CeilDiv(extent, tile)) == tile) tiles.push_back(tile);
    }
    return tiles;
  }

  Plan PlanOf(const Knobs& k) const {
    Plan plan(conv_, k.tile_h, k.tile_w);
    const bool compact = k.compact != 0;
    plan.tile = {k.rows,
                 k.vectors,
                 lanes_,
                 by_lane_,
                 k.unroll,
                 compact ? 2 : 1,
                 compact ? conv_.width.kernel : 1};
    plan.panels = {1, conv_.filters, lanes_, k.vectors,
                   plan.points_h * (compact ? conv_.width.kernel : plan.points_w) * conv_.channels};
    plan.tiles = CeilDiv(plan.patches, k.rows);
    plan.blocks = std::min(k.blocks, plan.tiles);
    plan.filter_parts = std::min(k.filter_parts, plan.panels.count());
    plan.most_tiles = CeilDiv(plan.tiles, plan.blocks);
    plan.grid_stride = OddLines((k.shared != 0 ? plan.patches : plan.most_tiles * k.rows) * pitch_);
    plan.product_stride = OddLines(plan.most_tiles * k.rows * plan.tile.width());
    return plan;
  }

  void EmitPart(Builder& b, const Knobs& k, const Plan& plan, const PatchTransforms& transforms,
                const Expr& part) const {
    if (split_) b.Set(b.argument(0), SharedMemory(b, workload_));
    const Point at = Unflatten(b, part, {plan.filter_parts, plan.blocks});
    const Range panels = Share(b, at[0], plan.filter_parts, plan.panels.count());
    const Range tiles = Share(b, at[1], plan.blocks, plan.tiles);
    const Range patches = {b.Let(tiles.begin * k.rows),
                           b.Let(Min(tiles.end * k.rows, plan.patches))};
    const Expr products = b.Let(b.scratch() + transforms.scratch_floats());
    const Expr grids = b.Let(k.shared != 0 ? SharedMemory(b, workload_) + patches.begin * pitch_
                                           : products + plan.points * plan.product_stride);
    if (k.shared == 0) {
      b.For(patches.begin, patches.end, [&](const Expr& patch) {
        transforms.Input(b, patch, b.Let(grids + (patch - patches.begin) * pitch_),
                         plan.grid_stride);
      });
    }
    b.For(panels.begin, panels.end, [&](const Expr& panel) {
      const Work work = {
          tiles, grids, products, plan.panels.Locate(b, panel),
          b.Let(b.argument(workload_.stage().weights) + panel * plan.panels.floats())};
      EmitProducts(b, k, plan, transforms, work);
      b.For(patches.begin, patches.end, [&](const Expr& patch) {
        transforms.Output(b, patch, plan.panels, work.place,
                          b.Let(products + (patch - patches.begin) * plan.tile.width()),
                          plan.product_stride);
      });
    });
  }

  // A slab of weights serves one point or, if compact, one row of points, a pair at a time.
  void EmitProducts(Builder& b, const Knobs& k, const Plan& plan, const PatchTransforms& transforms,
                    const Work& work) const {
    const int64_t slabs = k.compact != 0 ? plan.points_h : plan.points;
    const std::vector<Shape> groups =
        k.compact != 0 ? transforms.horizontal().pairs : std::vector<Shape>{{0}};
    b.For(slabs, [&](const Expr& slab) {
      for (int64_t turn = 0; turn < std::ssize(groups); ++turn) {
        RegisterTile whole = plan.tile;
        whole.products = std::ssize(groups[turn]);
        ForEachTile(b, whole, plan.patches, work.tiles,
                    [&](const Expr& index, const RegisterTile& tile) {
                      EmitTile(b, k, plan, transforms, work,
                               {tile, index, slab, slabs, groups[turn], turn, std::ssize(groups)});
                    });
      }
    });
  }

  void EmitTile(Builder& b, const Knobs& k, const Plan& plan, const PatchTransforms& transforms,
                const Work& work, const Visit& visit) const {
    const Expr position = b.Let(visit.index - work.tiles.begin);
    const Expr first_point = b.Let(visit.slab * (plan.points / visit.slabs));
    Product product = {work.grids + first_point * plan.grid_stride + position * (k.rows * pitch_),
                       pitch_,
                       {{conv_.channels, 1}},
                       b.Let(work.weights + visit.slab * (plan.panels.floats() / visit.slabs))};
    if (k.prefetch != 0) {
      const int64_t least_tiles = plan.tiles / plan.blocks;
      product.lookahead = {least_tiles * visit.turns, visit.turn * least_tiles + position};
    }
    Matrix mixing;
    if (k.compact != 0) {
      product.offsets.clear();
      for (const int64_t point : visit.points) {
        mixing.push_back(transforms.horizontal().filter[point]);
        product.offsets.push_back(point * plan.grid_stride);
      }
      product.mix = [&](std::vector<Expr> taps) { return Multiply(b, mixing, std::move(taps)); };
    }
    // The tile's lines of output are prefetched a few under each slab.
    const int64_t lines = visit.tile.rows * k.tile_h;
    product.errand_count = visit.turn == 0 ? CeilDiv(lines, visit.slabs) : 0;
    product.errand = [&](const Expr& item) {
      const Expr line = b.Let(visit.slab * product.errand_count + item);
      b.If(line < lines, [&] {
        transforms.PrefetchOutput(b, visit.index * k.rows + line / k.tile_h, line % k.tile_h,
                                  plan.panels, work.place);
      });
    };
    const Sums sums = ZeroSums(b, visit.tile);
    Accumulate(b, visit.tile, product, sums);
    const Expr results = b.Let(work.products + first_point * plan.product_stride +
                               position * (k.rows * visit.tile.width()));
    const size_t each = sums.size() / visit.points.size();
    for (size_t which = 0; which < visit.points.size(); ++which) {
      StoreSums(b, results + visit.points[which] * plan.product_stride,
                std::span(sums).subspan(which * each, each));
    }
  }

  const Workload& original_;
  const Workload workload_;
  const Conv& conv_;
  const bool split_;  // Into the phases of a stride.
  const Setting& setting_;
  const int lanes_;
  const bool by_lane_;
  const int64_t pitch_;
  const double prologue_operations_;
  const double epilogue_operations_;
};

}  // namespace

Template WinogradTemplate() { return TemplateFor<Winograd>::Get(); }

}  // namespace hone
