// The first K of each line. A heap holds the best so far, with the worst of them on top, so most
// elements cost one comparison, or a lane of one.
#include "compiler/templates/blocking.h"
#include "compiler/templates/heap.h"
#include "compiler/templates/routine.h"

namespace hone {
namespace {

class Ranking : public RoutineTemplate {
 public:
  using RoutineTemplate::RoutineTemplate;

  static constexpr const char* kName = "ranking";

  static bool Applies(const Workload& workload) {
    return workload.routine() != nullptr && workload.routine()->ranks();
  }

  Implementation Generate(const Knobs& /*k*/) const {
    const Shape& shape = workload().inputs[0].shape;
    const int64_t lines = shape[0] * shape[2];
    const int64_t parts = StreamingParts(setting(), lines, ElementCount(shape) * lanes());
    return {{.phases = {ForEach("rank", parts, lines,
                                [&](Builder& b, const Expr& line) { RankLine(b, line); })},
             .scratch_bytes = workload().output.shape[1] * Heap::kEntryBytes}};
  }

 private:
  // Asks which lanes surely lose, since no comparison holds for a NaN.
  Expr MayBeat(Builder& b, const Expr& values, const Expr& worst) const {
    const Expr worse = Is(workload(), Routine::Kind::kLargest) ? values < worst : worst < values;
    const Expr loses = b.Let(Bitwise(ir::Operator::kBitOr, worse, Equal(values, worst)));
    return AnyLane(b, Equal(loses, Like(loses, 0)));
  }

  void RankLine(Builder& b, const Expr& line) const {
    const Shape& shape = workload().inputs[0].shape;
    const int64_t places = workload().output.shape[1];
    const int64_t step = shape[2];
    const Point at = Unflatten(b, line, {shape[0], step});
    const Expr values = b.Let(Input(b, 0) + at[0] * (shape[1] * step) + at[1]);
    const Expr output = b.Let(Output(b) + at[0] * (places * step) + at[1]);
    const auto entry = [&](const Expr& position) {
      const Expr key = RankingKey(b, values + position * step);
      return Heap::Entry{Is(workload(), Routine::Kind::kLargest) ? key : b.Let(ir::Wide(-1) - key),
                         position};
    };
    const Expr count = Count(b, 1, shape[1]);
    const Expr size = b.Let(Min(count, places));
    const Heap heap(b, b.scratch(), Heap::Top::kWorst);
    b.For(size, [&](const Expr& position) { heap.Put(position, entry(position)); });
    heap.Arrange(size);
    const auto offer = [&](const Expr& begin, const Expr& end) {
      b.For(begin, end, [&](const Expr& position) {
        const Heap::Entry next = entry(position);
        b.If(heap.Get(0).key < next.key, [&] { heap.Sink(0, next, size); });
      });
    };
    if (step == 1 && SizeOf(values.type().dtype) == kFloatBytes) {
      ForVectors(b, b.Let(count - size), [&](const Expr& done, const ir::Access& access) {
        const Expr first = b.Let(size + done);
        const Expr worst = b.Let(ir::Load(values + heap.Get(0).position, {lanes(), lanes(), 0}));
        b.If(MayBeat(b, b.Let(ir::Load(values + first, access)), worst),
             [&] { offer(first, first + access.count); });
      });
    } else {
      offer(size, count);
    }
    b.For(size, [&](const Expr& done) {
      const Expr place = b.Let(size - 1 - done);
      b.Store(output + place * step, heap.Pop(place));
    });
    b.For(size, places, [&](const Expr& place) { b.Store(output + place * step, 0); });
  }
};

}  // namespace

Template RankingTemplate() { return TemplateFor<Ranking>::Get(); }

}  // namespace hone
