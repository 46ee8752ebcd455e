// Sums, products and extremes along any axes. Vectors run along the input's innermost axis. If that
// is reduced, several rows are then folded at once, so that the epilogue also works on vectors.
#include <algorithm>

#include "compiler/templates/blocking.h"
#include "compiler/templates/collapse.h"
#include "compiler/templates/folding.h"
#include "compiler/templates/register_tile.h"
#include "compiler/templates/template.h"

namespace hone {
namespace {

using Vectors = std::vector<Expr>;

class Reduction {
 public:
  struct Knobs {};

  static constexpr const char* kName = "reduction";
  static constexpr std::array<Knob<Knobs>, 0> kKnobs = {};

  static bool Applies(const Workload& workload) {
    return std::holds_alternative<Reduce>(workload.stage().anchor);
  }

  Reduction(const Workload& workload, const Setting& setting)
      : dtype_(workload.stage().accumulator),
        folding_(std::get<Reduce>(workload.stage().anchor).kind, dtype_, setting.target.lanes()),
        work_(workload, InputImage(workload.stage().anchor), LargestInput(workload)),
        setting_(setting),
        lanes_(setting.target.lanes()),
        inner_(static_cast<int>(work_.domain.size()) - 1),
        grid_(work_.domain) {
    for (int axis = 1; axis <= inner_; ++axis) {
      if (work_.workload.output.strides[axis] != 0) {
        across_ = axis;
      } else {
        reduced_.push_back(axis);
        grid_[axis] = 1;
      }
    }
    // The most outputs to an item that still leave each thread some.
    const int64_t vectors = CeilDiv(work_.domain[inner_], lanes_);
    const int64_t fair = std::max<int64_t>(1, ElementCount(grid_) / (int64_t{2} * setting.threads));
    if (across_ == inner_) {
      while (vectors % chains_ != 0 || (chains_ > 1 && chains_ * lanes_ > fair)) --chains_;
      width_ = chains_ * lanes_;
    } else {
      if (vectors < 2 * chains_) chains_ = 1;
      width_ = std::min<int64_t>(lanes_, fair);
    }
    grid_[across_] = CeilDiv(grid_[across_], width_);
    if (!reduced_.empty() && ElementCount(grid_) < setting.threads) {
      pieces_ = StreamingParts(setting, Steps(reduced_[0]), ElementCount(work_.domain) / 4);
    }
  }

  static std::vector<Knobs> Space() { return {{}}; }
  static const char* Objection(const Knobs& /*k*/) { return nullptr; }

  Cost Estimate(const Knobs& /*k*/) const {
    return {.arithmetic = static_cast<double>(ElementCount(work_.domain)) *
                          (1 + OperationCount(work_.workload.stage().prologue)) /
                          (lanes_ * setting_.threads)};
  }

  Implementation Generate(const Knobs& /*k*/) const {
    const size_t inputs = work_.workload.inputs.size();
    const int64_t items = ElementCount(grid_);
    const int64_t item_size = RoundUp(width_, lanes_);
    Kernel kernel;
    kernel.scratch_bytes = int64_t{lanes_} * lanes_ * SizeOf(dtype_);
    // With few outputs, threads share the terms instead, and a second phase folds their results.
    const auto partial = [&](Builder& b, const Expr& item, const Expr& piece) {
      return b.Let(Reinterpret(SharedMemory(b, work_.workload), dtype_) +
                   (item * pieces_ + piece) * item_size);
    };
    if (pieces_ > 1) {
      kernel.shared_bytes = items * pieces_ * item_size * SizeOf(dtype_);
      kernel.phases.push_back(
          MakePhase("reduce_pieces", inputs, pieces_, [&](Builder& b, const Expr& piece) {
            b.For(items, [&](const Expr& item) {
              const Vectors results = FoldItem(b, Origin(b, item), piece);
              StoreSums(b, partial(b, item, piece), results);
            });
          }));
    }
    const int64_t parts =
        pieces_ > 1 ? 1 : StreamingParts(setting_, items, ElementCount(work_.domain));
    kernel.phases.push_back(MakePhase("reduce", inputs, parts, [&](Builder& b, const Expr& part) {
      const Range own = Share(b, part, parts, items);
      b.For(own.begin, own.end, [&](const Expr& item) {
        const Point origin = Origin(b, item);
        const auto stored = [&](const Expr& piece) {
          return LoadVectors(partial(b, item, piece), item_size / lanes_);
        };
        Finish(b, origin,
               pieces_ > 1 ? folding_.Fold(b, {0, pieces_}, item_size / lanes_, stored)
                           : FoldItem(b, origin, 0));
      });
    }));
    return {std::move(kernel)};
  }

 private:
  int64_t Steps(int64_t axis) const {
    return axis == inner_ ? CeilDiv(work_.domain[axis], chains_ * lanes_) : work_.domain[axis];
  }

  Point Origin(Builder& b, const Expr& item) const {
    Point origin = Unflatten(b, item, grid_);
    origin[across_] = b.Let(origin[across_] * width_);
    return origin;
  }

  Vectors LoadVectors(const Expr& address, int64_t count) const {
    Vectors vectors(count);
    for (int64_t index = 0; index < count; ++index)
      vectors[index] = ir::Load(address + index * lanes_, {lanes_});
    return vectors;
  }

  Vectors Terms(Builder& b, const Point& at) const {
    const Site site = Site::Prologue(b, work_.workload, lanes_, at, inner_);
    Vectors terms;
    for (Point step(at.size()); std::ssize(terms) < chains_; step.back() = step.back() + lanes_) {
      const Expr count = b.Let(
          ActiveLanes(at.back() + step.back(), work_.domain.back(), chains_ * lanes_, lanes_));
      terms.push_back(folding_.First(across_ == inner_ ? lanes_ : count, site.Value(step, count)));
    }
    return terms;
  }

  // Along the reduced axes from the one at `depth` on.
  Vectors FoldAxes(Builder& b, Point at, size_t depth, const Expr& piece) const {
    if (depth == reduced_.size()) return Terms(b, at);
    const int64_t axis = reduced_[depth];
    const auto terms = [&](const Expr& step) {
      at[axis] = b.Let(step * (axis == inner_ ? chains_ * lanes_ : 1));
      return FoldAxes(b, at, depth + 1, piece);
    };
    return folding_.Fold(b, Share(b, piece, depth == 0 ? pieces_ : 1, Steps(axis)), chains_, terms,
                         Steps(axis));
  }

  // The results of one item, side by side.
  Vectors FoldItem(Builder& b, const Point& origin, const Expr& piece) const {
    if (across_ == inner_) return FoldAxes(b, origin, 0, piece);
    const Expr rows = b.Let(Reinterpret(b.scratch(), dtype_));
    b.For(Min(work_.domain[across_] - origin[across_], width_), [&](const Expr& row) {
      Point at = origin;
      at[across_] = b.Let(origin[across_] + row);
      const Vectors chains = FoldAxes(b, at, 0, piece);
      Expr all = chains[0];
      for (int64_t chain = 1; chain < chains_; ++chain)
        all = b.Let(folding_.Combine(b, all, chains[chain]));
      b.Store(rows + row * lanes_, all);
    });
    // Each round halves the lanes that a row takes, and packs two vectors of rows into one.
    Vectors vectors = LoadVectors(rows, width_);
    for (int span = lanes_; span > 1; span /= 2) {
      Vectors packed;
      for (size_t index = 0; index < vectors.size(); index += 2) {
        const Expr first = b.Let(vectors[index]);
        const Expr second = b.Let(vectors[std::min(index + 1, vectors.size() - 1)]);
        const auto every_second = [&](int start) {
          std::vector<int> picks(lanes_);
          for (int lane = 0; lane < lanes_; ++lane) picks[lane] = start + 2 * lane;
          return b.Let(Pick(first, second, picks));
        };
        const Expr even = every_second(0);
        packed.push_back(b.Let(folding_.Combine(b, even, every_second(1))));
      }
      vectors = std::move(packed);
    }
    return vectors;
  }

  void Finish(Builder& b, const Point& origin, const Vectors& results) const {
    const Site output = Site::Epilogue(b, work_.workload, lanes_, origin, across_);
    Point step(origin.size());
    for (const Expr& result : results) {
      const Expr left = work_.domain[across_] - origin[across_] - step[across_];
      output.Store(step, b.Let(Min(left, std::min<int64_t>(width_, lanes_))), result);
      step[across_] = step[across_] + lanes_;
    }
  }

  const DType dtype_;
  const Folding folding_;
  const Collapsed work_;
  const Setting& setting_;
  const int lanes_;
  const int inner_;
  Shape grid_;          // Of items.
  int across_ = 0;      // The innermost axis that is kept.
  Shape reduced_;       // From outermost to innermost.
  int64_t chains_ = 4;  // Vectors that are folded side by side, so that none waits for another.
  int64_t width_ = 1;   // Outputs of an item.
  int64_t pieces_ = 1;
};

}  // namespace

Template ReductionTemplate() { return TemplateFor<Reduction>::Get(); }

}  // namespace hone
