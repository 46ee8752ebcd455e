// Non-maximum suppression. Each class takes its candidates from a heap, so that those it never
// reaches are not sorted, and tests each against a vector of kept boxes at a time.
#include "compiler/templates/blocking.h"
#include "compiler/templates/heap.h"
#include "compiler/templates/routine.h"

namespace hone {
namespace {

// A low corner, a high corner, and the area.
constexpr int kCorners = 4;
using Box = std::array<Expr, kCorners + 1>;

Expr Overlap(Builder& b, const Box& one, const Box& other) {
  const auto shared = [&](int axis) {
    return Max(Min(one[axis + 2], other[axis + 2]) - Max(one[axis], other[axis]), Like(one[0], 0));
  };
  const Expr both = b.Let(shared(0) * shared(1));
  return both / (one.back() + other.back() - both);
}

class Suppression : public RoutineTemplate {
 public:
  static constexpr const char* kName = "suppression";

  static bool Applies(const Workload& workload) { return Is(workload, Routine::Kind::kSuppress); }

  Suppression(const Workload& workload, const Setting& setting)
      : RoutineTemplate(workload, setting),
        classes_(workload.inputs[Routine::kScores].shape[1]),
        boxes_(workload.inputs[Routine::kScores].shape[2]),
        lines_(workload.inputs[Routine::kScores].shape[0] * classes_),
        room_((workload.output.shape[0] - 1) / lines_) {}

  Implementation Generate(const Knobs& /*k*/) const {
    const int64_t parts = std::min<int64_t>(lines_, 16 * Workers(setting()));
    return {{.phases = {ForEach("suppress", parts, lines_,
                                [&](Builder& b, const Expr& line) { SuppressLine(b, line); }),
                        ForEach("list_kept", 1, 1, [&](Builder& b, const Expr&) { WriteRows(b); })},
             .shared_bytes = lines_ * (room_ + 1) * SizeOf(DType::kInt64),
             .scratch_bytes = (kCorners + 1) * Pitch() * kFloatBytes + boxes_ * Heap::kEntryBytes}};
  }

 private:
  // Of the kept boxes' arrays, which begin the scratch.
  int64_t Pitch() const { return RoundUp(room_, kLineFloats); }

  // How many boxes a class of an image has kept, and then which.
  Expr Kept(const Builder& b, const Expr& line) const {
    return Reinterpret(SharedMemory(b, workload()), DType::kInt64) + line * (room_ + 1);
  }

  // Returns a variable that holds their count.
  Expr ListCandidates(Builder& b, const Expr& line, const Heap& heap) const {
    const Expr scores = b.Let(Input(b, Routine::kScores) + line * boxes_);
    const Expr count = Count(b, Routine::kBoxCount, boxes_);
    Expr size = b.Var(0);
    const auto add = [&](const Expr& box, const Expr& counts) {
      heap.Put(size, {RankingKey(b, scores + box), box});
      b.Set(size, size + counts);
    };
    if (workload().inputs.size() <= Routine::kLeastScore) {
      b.For(count, [&](const Expr& box) { add(box, 1); });
      return size;
    }
    const Expr least = b.Let(LoadScalar(Input(b, Routine::kLeastScore)));
    ForVectors(b, count, [&](const Expr& first, const ir::Access& access) {
      b.If(AnyLane(b, Splat(least, lanes()) < ir::Load(scores + first, access)), [&] {
        b.For(first, first + access.count,
              [&](const Expr& box) { add(box, AsIndex(least < LoadScalar(scores + box))); });
      });
    });
    return size;
  }

  // Lanes past the kept boxes load as empty ones, which overlap nothing.
  Expr IsCovered(Builder& b, const Box& box, const Expr& kept) const {
    const Expr most = b.Let(ir::Load(Input(b, Routine::kMostOverlap), {lanes(), lanes(), 0}));
    Box own;
    std::ranges::transform(box, own.begin(),
                           [&](const Expr& each) { return b.Let(Splat(each, lanes())); });
    const Expr covered = b.Var(ir::Constant(0, lanes(), DType::kInt32));
    ForVectors(b, kept, [&](const Expr& first, const ir::Access& access) {
      Box others;
      for (int field = 0; field <= kCorners; ++field)
        others[field] = b.Let(ir::Load(b.scratch() + field * Pitch() + first, access));
      b.Set(covered, Bitwise(ir::Operator::kBitOr, covered, most < Overlap(b, own, others)));
    });
    return AnyLane(b, covered);
  }

  void SuppressLine(Builder& b, const Expr& line) const {
    const Heap heap(b, b.scratch() + (kCorners + 1) * Pitch(), Heap::Top::kBest);
    const Expr size = ListCandidates(b, line, heap);
    heap.Arrange(size);
    const Expr most = Count(b, Routine::kMostKept, room_);
    const Expr kept = b.Var(0);
    b.While(And(0 < size, kept < most), [&] {
      b.Set(size, size - 1);
      const Expr position = heap.Pop(size);
      const Expr corners =
          b.Let(Input(b, Routine::kBoxes) + (line / classes_ * boxes_ + position) * kCorners);
      Box box;
      for (int field = 0; field < kCorners; ++field)
        box[field] = b.Let(LoadScalar(corners + field));
      box.back() = b.Let((box[2] - box[0]) * (box[3] - box[1]));
      b.If(Equal(AsIndex(IsCovered(b, box, kept)), 0), [&] {
        for (int field = 0; field <= kCorners; ++field)
          b.Store(b.scratch() + field * Pitch() + kept, box[field]);
        b.Set(kept, kept + 1);
        b.Store(Kept(b, line) + kept, position);
      });
    });
    b.Store(Kept(b, line), kept);
  }

  void WriteRows(Builder& b) const {
    const Expr row = b.Var(0);
    b.For(lines_, [&](const Expr& line) {
      b.For(AsIndex(LoadScalar(Kept(b, line))), [&](const Expr& index) {
        const Expr fields = b.Let(Output(b) + row * 3);
        b.Store(fields, line / classes_);
        b.Store(fields + 1, line % classes_);
        b.Store(fields + 2, LoadScalar(Kept(b, line) + index + 1));
        b.Set(row, row + 1);
      });
    });
    b.Store(Output(b) + (ElementCount(workload().output.shape) - 1), row);
  }

  const int64_t classes_;
  const int64_t boxes_;
  const int64_t lines_;  // A line is one class of one image.
  const int64_t room_;   // The most boxes that a line keeps.
};

}  // namespace

Template SuppressionTemplate() { return TemplateFor<Suppression>::Get(); }

}  // namespace hone
