// The first K of each line. A heap holds the best so far, with the worst of them on top, so most
// elements cost one comparison.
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
    b.For(size, count, [&](const Expr& position) {
      const Heap::Entry next = entry(position);
      b.If(heap.Get(0).key < next.key, [&] { heap.Sink(0, next, size); });
    });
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
