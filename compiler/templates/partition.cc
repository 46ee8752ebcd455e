// The positions of true flags, then of false ones. Each piece counts its own, and then knows from
// the others' counts where to write. No branch depends on a flag.
#include "compiler/templates/blocking.h"
#include "compiler/templates/routine.h"

namespace hone {
namespace {

class Partition : public RoutineTemplate {
 public:
  static constexpr const char* kName = "partition";

  static bool Applies(const Workload& workload) { return Is(workload, Routine::Kind::kPartition); }

  Partition(const Workload& workload, const Setting& setting)
      : RoutineTemplate(workload, setting),
        size_(workload.inputs[0].shape[0]),
        pieces_(StreamingParts(setting, size_, size_)) {}

  Implementation Generate(const Knobs& /*k*/) const {
    return {{.phases = {ForEach("count_flags", pieces_, pieces_,
                                [&](Builder& b, const Expr& piece) { CountPiece(b, piece); }),
                        ForEach("partition", pieces_, pieces_,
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
    const Range own = Share(b, piece, pieces_, size_);
    const Expr total = true_before(pieces_);
    const Expr trues = true_before(piece);
    b.For(own.begin, own.end, [&](const Expr& position) {
      const Expr flag = b.Let(AsIndex(0 < AsIndex(LoadScalar(Input(b, 0) + position))));
      const Expr if_false = b.Let(total + position - trues);
      b.Store(Output(b) + if_false + flag * (trues - if_false), Convert(position, DType::kInt32));
      b.Set(trues, trues + flag);
    });
    b.If(Equal(piece, 0), [&] { b.Store(Output(b) + size_, Convert(total, DType::kInt32)); });
  }

  const int64_t size_;
  const int64_t pieces_;
};

}  // namespace

Template PartitionTemplate() { return TemplateFor<Partition>::Get(); }

}  // namespace hone
