// Each part owns a run of the output. It copies that, and then goes through all the updates for
// those that fall in it. So updates of one element keep their order on any number of threads.
#include "compiler/templates/blocking.h"
#include "compiler/templates/routine.h"

namespace hone {
namespace {

using Kind = Routine::Kind;

Expr Combine(Builder& b, Kind kind, const Expr& old, const Expr& update) {
  if (kind == Kind::kScatterAdd) return old + update;
  if (kind == Kind::kScatterMul) return old * update;
  const Expr value = b.Let(update);
  const Expr extreme = kind == Kind::kScatterMax ? Max(value, old) : Min(value, old);
  return IsFloat(value.type().dtype) ? Select(Equal(value, value), extreme, value) : extreme;
}

class Scatter : public RoutineTemplate {
 public:
  using RoutineTemplate::RoutineTemplate;

  static constexpr const char* kName = "scatter";

  static bool Applies(const Workload& workload) {
    return workload.routine() != nullptr && workload.routine()->scatters();
  }

  Implementation Generate(const Knobs& /*k*/) const {
    const int64_t size = ElementCount(workload().output.shape);
    const int64_t work =
        ElementCount(workload().inputs[2].shape) + (workload().overwrites < 0 ? size : 0);
    const int64_t parts = std::min(Workers(setting()), StreamingParts(setting(), size, work));
    return {
        {{MakePhase("scatter", workload().inputs.size(), parts, [&](Builder& b, const Expr& part) {
          const Range own = Share(b, part, parts, size);
          if (workload().overwrites < 0)
            Apply(b, Kind::kScatter, Output(b) + own.begin, Input(b, 0) + own.begin,
                  b.Let(own.end - own.begin));
          b.For(workload().inputs[1].shape[0], [&](const Expr& update) { Update(b, own, update); });
        })}}};
  }

 private:
  void Apply(Builder& b, Kind kind, const Expr& to, const Expr& from, const Expr& count) const {
    ForVectors(b, count, [&](const Expr& first, const ir::Access& access) {
      const Expr update = ir::Load(from + first, access);
      b.Store(
          to + first,
          kind == Kind::kScatter ? update : Combine(b, kind, ir::Load(to + first, access), update),
          access);
    });
  }

  void Update(Builder& b, const Range& own, const Expr& update) const {
    const Kind kind = workload().routine()->kind;
    const int64_t width = workload().output.shape[1];
    const Expr row = b.Let(LoadScalar(Input(b, 1) + update));
    b.If(And(ir::Wide(-1) < row, row < ir::Wide(workload().output.shape[0])), [&] {
      const Expr start = b.Let(AsIndex(row) * width);
      const Expr begin = b.Let(Max(start, own.begin));
      const Expr end = b.Let(Min(start + width, own.end));
      b.If(begin < end, [&] {
        const Expr to = b.Let(Output(b) + begin);
        const Expr from = b.Let(Input(b, 2) + update * width + (begin - start));
        if (width > 1) return Apply(b, kind, to, from, b.Let(end - begin));
        b.Store(to, kind == Kind::kScatter ? LoadScalar(from)
                                           : Combine(b, kind, LoadScalar(to), LoadScalar(from)));
      });
    });
  }
};

}  // namespace

Template ScatterTemplate() { return TemplateFor<Scatter>::Get(); }

}  // namespace hone
