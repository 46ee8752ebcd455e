// The positions of true flags. Each piece counts its own, and then knows from the others' counts
// where to write.
#include "compiler/templates/blocking.h"
#include "compiler/templates/routine.h"

namespace hone {
namespace {

class Compaction : public RoutineTemplate {
 public:
  static constexpr const char* kName = "compaction";

  static bool Applies(const Workload& workload) { return Is(workload, Routine::Kind::kCompact); }

  Compaction(const Workload& workload, const Setting& setting)
      : RoutineTemplate(workload, setting),
        size_(workload.inputs[0].shape[0]),
        pieces_(StreamingParts(setting, size_, size_)) {}

  Implementation Generate(const Knobs& /*k*/) const {
    return {{.phases = {ForEach("count_flags", pieces_, pieces_,
                                [&](Builder& b, const Expr& piece) { CountPiece(b, piece); }),
                        ForEach("compact", pieces_, pieces_,
                                [&](Builder& b, const Expr& piece) { WritePiece(b, piece); })},
             .shared_bytes = pieces_ * lanes() * SizeOf(DType::kInt32)}};
  }

 private:
  // A count for each lane of each piece.
  Expr Counts(const Builder& b) const {
    return Reinterpret(SharedMemory(b, workload()), DType::kInt32);
  }

  void CountPiece(Builder& b, const Expr& piece) const {
    const Range own = Share(b, piece, pieces_, size_);
    const Expr counts = b.Var(ir::Constant(0, lanes(), DType::kInt32));
    ForVectors(b, b.Let(own.end - own.begin), [&](const Expr& first, const ir::Access& access) {
      b.Set(counts, counts - FromStorage(b, ir::Load(Input(b, 0) + own.begin + first, access),
                                         DType::kBool));
    });
    b.Store(Counts(b) + piece * lanes(), counts);
  }

  void WritePiece(Builder& b, const Expr& piece) const {
    const auto true_before = [&](const Expr& end) {
      Expr sum = b.Var(0);
      b.For(end * lanes(),
            [&](const Expr& index) { b.Set(sum, sum + AsIndex(LoadScalar(Counts(b) + index))); });
      return sum;
    };
    const Expr position = b.Var(Share(b, piece, pieces_, size_).begin);
    const Expr slot = true_before(piece);
    const Expr end = true_before(piece + 1);
    // A false flag's position is written too, and then overwritten, which spares a branch.
    b.While(slot < end, [&] {
      b.Store(Output(b) + slot, Convert(position, DType::kInt32));
      b.Set(slot, slot + AsIndex(0 < AsIndex(LoadScalar(Input(b, 0) + position))));
      b.Set(position, position + 1);
    });
    b.If(Equal(piece, pieces_ - 1),
         [&] { b.Store(Output(b) + size_, Convert(end, DType::kInt32)); });
  }

  const int64_t size_;
  const int64_t pieces_;
};

}  // namespace

Template CompactionTemplate() { return TemplateFor<Compaction>::Get(); }

}  // namespace hone
