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

Expr AnyLane(Builder& b, Expr mask) {
  const int lanes = mask.type().lanes;
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    std::vector<int> partners(lanes);
    for (int lane = 0; lane < lanes; ++lane) partners[lane] = lane ^ distance;
    mask = b.Let(mask);
    mask = Bitwise(ir::Operator::kBitOr, mask, Pick(mask, mask, partners));
  }
  return AsIndex(FirstLane(mask)) < 0;
}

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
    const int64_t parts = std::min<int64_t>(lines_, int64_t{16} * setting().threads);
    const int64_t writers =
        StreamingParts(setting(), lines_, ElementCount(workload().output.shape));
    const auto write = [&](Builder& b, const Expr& part) {
      WriteRows(b, Share(b, part, writers, lines_));
    };
    return {{.phases = {ForEach("suppress", parts, lines_,
                                [&](Builder& b, const Expr& line) { SuppressLine(b, line); }),
                        MakePhase("list_kept", workload().inputs.size(), writers, write)},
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

  // Each line also clears as many rows as it leaves unused.
  void WriteRows(Builder& b, const Range& own) const {
    const auto count_of = [&](const Expr& line) {
      return b.Let(AsIndex(LoadScalar(Kept(b, line))));
    };
    const auto store_row = [&](const Expr& row, const std::array<Expr, 3>& fields) {
      for (int field = 0; field < 3; ++field) b.Store(Output(b) + row * 3 + field, fields[field]);
    };
    const Expr row = b.Var(0);
    b.For(own.begin, [&](const Expr& line) { b.Set(row, row + count_of(line)); });
    const Expr total = b.Var(row);
    b.For(own.begin, lines_, [&](const Expr& line) { b.Set(total, total + count_of(line)); });
    b.For(own.begin, own.end, [&](const Expr& line) {
      const Expr count = count_of(line);
      b.For(count, [&](const Expr& index) {
        store_row(row + index,
                  {line / classes_, line % classes_, LoadScalar(Kept(b, line) + index + 1)});
      });
      const Expr unused = b.Let(Output(b) + (total + line * room_ - row) * 3);
      ForVectors(b, b.Let((room_ - count) * 3), [&](const Expr& first, const ir::Access& access) {
        b.Store(unused + first, ir::Constant(0, lanes(), DType::kInt64), access);
      });
      b.Set(row, row + count);
    });
    b.If(Equal(own.end, lines_), [&] { store_row(lines_ * room_, {0, 0, total}); });
  }

  const int64_t classes_;
  const int64_t boxes_;
  const int64_t lines_;  // A line is one class of one image.
  const int64_t room_;   // The most boxes that a line keeps.
};

}  // namespace

Template SuppressionTemplate() { return TemplateFor<Suppression>::Get(); }

}  // namespace hone
