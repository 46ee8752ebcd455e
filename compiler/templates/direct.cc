// Direct convolution, for any geometry. A register tile is a run of pixels in one output line.
#include <algorithm>
#include <set>

#include "compiler/templates/blocking.h"
#include "compiler/templates/collapse.h"
#include "compiler/templates/register_tile.h"
#include "compiler/templates/staging.h"
#include "compiler/templates/taps.h"
#include "compiler/templates/template.h"

namespace hone {
namespace {

// A pointwise conv has no use for lines, and tiles fit one long line better.
Workload Flattened(Workload workload) {
  Conv& conv = std::get<Conv>(workload.stages[0].anchor);
  if (!conv.pointwise()) return workload;
  std::vector<Operand*> operands = {&workload.output};
  for (int index = 0; index < std::ssize(workload.inputs); ++index) {
    if (index != workload.stage().weights && !workload.stage().epilogue.IsTable(index))
      operands.push_back(&workload.inputs[index]);
  }
  if (!MergeIntoWidth(operands, kHeightAxis)) return workload;
  conv.width.input *= std::exchange(conv.height.input, 1);
  if (MergeIntoWidth(operands, kBatchAxis)) conv.width.input *= std::exchange(conv.batch, 1);
  return workload;
}

// Whether the input is in words already, as the inner loop reads them.
bool IsInWords(const Workload& workload, const Terms& terms) {
  const Conv& conv = *workload.conv();
  if (!workload.integer() && workload.stage().prologue.op != Formula::Op::kInput) return false;
  const Operand& input = workload.inputs[ImageInput(workload)];
  const auto whole = [&](int64_t elements) { return elements % terms.per_word() == 0; };
  return input.dtype == terms.dtype &&
         (terms.per_word() == 1 ||
          (input.strides[kChannelAxis] == 1 && whole(conv.group_channels()) &&
           whole(input.strides[kBatchAxis]) && whole(input.strides[kHeightAxis]) &&
           whole(input.strides[kWidthAxis])));
}

class Direct {
 public:
  enum Input : uint8_t { kInPlace, kStagedByPart, kStagedOnce };

  struct Knobs {
    int64_t rows = 1;
    int64_t vectors = 1;
    int64_t unroll = 1;
    int64_t blocks = 1;  // In each image.
    int64_t filter_parts = 1;
    int64_t slices = 1;  // Of the input channels, so that a slab of weights stays in cache.
    int64_t input = kInPlace;
    int64_t prefetch = 0;  // The weights.
  };

  static constexpr const char* kName = "direct";
  static constexpr std::array<Knob<Knobs>, 8> kKnobs = {
      {{"rows", &Knobs::rows, 1, 32},
       {"vectors", &Knobs::vectors, 1, 16},
       {"unroll", &Knobs::unroll, 1, 4},
       {"blocks", &Knobs::blocks, 1, kMany},
       {"filter_parts", &Knobs::filter_parts, 1, kMany},
       {"slices", &Knobs::slices, 1, kMany},
       {"input", &Knobs::input, 0, kStagedOnce},
       {"prefetch", &Knobs::prefetch, 0, 1}}};

  static bool Applies(const Workload& workload) {
    return workload.conv() != nullptr && !workload.conv()->depthwise();
  }

  Direct(const Workload& workload, const Setting& setting)
      : Direct(workload, setting,
               workload.integer() ? Terms::OfCodes(*setting.target.isa) : Terms()) {}

  Direct(const Workload& workload, const Setting& setting, const Terms& terms)
      : workload_(Flattened(workload)),
        conv_(*workload_.conv()),
        setting_(setting),
        lanes_(setting.target.lanes()),
        terms_(terms),
        words_(terms.Words(conv_.group_channels())),
        by_lane_(MultipliesByLane(setting.target, terms)),
        lines_(conv_.height.output()),
        columns_(conv_.width.output()),
        taps_(conv_.height.kernel * conv_.width.kernel),
        whole_(workload_, terms, lanes_, lines_, columns_),
        must_stage_(conv_.height.TouchesPadding() || conv_.width.TouchesPadding() ||
                    !IsInWords(workload_, terms)),
        prologue_operations_(terms.coded() ? 1
                                           : OperationCount(workload.stage().prologue) *
                                                 static_cast<double>(terms.per_word())),
        epilogue_operations_(OperationCount(workload.stage().epilogue)) {}

  std::vector<Knobs> Space() const {
    const Target& target = setting_.target;
    std::vector<Knobs> space(1);
    Vary(space, &Knobs::vectors,
         VectorChoices(target, TileOf({}), conv_.group_filters(), columns_));
    Vary(space, &Knobs::rows,
         [&](const Knobs& k) { return RowChoices(target, TileOf(k), columns_); });
    Vary(space, &Knobs::filter_parts,
         [&](const Knobs& k) { return FilterPartChoices(setting_, PanelsOf(k)); });
    Vary(space, &Knobs::blocks, [&](const Knobs& k) {
      return BlockChoices(setting_, lines_ * CeilDiv(columns_, k.rows),
                          whole_.floats() * kFloatBytes, k.filter_parts);
    });
    Vary(space, &Knobs::slices, [&](const Knobs& k) { return SliceChoices(k); });
    Vary(space, &Knobs::input, [&](const Knobs& k) {
      if (!must_stage_) return Shape{kInPlace, kStagedByPart};
      return MayPrepareOnce(setting_, k.filter_parts) ? Shape{kStagedByPart, kStagedOnce}
                                                      : Shape{kStagedByPart};
    });
    Vary(space, &Knobs::prefetch, Shape{1, 0});
    Vary(space, &Knobs::unroll, [&](const Knobs& k) {
      return !by_lane_ && k.rows * k.vectors <= 16 && words_ >= 8 ? Shape{1, 4} : Shape{1};
    });
    return space;
  }

  const char* Objection(const Knobs& k) const {
    if (!TileOf(k).Fits(setting_.target)) return "the tile needs more registers than there are";
    if (k.input == kInPlace && must_stage_) return "padding or a prologue needs a staged input";
    if (words_ % (k.slices * terms_.granule()) != 0) return "the slices do not divide the channels";
    if (words_ / k.slices * taps_ > terms_.most_words()) return "so long a sum would lose accuracy";
    return nullptr;
  }

  Cost Estimate(const Knobs& k) const {
    const Plan plan = PlanOf(k);
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double slab_bytes = real(plan.panels.floats() * kFloatBytes / k.slices);
    const double level1 = real(setting_.target.caches.level1);
    const int weight_level = slab_bytes <= level1 / 2 && plan.least_tiles > 2 ? 1 : 2;
    const double line_visits = real(conv_.batch * lines_ * plan.panels.count());
    const double loop_starts = real(plan.tiles * k.slices * (taps_ > 1 ? conv_.height.kernel : 1));
    const double sum_cycles = 2 + epilogue_operations_ / 2 + 2 * real(k.slices - 1);
    const double image_floats = real(conv_.batch * whole_.floats());
    const double block_floats =
        real(Staging::Needed(conv_.height, plan.most_lines) *
             Staging::Needed(conv_.width, std::min(columns_, plan.most_tiles * k.rows)) *
             conv_.groups * words_);
    const double staged_floats =
        k.input == kStagedOnce ? image_floats : block_floats * real(plan.blocks);
    const double largest =
        real(plan.most_lines * plan.most_tiles) / real(conv_.batch * lines_ * plan.tiles);
    return EstimateBlocked(
        {.blocks = plan.blocks,
         .largest_block = largest,
         .filter_parts = plan.filter_parts,
         .panels = plan.panels,
         .shared = k.input == kStagedOnce,
         .prefetch = k.prefetch != 0,
         .prepare_cycles =
             k.input == kInPlace ? 0 : staged_floats / lanes_ * (2 + prologue_operations_ / 2),
         .arithmetic_cycles =
             line_visits * real(plan.panels.rows) * CyclesAcross(plan.tile, columns_, weight_level),
         .finish_cycles = line_visits * (real(columns_ * k.vectors) * sum_cycles + 8 * loop_starts),
         .input_bytes = image_floats * kFloatBytes,
         .prepared_bytes = block_floats * kFloatBytes / largest / real(conv_.groups),
         .partial_bytes = real(PartialFloats(k, plan) * kFloatBytes),
         .slab_bytes = slab_bytes},
        setting_);
  }

  Implementation Generate(const Knobs& k) const {
    const Plan plan = PlanOf(k);
    const Staging staging = k.input == kStagedByPart
                                ? Staging(workload_, terms_, lanes_, plan.most_lines,
                                          std::min(columns_, plan.most_tiles * k.rows))
                                : whole_;
    Kernel kernel;
    kernel.scratch_bytes =
        (PartialFloats(k, plan) + (k.input == kStagedByPart ? staging.floats() : 0)) * kFloatBytes;
    if (k.input == kStagedOnce) {
      kernel.shared_bytes = conv_.batch * whole_.floats() * kFloatBytes;
      kernel.phases.push_back(StagingPhase());
    }
    kernel.phases.push_back(
        MakePhase("direct", workload_.inputs.size(), plan.blocks * plan.filter_parts,
                  [&](Builder& b, const Expr& part) { EmitPart(b, k, plan, staging, part); }));

    const int64_t slice = words_ / k.slices;
    return WithPackedWeights(
        std::move(kernel), workload_, plan.panels, [&](Builder& b, const PackingSite& site) {
          const Expr word = b.Let(site.channel / terms_.per_word());
          const Point channel = Unflatten(b, word, {k.slices, slice});
          b.For(taps_, [&](const Expr& tap) {
            const Point at = Unflatten(b, tap, {conv_.height.kernel, conv_.width.kernel});
            const Expr row = TapsInnermost() ? word * taps_ + tap
                                             : (channel[0] * taps_ + tap) * slice + channel[1];
            site.store_row(row * terms_.per_word() + site.channel % terms_.per_word(),
                           site.load_tap(at[0], at[1]));
          });
        });
  }

 private:
  // A block is some lines of one image, or some tiles of one line.
  struct Plan {
    RegisterTile tile;
    Panels panels;
    int64_t tiles;  // In a line.
    int64_t line_groups;
    int64_t segments;
    int64_t blocks;
    int64_t filter_parts;
    int64_t most_lines;
    int64_t most_tiles;
    int64_t least_tiles;  // In a block.
  };

  // Where a part finds its input: the element under the first tap of its first output.
  struct Source {
    Expr corner;
    Shape strides;
    int64_t line_advance;
    int64_t column_advance;
  };

  // One register tile's place.
  struct Spot {
    Point output;
    Expr panel;
    Panels::Place place;
    Expr slice;
    Expr partial_sums;
  };

  RegisterTile TileOf(const Knobs& k) const {
    return {.rows = k.rows,
            .vectors = k.vectors,
            .lanes = lanes_,
            .by_lane = by_lane_,
            .unroll = k.unroll,
            .terms = terms_};
  }

  Panels PanelsOf(const Knobs& k) const {
    return {conv_.groups, conv_.group_filters(), lanes_, k.vectors, words_ * taps_, terms_};
  }

  Plan PlanOf(const Knobs& k) const {
    const Panels panels = PanelsOf(k);
    const int64_t tiles = CeilDiv(columns_, k.rows);
    const int64_t line_groups = std::min(k.blocks, lines_);
    const int64_t segments = std::min(CeilDiv(k.blocks, line_groups), tiles);
    return {TileOf(k),
            panels,
            tiles,
            line_groups,
            segments,
            conv_.batch * line_groups * segments,
            std::min(k.filter_parts, panels.count()),
            CeilDiv(lines_, line_groups),
            CeilDiv(tiles, segments),
            lines_ / line_groups * (tiles / segments)};
  }

  // One slice, the fewest whose slab fits each level of cache, and the fewest that are accurate.
  Shape SliceChoices(const Knobs& k) const {
    const Caches& caches = setting_.target.caches;
    const int64_t panel_bytes = PanelsOf(k).floats() * kFloatBytes;
    const std::set<int64_t> wanted = {CeilDiv(panel_bytes, caches.level2 / 8),
                                      CeilDiv(panel_bytes, caches.level1 / 2),
                                      CeilDiv(words_ * taps_, terms_.most_words())};
    Shape choices = {1};
    for (int64_t slices : wanted) {
      const int64_t most = std::min(2 * slices, kMany);
      while (slices < most && words_ % (slices * terms_.granule()) != 0) ++slices;
      if (slices < most && slices > choices.back() && words_ / slices >= 8)
        choices.push_back(slices);
    }
    return choices;
  }

  // With few channels, a line of taps makes the longer inner loop.
  bool TapsInnermost() const { return words_ < conv_.width.kernel && !terms_.matrices; }

  // Rows of taps on padding are a tenth of a 3x3 conv's work on a 7x7 map. It takes padding of
  // zeros.
  bool SkipsPadding() const {
    constexpr int64_t kMostLinesPerTap = 20;
    return conv_.height.TouchesPadding() && conv_.height.kernel > 1 && !TapsInnermost() &&
           lines_ <= kMostLinesPerTap * conv_.height.kernel && !HasZeroPoint(workload_) &&
           terms_.code_shift() == 0;
  }

  int64_t PartialFloats(const Knobs& k, const Plan& plan) const {
    const int64_t tiles = k.slices > 1 ? plan.most_lines * plan.most_tiles : 1;
    return RoundUp(tiles * k.rows * plan.tile.width(), kLineFloats);
  }

  Phase StagingPhase() const {
    const int64_t pieces =
        StreamingParts(setting_, lines_ == 1 ? columns_ : whole_.rows(), whole_.floats());
    const bool by_columns = lines_ == 1 && conv_.width.span() == 1;
    return MakePhase(
        "stage", workload_.inputs.size(), conv_.batch * pieces, [&](Builder& b, const Expr& part) {
          const Point at = Unflatten(b, part, {conv_.batch, pieces});
          const Expr image = SharedMemory(b, workload_) + at[0] * whole_.floats();
          if (by_columns) {
            const Range columns = Share(b, at[1], pieces, columns_);
            whole_.Fill(b, image + columns.begin * whole_.strides()[kWidthAxis], at[0], 0,
                        columns.begin, {0, whole_.rows()}, columns.end - columns.begin);
          } else {
            whole_.Fill(b, image, at[0], 0, 0, Share(b, at[1], pieces, whole_.rows()),
                        Staging::Needed(conv_.width, columns_));
          }
        });
  }

  Source PrepareSource(Builder& b, const Knobs& k, const Plan& plan, const Staging& staging,
                       const Expr& image, const Range& lines, const Range& tiles) const {
    const Window& h = conv_.height;
    const Window& w = conv_.width;
    const Expr column = b.Let(tiles.begin * k.rows);
    Source source = {SharedMemory(b, workload_), staging.strides(), Staging::Advance(h),
                     Staging::Advance(w)};
    if (k.input == kStagedByPart) {
      source.corner = b.Let(b.scratch() + PartialFloats(k, plan));
      staging.Fill(b, source.corner, image, lines.begin, column,
                   {0, Staging::Needed(h, lines.end - lines.begin)},
                   Staging::Needed(w, Min(tiles.end * k.rows, columns_) - column));
      return source;
    }
    if (k.input == kInPlace) {
      const int input = ImageInput(workload_);
      source = {b.argument(input), workload_.inputs[input].strides, h.stride, w.stride};
      for (const int axis : {kBatchAxis, kHeightAxis, kWidthAxis})
        source.strides[axis] /= terms_.per_word();
    }
    source.corner = b.Let(source.corner + image * source.strides[kBatchAxis] +
                          lines.begin * (source.line_advance * source.strides[kHeightAxis]) +
                          column * (source.column_advance * source.strides[kWidthAxis]));
    return source;
  }

  void EmitPart(Builder& b, const Knobs& k, const Plan& plan, const Staging& staging,
                const Expr& part) const {
    const Point at =
        Unflatten(b, part, {plan.filter_parts, conv_.batch, plan.line_groups, plan.segments});
    const Range panels = Share(b, at[0], plan.filter_parts, plan.panels.count());
    const Range lines = Share(b, at[2], plan.line_groups, lines_);
    const Range tiles = Share(b, at[3], plan.segments, plan.tiles);
    const Source source = PrepareSource(b, k, plan, staging, at[1], lines, tiles);

    const int64_t slice_channels = words_ / k.slices;
    const int64_t row_stride = source.column_advance * source.strides[kWidthAxis];
    std::vector<ReductionAxis> axes = {
        {conv_.height.kernel, conv_.height.dilation * source.strides[kHeightAxis]},
        {conv_.width.kernel, conv_.width.dilation * source.strides[kWidthAxis]}};
    axes.insert(TapsInnermost() ? axes.begin() : axes.end(),
                {slice_channels, source.strides[kChannelAxis]});

    b.For(panels.begin, panels.end, [&](const Expr& panel) {
      const Panels::Place place = plan.panels.Locate(b, panel);
      b.For(k.slices, [&](const Expr& slice) {
        const Expr weights =
            b.Let(Reinterpret(b.argument(workload_.stage().weights), terms_.word()) +
                  (panel * k.slices + slice) * (plan.panels.floats() / k.slices));
        const Expr channel = place.group * words_ + slice * slice_channels;
        b.For(lines.begin, lines.end, [&](const Expr& line) {
          const Expr start = b.Let(
              Reinterpret(source.corner, terms_.word()) + channel * source.strides[kChannelAxis] +
              (line - lines.begin) * (source.line_advance * source.strides[kHeightAxis]));
          ForEachTile(
              b, plan.tile, columns_, tiles, [&](const Expr& index, const RegisterTile& tile) {
                const Expr position =
                    b.Let((line - lines.begin) * (tiles.end - tiles.begin) + index - tiles.begin);
                Product product = {start + (index - tiles.begin) * (k.rows * row_stride),
                                   row_stride, axes, weights};
                if (SkipsPadding())
                  product.useful = TapsBetween(b, conv_.height, line, 0, conv_.height.input);
                if (k.prefetch != 0) product.lookahead = {plan.least_tiles, position};
                EmitTile(b, k, plan, tile, product,
                         {{at[1], place.first_filter, line, index * k.rows},
                          panel,
                          place,
                          slice,
                          b.scratch() + position * (k.slices > 1 ? k.rows * tile.width() : 0)});
              });
        });
      });
    });
  }

  void EmitTile(Builder& b, const Knobs& k, const Plan& plan, const RegisterTile& tile,
                Product product, const Spot& spot) const {
    const Expr last_slice = k.slices - 2 < spot.slice;
    const Expr partial_sums = b.Let(spot.partial_sums);
    const Site output = Site::Epilogue(b, workload_, lanes_, spot.output);
    product.errand_count = tile.rows;
    product.errand = [&](const Expr& row) {
      b.If(last_slice, [&] { output.Prefetch({0, 0, 0, row}, tile.width()); });
    };
    const auto earlier_sums = [&] {
      Sums earlier(tile.rows * tile.vectors);
      for (int64_t index = 0; index < std::ssize(earlier); ++index) {
        earlier[index] =
            b.Var(index < tile.vectors ? plan.panels.FirstSum(b, workload_, spot.panel, index)
                                       : earlier[index - tile.vectors]);
      }
      b.If(0 < spot.slice, [&] { LoadSums(b, partial_sums, earlier); });
      return earlier;
    };
    Sums sums = terms_.settles() ? ZeroSums(b, tile) : earlier_sums();
    Accumulate(b, tile, product, sums);
    if (terms_.settles()) {
      sums = Settled(b, tile, sums);
      const Sums earlier = earlier_sums();
      for (size_t index = 0; index < sums.size(); ++index)
        b.Set(sums[index], sums[index] + earlier[index]);
    }

    b.If(
        last_slice,
        [&] { FinishTile(b, tile, sums, output, plan.panels, spot.place, partial_sums); },
        [&] { StoreSums(b, partial_sums, sums); });
  }

  const Workload workload_;
  const Conv& conv_;
  const Setting& setting_;
  const int lanes_;
  const Terms terms_;
  const int64_t words_;  // Of a group's channels.
  const bool by_lane_;
  const int64_t lines_;
  const int64_t columns_;
  const int64_t taps_;
  const Staging whole_;
  const bool must_stage_;
  const double prologue_operations_;
  const double epilogue_operations_;
};

// The same on 16-bit floats. It competes with the float32 templates, which stay legal.
class NarrowDirect : public Direct {
 public:
  static constexpr const char* kName = "direct16";

  static bool Applies(const Workload& workload) {
    return Direct::Applies(workload) && workload.precision != Precision::kFp32;
  }

  NarrowDirect(const Workload& workload, const Setting& setting)
      : Direct(workload, setting, {setting.target.isa->narrow_float}) {}
};

}  // namespace

Template DirectTemplate() { return TemplateFor<Direct>::Get(); }
Template NarrowDirectTemplate() { return TemplateFor<NarrowDirect>::Get(); }

}  // namespace hone
