#include "compiler/templates/chain_kernel.h"

#include <algorithm>

#include "compiler/kernel/printer.h"
#include "compiler/templates/access.h"

namespace hone {
namespace {

// The cheapest schedule, with a preference for what was chosen, and maybe measured, for the whole.
Schedule Resembling(const Schedule& whole, const Workload& band, const Setting& setting) {
  constexpr double kPerKnob = 0.02;
  constexpr double kForAlgorithm = 0.15;
  const auto rating = [&](const Candidate& each) {
    const auto differing = std::ranges::count_if(whole.knobs, [&](const auto& knob) {
      const auto own = each.schedule.knobs.find(knob.first);
      return own == each.schedule.knobs.end() || *own != knob;
    });
    return each.cost.total() * (1 + kPerKnob * static_cast<double>(differing) +
                                (each.schedule.algorithm == whole.algorithm ? 0 : kForAlgorithm));
  };
  return std::ranges::min(Space(band, setting), std::less(), rating).schedule;
}

class Generator {
 public:
  Generator(const ChainLayout& layout, int64_t rows, const Setting& setting)
      : layout_(layout),
        steps_(layout.steps()),
        rows_(rows),
        segments_(layout.Segments(setting.threads)),
        alone_{setting.target},
        variants_(steps_.size()) {}

  StatusOr<ChainKernel> Run(const std::vector<Schedule>& schedules) && {
    // The second band of a segment is like most of the others.
    const int64_t usual_end = std::min(2 * rows_, segments_[0].end);
    const std::vector<Rows> two = layout_.Needs({0, usual_end});
    const std::vector<Rows> one = layout_.Needs({0, std::min(rows_, usual_end)});
    for (size_t step = 0; step < steps_.size(); ++step) {
      const bool has_second = usual_end == 2 * rows_ && two[step].end > one[step].end;
      const Rows usual = has_second ? Rows{one[step].end, two[step].end} : one[step];
      result_.schedules.push_back(
          Resembling(schedules[step], BandOf(steps_[step].workload, usual), alone_));
    }
    std::vector<std::vector<Band>> plans;
    for (const Rows& segment : segments_) {
      HONE_ASSIGN_OR_RETURN(plans.emplace_back(), PlanSegment(segment));
    }
    for (const auto& [buffer, rows] : window_rows_) {
      window_offsets_[buffer] = windows_bytes_;
      windows_bytes_ += RoundUp(rows * layout_.inner().at(buffer), kCacheLineBytes);
    }
    Builder b(std::vector(result_.arguments.size(), ir::PointerTo(DType::kUint8)));
    const Point at = Unflatten(b, b.part(), {layout_.batch(), std::ssize(segments_)});
    for (int64_t segment = 0; segment < std::ssize(plans); ++segment)
      b.If(Equal(at[1], segment), [&] { EmitSegment(b, plans[segment], at[0]); });
    result_.kernel = {{{"chain", std::move(b).Finish(), layout_.batch() * std::ssize(segments_)}}};
    result_.kernel.scratch_bytes = windows_bytes_ + shared_bytes_ + scratch_bytes_;
    return std::move(result_);
  }

 private:
  // One step's kernel for bands of one size and padding.
  struct Variant {
    Workload workload;
    std::vector<std::pair<std::shared_ptr<const ir::Function>, int64_t>> phases;  // With parts.
    int weights = -1;  // The chain's argument.
  };

  struct Call {
    size_t step;
    size_t variant;
    // For each input and the output, where the band starts in its window, or else in its image.
    Shape rows;
  };

  // Takes `count` rows from the row `from` of a window to its top.
  struct Move {
    int buffer;
    int64_t from;
    int64_t count;

    bool operator==(const Move&) const = default;
  };

  struct Band {
    std::vector<Move> moves;
    std::vector<Call> calls;
  };

  static const Location& LocationOf(const Step& step, size_t operand) {
    return operand < step.inputs.size() ? step.inputs[operand] : step.output;
  }

  bool IsInner(const Location& location) const { return layout_.inner().contains(location.buffer); }

  int AddArgument(const ChainKernel::Argument& argument) {
    const auto [entry, added] = numbers_.try_emplace(
        {argument.step, argument.input, argument.packing}, result_.arguments.size());
    if (added) result_.arguments.push_back(argument);
    return entry->second;
  }

  StatusOr<size_t> VariantFor(size_t step, const Rows& rows) {
    std::vector<Variant>& known = variants_[step];
    Workload band = BandOf(steps_[step].workload, rows);
    const auto found = std::ranges::find(known, band, &Variant::workload);
    if (found != known.end()) return found - known.begin();
    const Schedule& usual = result_.schedules[step];
    const bool legal = Estimate(band, alone_, usual).ok();
    HONE_ASSIGN_OR_RETURN(Implementation made,
                          Generate(band, alone_, legal ? usual : Resembling(usual, band, alone_)));
    scratch_bytes_ = std::max(scratch_bytes_, made.kernel.scratch_bytes);
    shared_bytes_ = std::max(shared_bytes_, RoundUp(made.kernel.shared_bytes, kCacheLineBytes));
    Variant& variant = known.emplace_back(std::move(band));
    for (Phase& phase : made.kernel.phases)
      variant.phases.emplace_back(std::make_shared<ir::Function>(std::move(phase.function)),
                                  phase.parts);
    const int weights = variant.workload.stage().weights;
    for (int operand = 0; operand <= std::ssize(steps_[step].inputs); ++operand) {
      if (operand != weights && !IsInner(LocationOf(steps_[step], operand)))
        AddArgument({static_cast<int>(step), operand});
    }
    if (weights >= 0) {
      std::string packing;
      for (const Phase& phase : made.packer.phases)
        packing += fmt::format("{} {}", phase.parts,
                               ir::Printer(*alone_.target.isa).Print(phase.function));
      variant.weights = AddArgument({static_cast<int>(step), weights,
                                     std::make_shared<Kernel>(std::move(made.packer)),
                                     made.packed_bytes, packing});
    }
    return known.size() - 1;
  }

  // The rows of each window that are still of use, when each step has come to its `done` row.
  std::map<int, Rows> Kept(const Shape& done) const {
    std::map<int, Rows> kept;
    for (size_t index = 0; index < steps_.size(); ++index) {
      const Step& step = steps_[index];
      const Rows next = {done[index], done[index] + 1};
      for (int operand = 0; operand <= std::ssize(step.inputs); ++operand) {
        const Location& location = LocationOf(step, operand);
        if (!IsInner(location)) continue;
        const bool writes = operand == std::ssize(step.inputs);
        Rows& rows = kept.try_emplace(location.buffer, Rows{INT64_MAX, 0}).first->second;
        rows.begin = std::min(rows.begin,
                              writes ? next.begin : RowsRead(step.workload, operand, next).begin);
        if (writes) rows.end = std::max(rows.end, next.begin);
      }
    }
    return kept;
  }

  StatusOr<Call> PlanCall(size_t index, const Rows& rows, const std::map<int, Rows>& windows) {
    const Step& step = steps_[index];
    Call call = {index, 0, {}};
    HONE_ASSIGN_OR_RETURN(call.variant, VariantFor(index, rows));
    for (int operand = 0; operand <= std::ssize(step.inputs); ++operand) {
      const Location& location = LocationOf(step, operand);
      const Rows used =
          operand < std::ssize(step.inputs) ? RowsRead(step.workload, operand, rows) : rows;
      const int64_t top = IsInner(location) ? windows.at(location.buffer).begin : 0;
      call.rows.push_back(operand == step.workload.stage().weights ? 0 : used.begin - top);
      if (IsInner(location))
        window_rows_[location.buffer] = std::max(window_rows_[location.buffer], used.end - top);
    }
    return call;
  }

  StatusOr<std::vector<Band>> PlanSegment(const Rows& segment) {
    Shape done;
    for (const Rows& rows : layout_.Needs(segment)) done.push_back(rows.begin);
    std::map<int, Rows> windows = Kept(done);
    std::vector<Band> bands;
    for (int64_t first = segment.begin; first < segment.end; first += rows_) {
      Band& band = bands.emplace_back();
      for (const auto& [buffer, kept] : Kept(done)) {
        const int64_t from = kept.begin - std::exchange(windows[buffer], kept).begin;
        if (from > 0 && kept.count() > 0) band.moves.push_back({buffer, from, kept.count()});
      }
      const std::vector<Rows> needs =
          layout_.Needs({segment.begin, std::min(first + rows_, segment.end)});
      for (size_t step = 0; step < steps_.size(); ++step) {
        const Rows rows = {std::exchange(done[step], needs[step].end), needs[step].end};
        if (rows.count() == 0) continue;
        HONE_ASSIGN_OR_RETURN(band.calls.emplace_back(), PlanCall(step, rows, windows));
      }
    }
    return bands;
  }

  // Whether `band` is `first` after `turns` times the advance from `first` to `second`.
  static bool Continues(const Band& first, const Band& second, const Band& band, int64_t turns) {
    const auto alike = [](const Call& a, const Call& b) {
      return a.step == b.step && a.variant == b.variant;
    };
    if (band.moves != first.moves || !std::ranges::equal(band.calls, first.calls, alike))
      return false;
    for (size_t call = 0; call < band.calls.size(); ++call) {
      const Shape& from = first.calls[call].rows;
      for (size_t operand = 0; operand < from.size(); ++operand) {
        const int64_t advance = second.calls[call].rows[operand] - from[operand];
        if (band.calls[call].rows[operand] != from[operand] + turns * advance) return false;
      }
    }
    return true;
  }

  static Expr Scratch(const Builder& b, int64_t offset) {
    return Reinterpret(b.scratch(), DType::kUint8) + offset;
  }

  // Each vector is read before a later store reaches it.
  void EmitMove(Builder& b, const Move& move) const {
    const int lanes = alone_.target.lanes();
    const int64_t pitch = layout_.inner().at(move.buffer) / kFloatBytes;
    const Expr top = b.Let(b.scratch() + window_offsets_.at(move.buffer) / kFloatBytes);
    ForEachVector(b, move.count * pitch, lanes, [&](const Expr& start, int64_t count) {
      b.Store(top + start, ir::Load(top + move.from * pitch + start, {lanes, count}),
              {lanes, count});
    });
  }

  void EmitCall(Builder& b, const Call& call, const Call& next, const Expr& image,
                const Expr& turn) const {
    const Step& step = steps_[call.step];
    const Variant& variant = variants_[call.step][call.variant];
    std::vector<Expr> arguments;
    for (int index = 0; index < std::ssize(call.rows); ++index) {
      const Location& location = LocationOf(step, index);
      const Operand& operand =
          index < std::ssize(step.inputs) ? step.workload.inputs[index] : step.workload.output;
      const Expr row = call.rows[index] + turn * (next.rows[index] - call.rows[index]);
      const Expr down = row * (operand.strides[kHeightAxis] * SizeOf(operand.dtype));
      if (index == step.workload.stage().weights) {
        arguments.push_back(b.argument(variant.weights));
      } else if (IsInner(location)) {
        arguments.push_back(Scratch(b, window_offsets_.at(location.buffer) + location.offset) +
                            down);
      } else {
        arguments.push_back(b.argument(numbers_.at({call.step, index, ""})) + down +
                            image * (operand.strides[kBatchAxis] * SizeOf(operand.dtype)));
      }
    }
    arguments.push_back(Scratch(b, windows_bytes_));
    for (const auto& phase : variant.phases) {
      b.For(phase.second, [&](const Expr& part) {
        b.Run({phase.first, arguments, part, Scratch(b, windows_bytes_ + shared_bytes_)});
      });
    }
  }

  void EmitSegment(Builder& b, const std::vector<Band>& bands, const Expr& image) const {
    for (auto first = bands.begin(); first != bands.end();) {
      int64_t turns = 1;
      while (first + turns != bands.end() && Continues(*first, first[1], first[turns], turns))
        ++turns;
      const Band& second = turns > 1 ? first[1] : *first;
      b.For(turns, [&](const Expr& turn) {
        for (const Move& move : first->moves) EmitMove(b, move);
        for (size_t call = 0; call < first->calls.size(); ++call)
          EmitCall(b, first->calls[call], second.calls[call], image, turn);
      });
      first += turns;
    }
  }

  const ChainLayout& layout_;
  const std::span<const Step> steps_;
  const int64_t rows_;
  const std::vector<Rows> segments_;
  const Setting alone_;  // One thread, with the weights in its cache.
  std::vector<std::vector<Variant>> variants_;
  std::map<std::tuple<int, int, std::string>, int> numbers_;  // Of the arguments.
  // A thread's scratch has the windows, then the shared memory and the scratch of its callees.
  std::map<int, int64_t> window_rows_;
  std::map<int, int64_t> window_offsets_;
  int64_t windows_bytes_ = 0;
  int64_t shared_bytes_ = 0;
  int64_t scratch_bytes_ = 0;
  ChainKernel result_;
};

}  // namespace

StatusOr<ChainKernel> GenerateChain(const ChainLayout& layout, int64_t rows,
                                    const std::vector<Schedule>& schedules,
                                    const Setting& setting) {
  return Generator(layout, rows, setting).Run(schedules);
}

}  // namespace hone
