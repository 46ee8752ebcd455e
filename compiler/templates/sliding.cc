// Depthwise convs and pools: a window slides over each channel alone. Taps on padding are skipped.
// It also takes groups that fit within a vector, and spreads each of their channels over its
// group's lanes.
#include <algorithm>
#include <limits>

#include "compiler/templates/blocking.h"
#include "compiler/templates/register_tile.h"
#include "compiler/templates/stacked_rows.h"
#include "compiler/templates/taps.h"
#include "compiler/templates/template.h"

namespace hone {
namespace {

// The largest of codes is found among the bytes themselves, four times as many at once.
Workload OnBytes(Workload workload) {
  Stage& stage = workload.stages[0];
  const auto* pool = std::get_if<Pool>(&stage.anchor);
  const Formula codes = Formula::Input(0, DType::kUint8);
  if (pool != nullptr && pool->kind == Pool::Kind::kMax &&
      stage.prologue == Cast(codes, DType::kFloat32) &&
      stage.epilogue == Saturate(Formula::Result(), DType::kUint8))
    stage = {*pool, codes, -1, Formula::Result(DType::kUint8), DType::kUint8};
  return workload;
}

class Sliding {
 public:
  struct Knobs {
    // Outputs of a line that are computed together, with the taps across them unrolled. 0 takes
    // one at a time, in a loop over taps.
    int64_t columns = 0;
    int64_t vectors = 1;
    int64_t blocks = 1;  // Of all images' lines.
    int64_t channel_parts = 1;
    int64_t stacked = 0;  // The codes of several rows are one word.
  };

  static constexpr const char* kName = "sliding";
  static constexpr std::array<Knob<Knobs>, 5> kKnobs = {
      {{"columns", &Knobs::columns, 0, 16},
       {"vectors", &Knobs::vectors, 1, 8},
       {"blocks", &Knobs::blocks, 1, kMany},
       {"channel_parts", &Knobs::channel_parts, 1, kMany},
       {"stacked", &Knobs::stacked, 0, 1}}};

  static bool Applies(const Workload& workload) {
    const Conv* conv = workload.conv();
    return conv != nullptr ? conv->groups > 1 && conv->channels == conv->filters
                           : std::holds_alternative<Pool>(workload.stage().anchor);
  }

  Sliding(const Workload& workload, const Setting& setting)
      : workload_(OnBytes(workload)),
        sum_type_(workload_.stage().accumulator),
        pool_(std::get_if<Pool>(&workload.stage().anchor)),
        h_(pool_ != nullptr ? pool_->height : workload.conv()->height),
        w_(pool_ != nullptr ? pool_->width : workload.conv()->width),
        shape_(workload.output.shape),
        setting_(setting),
        lanes_(setting.target.lanes(sum_type_)),
        group_(pool_ != nullptr ? 1 : workload.conv()->group_channels()),
        lines_(shape_[kBatchAxis] * shape_[kHeightAxis]),
        columns_(shape_[kWidthAxis]) {}

  std::vector<Knobs> Space() const {
    Shape columns = {0};
    for (const int64_t most : {2, 4, 7, 10, 14}) {
      const int64_t even = CeilDiv(columns_, CeilDiv(columns_, most));
      if (even != columns.back()) columns.push_back(even);
    }
    std::vector<Knobs> space(1);
    Vary(space, &Knobs::columns, columns);
    Vary(space, &Knobs::vectors, Shape{1, 2, 3, 4});
    std::erase_if(space, [&](const Knobs& k) {
      return CeilDiv(shape_[kChannelAxis], lanes_) % k.vectors != 0;
    });
    if (workload_.integer()) Vary(space, &Knobs::stacked, Shape{1, 0});
    const auto few = [&](int64_t most) {
      return PieceCounts(setting_.threads, std::min(most, int64_t{4} * setting_.threads));
    };
    Vary(space, &Knobs::blocks, few(lines_));
    Vary(space, &Knobs::channel_parts, [&](const Knobs& k) { return few(PanelsOf(k).count()); });
    return space;
  }

  const char* Objection(const Knobs& k) const {
    constexpr int64_t kMostUnrolledTaps = 160;
    constexpr int64_t kMostPaddedStrips = 4;
    if (lanes_ % group_ != 0) return "a group's channels do not divide a vector";
    if (k.stacked != 0 && (k.columns == 0 || !StackedRows::Apply(workload_)))
      return "only strips of a depthwise conv's codes, with channels last, are stacked";
    if (k.columns == 0) return nullptr;
    const int64_t held_weights = pool_ != nullptr ? 0 : w_.kernel;
    if ((k.columns + held_weights) * k.vectors + 2 + 2 * k.stacked >
        setting_.target.isa->vector_registers) {
      return "the strip needs more registers than there are";
    }
    const auto [begin, end] = InteriorStrips(k);
    if (k.columns * k.vectors * w_.kernel * CeilDiv(group_, 4) > kMostUnrolledTaps ||
        CeilDiv(columns_, k.columns) - (end - begin) > kMostPaddedStrips) {
      return "unrolling the taps would make too much code";
    }
    return nullptr;
  }

  Cost Estimate(const Knobs& k) const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const Panels panels = PanelsOf(k);
    const int64_t blocks = std::min(k.blocks, lines_);
    const int64_t groups = std::min(k.channel_parts, panels.count());
    const int64_t strip = std::max<int64_t>(k.columns, 1);
    const double rounds = real(CeilDiv(blocks * groups, setting_.threads));
    const double share = (rounds - 1) / real(blocks * groups) +
                         real(CeilDiv(lines_, blocks) * CeilDiv(panels.count(), groups)) /
                             real(lines_ * panels.count());
    const double strips = real(lines_ * CeilDiv(columns_, strip) * panels.count()) * share;
    const double inputs = real(std::min((strip - 1) * w_.stride + w_.span(), strip * w_.kernel));
    const Terms& terms = panels.terms;
    const double per_input = k.stacked != 0 ? real(std::min(terms.per_word(), h_.kernel))
                                            : OperationCount(workload_.stage().prologue);
    const double loads = inputs * per_input + (pool_ != nullptr ? 0 : real(w_.kernel));
    const double row_cycles =
        std::max({real(k.vectors) * loads / 2,
                  real(k.vectors * strip * w_.kernel * terms.instructions) / 2,
                  real(3 * w_.kernel)}) +
        real(k.vectors) * inputs / 2 + (k.columns == 0 ? 6 : 2);
    Cost cost;
    cost.imbalance = share * setting_.threads;
    cost.arithmetic = strips * real(terms.Words(h_.kernel) * group_) * row_cycles;
    cost.overhead = strips * (8 + real(strip * k.vectors) *
                                      (1 + OperationCount(workload_.stage().epilogue) / 2)) +
                    60 * rounds;
    // Neighbouring layers mostly split by lines, so a split by channels reads another core's data.
    cost.cache_stalls = groups > 1 ? 0.3 * cost.arithmetic : 0.05 * cost.arithmetic / rounds;
    cost.block_bytes = real(h_.span() * w_.input * shape_[kChannelAxis] * kFloatBytes / groups);
    return cost;
  }

  Implementation Generate(const Knobs& k) const {
    const Panels panels = PanelsOf(k);
    const int64_t blocks = std::min(k.blocks, lines_);
    const int64_t groups = std::min(k.channel_parts, panels.count());
    Kernel kernel = {{MakePhase(pool_ != nullptr ? "pool" : "depthwise", workload_.inputs.size(),
                                blocks * groups, [&](Builder& b, const Expr& part) {
                                  const Point at = Unflatten(b, part, {groups, blocks});
                                  const Range own_panels = Share(b, at[0], groups, panels.count());
                                  const Range lines = Share(b, at[1], blocks, lines_);
                                  if (k.stacked != 0) StackedOf(k).FillPadding(b);
                                  b.For(lines.begin, lines.end, [&](const Expr& line) {
                                    EmitLine(b, k, line, own_panels);
                                  });
                                })}};
    if (pool_ != nullptr) return {std::move(kernel)};
    if (k.stacked != 0) kernel.scratch_bytes = StackedOf(k).padding_bytes();
    const int64_t per_word = panels.terms.per_word();
    return WithPackedWeights(
        std::move(kernel), workload_, panels, [&](Builder& b, const PackingSite& site) {
          b.For(h_.kernel * w_.kernel, [&](const Expr& tap) {
            const Point at = Unflatten(b, tap, {h_.kernel, w_.kernel});
            const Expr word = (at[0] / per_word * w_.kernel + at[1]) * group_ + site.channel;
            site.store_row(word * per_word + at[0] % per_word, site.load_tap(at[0], at[1]));
          });
        });
  }

 private:
  // Outputs side by side in a line, for one panel of channels.
  struct Strip {
    Point origin;
    int64_t columns;
    Range rows;  // Of taps.
    Panels panels;
    Expr panel;
    Panels::Place place;
    Expr weights;
  };

  Panels PanelsOf(const Knobs& k) const {
    Terms terms = {sum_type_, workload_.integer() ? 2 : 1};
    if (k.stacked != 0) terms = Terms::OfCodes(*setting_.target.isa, /*matrices=*/false);
    return {
        1,    shape_[kChannelAxis], lanes_, k.vectors, terms.Words(h_.kernel) * w_.kernel * group_,
        terms};
  }

  StackedRows StackedOf(const Knobs& k) const {
    return {workload_, *setting_.target.isa, PanelsOf(k), k.columns};
  }

  bool Averages() const { return pool_ != nullptr && pool_->kind != Pool::Kind::kMax; }

  // The strips that are whole and touch no padding. They share one copy of the code.
  std::pair<int64_t, int64_t> InteriorStrips(const Knobs& k) const {
    const int64_t room = w_.input + w_.pad_begin - w_.span();
    const int64_t end = room < 0 ? 0 : std::min(columns_, room / w_.stride + 1) / k.columns;
    return {std::min(CeilDiv(w_.pad_begin, k.columns * w_.stride), end), end};
  }

  void EmitLine(Builder& b, const Knobs& k, const Expr& line, const Range& own_panels) const {
    const Point at = Unflatten(b, line, {shape_[kBatchAxis], shape_[kHeightAxis]});
    const Range rows = TapsBetween(b, h_, at[1], 0, h_.input);
    const Panels panels = PanelsOf(k);
    const auto emit = [&](const Expr& column, int64_t columns) {
      b.For(own_panels.begin, own_panels.end, [&](const Expr& panel) {
        const Panels::Place place = panels.Locate(b, panel);
        const Expr weights =
            pool_ != nullptr ? 0
                             : b.Let(Reinterpret(b.argument(workload_.stage().weights), sum_type_) +
                                     panel * panels.floats());
        EmitStrip(b, k,
                  {{at[0], place.first_filter, at[1], column},
                   columns,
                   rows,
                   panels,
                   panel,
                   place,
                   weights});
      });
    };
    if (k.columns == 0) {
      b.For(columns_, [&](const Expr& column) { emit(column, 1); });
      return;
    }
    const auto emit_each = [&](int64_t begin, int64_t end) {
      for (int64_t column = begin * k.columns; column < std::min(end * k.columns, columns_);
           column += k.columns) {
        emit(column, std::min(k.columns, columns_ - column));
      }
    };
    const auto [begin, end] = InteriorStrips(k);
    emit_each(0, begin);
    b.For(begin, end, [&](const Expr& strip) { emit(strip * k.columns, k.columns); });
    emit_each(end, columns_);
  }

  Expr Combine(const Expr& value, const Expr& weight, const Expr& sofar) const {
    if (pool_ == nullptr) return MulAdd(value, weight, sofar);
    return Averages() ? sofar + value : Max(value, sofar);
  }

  Expr Weight(Builder& b, const Strip& strip, const Expr& tap, int64_t member,
              int64_t vector) const {
    if (pool_ != nullptr) return 0;
    return b.Let(
        ir::Load(strip.weights + (tap * group_ + member) * strip.panels.width() + vector * lanes_,
                 {lanes_}));
  }

  // One member of each group, in all of the group's lanes.
  Expr Spread(Builder& b, const Expr& value, int64_t member) const {
    if (group_ == 1) return value;
    std::vector<int> picks(lanes_);
    for (int lane = 0; lane < lanes_; ++lane)
      picks[lane] = static_cast<int>(lane - lane % group_ + member);
    return b.Let(Pick(value, value, picks));
  }

  // Each input of the row is loaded once, for all the outputs that it is under.
  void UnrolledRow(Builder& b, const Strip& strip, const Site& input, const Expr& i,
                   const Sums& sums) const {
    const auto users = TapsByColumn(w_, strip.columns);
    for (int64_t turn = 0; turn < strip.panels.vectors * group_; ++turn) {
      const int64_t vector = turn / group_;
      const int64_t member = turn % group_;
      // Otherwise the compiler would keep each input for all members, and spill the sums.
      if (member > 0) b.Perform(Instruction::kForgetMemory, {}, 0, ir::Floats(lanes_));
      std::vector<Expr> weights(w_.kernel);
      for (int64_t j = 0; j < w_.kernel; ++j)
        weights[j] = Weight(b, strip, i * w_.kernel + j, member, vector);
      for (const auto& [x, taps] : users) {
        if (IsPadding(w_, strip.origin[kWidthAxis], x)) continue;
        const Expr value = Spread(
            b, input.Value({0, vector * lanes_, 0, x}, strip.panels.Active(strip.place, vector)),
            member);
        for (const auto& [column, j] : taps) {
          const Expr& sum = sums[column * strip.panels.vectors + vector];
          b.Set(sum, Combine(value, weights[j], sum));
        }
      }
    }
  }

  void LoopedRow(Builder& b, const Strip& strip, const Site& input, const Expr& i,
                 const Sums& sums) const {
    // Summing row by row keeps the mean of a large image accurate.
    const Sums row = Averages() ? ZeroSums(b, {1, strip.panels.vectors, lanes_, false}) : sums;
    const Range taps = TapsBetween(b, w_, strip.origin[kWidthAxis], 0, w_.input);
    b.For(taps.begin, taps.end, [&](const Expr& j) {
      for (int64_t vector = 0; vector < strip.panels.vectors; ++vector) {
        const Expr value = input.Value({0, vector * lanes_, 0, j * w_.dilation},
                                       strip.panels.Active(strip.place, vector));
        for (int64_t member = 0; member < group_; ++member) {
          const Expr spread = Spread(b, value, member);
          b.Set(row[vector],
                Combine(spread, Weight(b, strip, i * w_.kernel + j, member, vector), row[vector]));
        }
      }
    });
    for (size_t vector = 0; Averages() && vector < sums.size(); ++vector) {
      b.Set(sums[vector], sums[vector] + row[vector]);
    }
  }

  Sums SumRows(Builder& b, const Knobs& k, const Strip& strip) const {
    const Point& at = strip.origin;
    const bool from_zero = pool_ == nullptr || Averages() || sum_type_ == DType::kUint8;
    Sums sums(strip.columns * k.vectors);
    for (Expr& sum : sums)
      sum = b.Var(ir::Constant(from_zero ? 0 : -std::numeric_limits<double>::infinity(), lanes_,
                               sum_type_));
    b.For(strip.rows.begin, strip.rows.end, [&](const Expr& i) {
      const Site input = Site::Prologue(
          b, workload_, lanes_,
          {at[0], at[1], h_.Source(at[kHeightAxis], i), w_.Source<Expr>(at[kWidthAxis], 0)});
      if (k.columns == 0) {
        LoopedRow(b, strip, input, i, sums);
      } else {
        UnrolledRow(b, strip, input, i, sums);
      }
    });
    return sums;
  }

  void EmitStrip(Builder& b, const Knobs& k, const Strip& strip) const {
    const Point& at = strip.origin;
    const Sums sums = k.stacked != 0
                          ? StackedOf(k).Sum(b, at, strip.columns, strip.panel, strip.place)
                          : SumRows(b, k, strip);
    const Site output = Site::Epilogue(b, workload_, lanes_, at);
    for (int64_t column = 0; column < strip.columns; ++column) {
      const Expr count =
          Averages() ? CountedTaps(b, *pool_, at[kHeightAxis], at[kWidthAxis] + column) : 1;
      for (int64_t vector = 0; vector < k.vectors; ++vector) {
        const Expr& sum = sums[column * k.vectors + vector];
        output.Store({0, vector * lanes_, 0, column}, strip.panels.Active(strip.place, vector),
                     Averages() ? sum / Splat(count, lanes_) : sum);
      }
    }
  }

  const Workload workload_;
  const DType sum_type_;
  const Pool* pool_;  // Null for a conv.
  const Window& h_;
  const Window& w_;
  const Shape& shape_;
  const Setting& setting_;
  const int lanes_;
  const int64_t group_;
  const int64_t lines_;
  const int64_t columns_;
};

}  // namespace

Template SlidingTemplate() { return TemplateFor<Sliding>::Get(); }

}  // namespace hone
