// Implicit GEMM on tensor cores. A warp has `rows` times 16 pixels and `vectors` times 16 filters.
// Counted in 32-bit words, the fragments of int8, float16 and tf32 lie alike, so one code serves
// all.
#include "compiler/templates/gpu/gemm.h"

namespace hone {
namespace {

constexpr int64_t kSide = 16;
constexpr int64_t kStepBytes = 32;
constexpr ir::Type kFragment = {DType::kInt32, kGpuLanes};

Instruction MmaFor(const Workload& workload) {
  if (workload.integer()) return Instruction::kMmaBytes;
  return workload.precision == Precision::kFp16 ? Instruction::kMmaHalf : Instruction::kMmaTf32;
}

bool HasTensorCores(const Workload& workload, const Setting& setting) {
  return setting.target.isa->Spell(MmaFor(workload), workload.stage().accumulator) != nullptr;
}

class TensorProduct : public WarpProduct {
 public:
  TensorProduct(const Workload& workload, const Setting& setting)
      : mma_(MmaFor(workload)),
        spelled_(HasTensorCores(workload, setting)),
        rate_(spelled_ ? setting.target.isa->rates.tensor : 1) {}

  bool filters_as_rows() const override { return true; }
  DType staged_type() const override {
    if (mma_ == Instruction::kMmaBytes) return DType::kInt32;
    return mma_ == Instruction::kMmaHalf ? DType::kFloat16 : DType::kFloat32;
  }

  const char* Objection(const GemmKnobs& k) const override {
    return k.column_threads == GemmKnobs().column_threads ? nullptr
                                                          : "tensor cores have no column threads";
  }

  Form FormOf(const GemmKnobs& k) const override {
    const auto products = static_cast<double>(2 * k.rows * k.vectors);
    const auto loads = static_cast<double>(k.rows + k.vectors);
    return {.rows = k.rows * kSide,
            .columns = k.vectors * kSide,
            .depth = kStepBytes / SizeOf(staged_type()),
            .sum_vectors = 2 * k.rows * k.vectors,
            .sum_padding = 8,
            .registers = 40 + 4 * products + 8 * loads,
            .instructions = 2 * products + loads * (mma_ == Instruction::kMmaTf32 ? 5 : 1),
            .tensor_cycles = products * kSide * kSide * 8 / rate_,
            .local_bytes = loads * kSide * kStepBytes,
            .exchange_bytes = spelled_ ? 0 : kExchangeBytes};
  }

  void Step(Builder& b, const GemmKnobs& k, const Operands& operands,
            const std::vector<Expr>& sums) const override {
    const Expr& lane = operands.lane;
    // Each eight threads point to the rows of one matrix of 8 rows and 16 bytes.
    const auto load = [&](const LocalTile& tile, const Expr& row, const Expr& half) {
      const Expr address =
          tile.start + row * tile.pitch + half * (kStepBytes / 2 / SizeOf(staged_type()));
      Expr fragment = b.Let(ir::Invoke(Instruction::kLoadMatrices, kFragment,
                                       {operands.exchange, Reinterpret(address, DType::kInt32)}));
      if (mma_ != Instruction::kMmaTf32) return fragment;
      return b.Let(ir::Apply(Instruction::kRoundToTf32, {fragment}));
    };
    std::vector<Expr> pixels(k.rows);
    for (int64_t row = 0; row < k.rows; ++row)
      pixels[row] = load(operands.pixels, lane % kSide + row * kSide, lane / kSide);
    std::vector<Expr> weights(k.vectors);
    for (int64_t vector = 0; vector < k.vectors; ++vector) {
      weights[vector] =
          load(operands.weights, lane / kSide * 8 + lane % 8 + vector * kSide, lane / 8 % 2);
    }
    for (int64_t index = 0; index < std::ssize(sums); ++index) {
      const int64_t eighth = index % (2 * k.vectors);
      b.Set(sums[index], ir::Invoke(mma_, sums[index].type(),
                                    {operands.exchange, pixels[index / (2 * k.vectors)],
                                     weights[eighth / 2], sums[index]},
                                    static_cast<int>(eighth % 2)));
    }
  }

  void Spill(Builder& b, const GemmKnobs& k, const Expr& lane, const std::vector<Expr>& sums,
             const LocalTile& to) const override {
    const Expr corner = b.Let(to.start + lane / 4 * to.pitch + lane % 4 * 2);
    for (int64_t index = 0; index < std::ssize(sums); ++index) {
      for (int part = 0; part < kGpuLanes; ++part) {
        const int64_t row = index / (2 * k.vectors) * kSide + int64_t{8} * (part / 2);
        b.Store(corner + row * to.pitch + index % (2 * k.vectors) * 8 + part % 2,
                Lane(sums[index], part));
      }
    }
  }

 private:
  Instruction mma_;
  bool spelled_;
  double rate_;
};

class TensorGemm : public Gemm {
 public:
  static constexpr const char* kName = "gpu_mma";

  static bool Applies(const Workload& workload) {
    return (workload.precision != Precision::kFp32 || workload.integer()) &&
           !workload.conv()->depthwise();
  }

  TensorGemm(const Workload& workload, const Setting& setting)
      : Gemm(workload, setting, std::make_unique<TensorProduct>(workload, setting)) {}

  // Without tensor cores, its schedules are legal, for tests, but never worth a trial.
  std::vector<Knobs> Space() const {
    if (!HasTensorCores(workload(), setting())) return {};
    std::vector<Knobs> space(1);
    Vary(space, &Knobs::rows, Doublings(1, 4, CeilDiv(access().pixels(), kSide)));
    Vary(space, &Knobs::vectors, Doublings(1, 4, CeilDiv(access().weights().filters, kSide)));
    const int64_t step = kStepBytes / SizeOf(access().weights().dtype);
    return Arrangements(std::move(space), {2 * step, 16 * step});
  }
};

}  // namespace

Template GpuMmaTemplate() { return TemplateFor<TensorGemm>::Get(); }

}  // namespace hone
