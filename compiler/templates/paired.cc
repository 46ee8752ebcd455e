// A conv as one matrix product with paired terms. Each part gathers a row of taps for each of its
// output pixels, so a register tile runs across lines.
#include <algorithm>

#include "compiler/templates/blocking.h"
#include "compiler/templates/collapse.h"
#include "compiler/templates/pairing.h"
#include "compiler/templates/template.h"

namespace hone {
namespace {

// The output and the epilogue's operands as one line of pixels, if their strides allow.
std::optional<Workload> WithFlatOutput(Workload workload) {
  std::vector<Operand*> operands = {&workload.output};
  for (const int index : workload.stage().epilogue.Inputs())
    operands.push_back(&workload.inputs[index]);
  if (!MergeIntoWidth(operands, kHeightAxis) || !MergeIntoWidth(operands, kBatchAxis))
    return std::nullopt;
  return workload;
}

class Paired {
 public:
  struct Knobs {
    int64_t rows = 1;
    int64_t vectors = 1;
    int64_t blocks = 1;
    int64_t filter_parts = 1;
    int64_t prefetch = 0;
  };

  static constexpr const char* kName = "paired";
  static constexpr std::array<Knob<Knobs>, 5> kKnobs = {
      {{"rows", &Knobs::rows, 1, 32},
       {"vectors", &Knobs::vectors, 1, 16},
       {"blocks", &Knobs::blocks, 1, kMany},
       {"filter_parts", &Knobs::filter_parts, 1, kMany},
       {"prefetch", &Knobs::prefetch, 0, 1}}};

  static bool Applies(const Workload& workload) {
    return workload.conv() != nullptr && workload.conv()->groups == 1 && !workload.integer() &&
           WithFlatOutput(workload).has_value();
  }

  Paired(const Workload& workload, const Setting& setting)
      : workload_(workload),
        flat_(WithFlatOutput(workload).value_or(workload)),
        conv_(*workload.conv()),
        setting_(setting),
        lanes_(setting.target.lanes()),
        pixels_(flat_.output.shape[kWidthAxis]),
        taps_(conv_.height.kernel * conv_.width.kernel),
        depth_(taps_ * conv_.channels),
        pitch_(SpreadPitch(Pairing::RowFloats(depth_, lanes_), lanes_)),
        prologue_operations_(OperationCount(workload.stage().prologue)),
        epilogue_operations_(OperationCount(workload.stage().epilogue)) {}

  std::vector<Knobs> Space() const {
    // With fewer, weights that are inputs would take longer to prepare than pairing saves.
    constexpr int64_t kLeastPixels = 32;
    const Target& target = setting_.target;
    if (!target.has_spare_adders() || depth_ < int64_t{3} * lanes_ || pixels_ < kLeastPixels ||
        conv_.channels < lanes_)
      return {};
    std::vector<Knobs> space(1);
    Vary(space, &Knobs::vectors, VectorChoices(target, TileOf({}), conv_.filters, pixels_));
    Vary(space, &Knobs::rows,
         [&](const Knobs& k) { return RowChoices(target, TileOf(k), pixels_); });
    Vary(space, &Knobs::filter_parts,
         [&](const Knobs& k) { return FilterPartChoices(setting_, PanelsOf(k)); });
    Vary(space, &Knobs::blocks, [&](const Knobs& k) {
      return BlockChoices(setting_, CeilDiv(pixels_, k.rows), pixels_ * pitch_ * kFloatBytes,
                          k.filter_parts);
    });
    Vary(space, &Knobs::prefetch, Shape{1, 0});
    return space;
  }

  const char* Objection(const Knobs& k) const {
    return TileOf(k).Fits(setting_.target) ? nullptr
                                           : "the tile needs more registers than there are";
  }

  Cost Estimate(const Knobs& k) const {
    const Plan plan = PlanOf(k);
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double slab_bytes = real(plan.panels.floats() * kFloatBytes);
    const bool slab_stays =
        slab_bytes <= real(setting_.target.caches.level1) / 2 && plan.tiles / plan.blocks > 2;
    const double panels = real(plan.panels.count());
    return EstimateBlocked(
        {.blocks = plan.blocks,
         .largest_block = real(std::min(plan.most_tiles * k.rows, pixels_)) / real(pixels_),
         .filter_parts = plan.filter_parts,
         .panels = plan.panels,
         .shared = false,
         .prefetch = k.prefetch != 0,
         .prepare_cycles =
             real(pixels_) * (20 + real(4 * taps_) +
                              real(CeilDiv(depth_, lanes_)) * (5 + prologue_operations_ / 2)),
         .arithmetic_cycles =
             panels * real(depth_) * CyclesAcross(plan.tile, pixels_, slab_stays ? 1 : 2),
         .finish_cycles = panels * (real(pixels_ * k.vectors) * (3 + epilogue_operations_ / 2) +
                                    real(12 * plan.tiles)),
         .input_bytes =
             real(std::min(pixels_ * depth_, ElementCount(InputImage(conv_))) * kFloatBytes),
         .prepared_bytes = real(pixels_ * pitch_ * kFloatBytes),
         .partial_bytes = 0,
         .slab_bytes = slab_bytes},
        setting_);
  }

  Implementation Generate(const Knobs& k) const {
    const Plan plan = PlanOf(k);
    Kernel kernel = {
        {MakePhase("paired", workload_.inputs.size(), plan.blocks * plan.filter_parts,
                   [&](Builder& b, const Expr& part) { EmitPart(b, k, plan, part); })}};
    kernel.scratch_bytes = k.rows * (plan.tile.width() + plan.most_tiles * pitch_) * kFloatBytes;
    const Pairing pairing(plan.panels);
    const auto fill = [&](Builder& b, const PackingSite& site) {
      b.For(taps_, [&](const Expr& tap) {
        const Point at = Unflatten(b, tap, {conv_.height.kernel, conv_.width.kernel});
        site.store_row(pairing.RowOf(b, b.Let(tap * conv_.channels + site.channel)),
                       site.load_tap(at[0], at[1]));
      });
    };
    return pairing.Complete(WithPackedWeights(std::move(kernel), workload_, plan.panels, fill));
  }

 private:
  struct Plan {
    RegisterTile tile;
    Panels panels;
    int64_t tiles;
    int64_t blocks;
    int64_t filter_parts;
    int64_t most_tiles;  // In a block.
  };

  RegisterTile TileOf(const Knobs& k) const {
    return {.rows = k.rows,
            .vectors = k.vectors,
            .lanes = lanes_,
            .by_lane = false,
            .paired_depth = depth_};
  }
  Panels PanelsOf(const Knobs& k) const {
    return {1, conv_.filters, lanes_, k.vectors, depth_ + Pairing::kLeadingRows};
  }
  Plan PlanOf(const Knobs& k) const {
    const Panels panels = PanelsOf(k);
    const int64_t tiles = CeilDiv(pixels_, k.rows);
    const int64_t blocks = std::min(k.blocks, tiles);
    return {TileOf(k),
            panels,
            tiles,
            blocks,
            std::min(k.filter_parts, panels.count()),
            CeilDiv(tiles, blocks)};
  }

  void GatherRow(Builder& b, const Expr& pixel, const Pairing::Put& put) const {
    const Window& h = conv_.height;
    const Window& w = conv_.width;
    const Point at = Unflatten(b, pixel, {conv_.batch, h.output(), w.output()});
    b.For(taps_, [&](const Expr& tap) {
      const Point within = Unflatten(b, tap, {h.kernel, w.kernel});
      const Expr y = b.Let(h.Source(at[1], within[0]));
      const Expr x = b.Let(w.Source(at[2], within[1]));
      const auto put_all = [&](const auto& value) {
        ForEachVector(b, conv_.channels, lanes_, [&](const Expr& channel, int64_t count) {
          put(tap * conv_.channels + channel, count, value(channel, count));
        });
      };
      b.If(
          And(IsInside(h, y, h.Source(h.output() - 1, h.kernel - 1)),
              IsInside(w, x, w.Source(w.output() - 1, w.kernel - 1))),
          [&] {
            const Site input = Site::Prologue(b, workload_, lanes_, {at[0], 0, y, x});
            put_all([&](const Expr& channel, int64_t count) {
              return input.Value({0, channel, 0, 0}, count);
            });
          },
          [&] { put_all([&](const Expr&, int64_t) { return ir::Constant(0, lanes_); }); });
    });
  }

  void EmitPart(Builder& b, const Knobs& k, const Plan& plan, const Expr& part) const {
    const Point at = Unflatten(b, part, {plan.filter_parts, plan.blocks});
    const Range panels = Share(b, at[0], plan.filter_parts, plan.panels.count());
    const Range tiles = Share(b, at[1], plan.blocks, plan.tiles);
    const Pairing pairing(plan.panels);
    const Expr weights = b.argument(workload_.stage().weights);
    const Expr rows = b.Let(b.scratch() + k.rows * plan.tile.width());
    const Expr first = b.Let(tiles.begin * k.rows);
    const Expr count = b.Let(Min(tiles.end * k.rows, pixels_) - first);
    // As many as stay in the first cache between the two passes.
    const int64_t together = std::max<int64_t>(1, 2048 / pitch_);
    b.For((count + (together - 1)) / together, [&](const Expr& turn) {
      const Range some = {b.Let(turn * together), b.Let(Min((turn + 1) * together, count))};
      b.For(some.begin, some.end, [&](const Expr& row) {
        pairing.FillRow(b, weights, b.Let(rows + row * pitch_),
                        [&](const Pairing::Put& put) { GatherRow(b, b.Let(first + row), put); });
      });
      b.For(some.begin, some.end,
            [&](const Expr& row) { pairing.ScaleRow(b, b.Let(rows + row * pitch_)); });
    });
    b.For(panels.begin, panels.end, [&](const Expr& panel) {
      const Panels::Place place = plan.panels.Locate(b, panel);
      ForEachTile(b, plan.tile, pixels_, tiles, [&](const Expr& index, const RegisterTile& tile) {
        const Expr position = b.Let(index - tiles.begin);
        const Site output =
            Site::Epilogue(b, flat_, lanes_, {0, place.first_filter, 0, index * k.rows});
        Product product = {rows + position * (k.rows * pitch_),
                           pitch_,
                           {},
                           weights + panel * plan.panels.floats()};
        if (k.prefetch != 0) product.lookahead = {plan.tiles / plan.blocks, position};
        product.errand_count = tile.rows;
        product.errand = [&](const Expr& row) { output.Prefetch({0, 0, 0, row}, tile.width()); };
        FinishTile(b, tile, pairing.Multiply(b, tile, product), output, plan.panels, place,
                   b.scratch());
      });
    });
  }

  const Workload& workload_;
  const Workload flat_;
  const Conv& conv_;
  const Setting& setting_;
  const int lanes_;
  const int64_t pixels_;
  const int64_t taps_;
  const int64_t depth_;
  const int64_t pitch_;
  const double prologue_operations_;
  const double epilogue_operations_;
};

}  // namespace

Template PairedTemplate() { return TemplateFor<Paired>::Get(); }

}  // namespace hone
