// Implicit GEMM in plain float32, or through dp4a. A thread has `rows` pixels and `vectors` of
// filters, spread so that neighbouring threads read neighbouring banks of local memory.
#include "compiler/templates/gpu/gemm.h"

namespace hone {
namespace {

class ThreadProduct : public WarpProduct {
 public:
  explicit ThreadProduct(DType dtype) : dtype_(dtype) {}

  bool filters_as_rows() const override { return false; }
  DType staged_type() const override { return dtype_; }

  const char* Objection(const GemmKnobs& k) const override {
    return kWarp % k.column_threads == 0 ? nullptr : "the column threads must divide a warp";
  }

  Form FormOf(const GemmKnobs& k) const override {
    const auto sums = static_cast<double>(k.rows * k.vectors * kGpuLanes);
    const auto loads = static_cast<double>(k.rows + kGpuLanes * k.vectors);
    return {.rows = k.rows * RowThreads(k),
            .columns = k.vectors * k.column_threads * kGpuLanes,
            .depth = kGpuLanes,
            .sum_vectors = k.rows * k.vectors,
            .sum_padding = kGpuLanes,
            .registers = 32 + sums + static_cast<double>(4 * k.rows + 8 * k.vectors),
            .instructions = kGpuLanes * sums + loads,
            .tensor_cycles = 0,
            .local_bytes = 256 * loads};
  }

  void Step(Builder& b, const GemmKnobs& k, const Operands& operands,
            const std::vector<Expr>& sums) const override {
    std::vector<Expr> pixels(k.rows);
    for (int64_t row = 0; row < k.rows; ++row) {
      pixels[row] = b.Let(ir::Load(
          operands.pixels.start + Row(k, operands.lane, row) * operands.pixels.pitch, {kGpuLanes}));
    }
    for (int level = 0; level < kGpuLanes; ++level) {
      for (int64_t vector = 0; vector < k.vectors; ++vector) {
        const Expr weights =
            b.Let(ir::Load(operands.weights.start + level * operands.weights.pitch +
                               Column(k, operands.lane, vector),
                           {kGpuLanes}));
        for (int64_t row = 0; row < k.rows; ++row) {
          const Expr& sum = sums[row * k.vectors + vector];
          b.Set(sum, AddLevel(weights, pixels[row], level, sum));
        }
      }
    }
  }

  void Spill(Builder& b, const GemmKnobs& k, const Expr& lane, const std::vector<Expr>& sums,
             const LocalTile& to) const override {
    for (int64_t index = 0; index < std::ssize(sums); ++index) {
      b.Store(to.start + Row(k, lane, index / k.vectors) * to.pitch +
                  Column(k, lane, index % k.vectors),
              sums[index]);
    }
  }

 private:
  static int64_t RowThreads(const GemmKnobs& k) { return kWarp / k.column_threads; }
  static Expr Row(const GemmKnobs& k, const Expr& lane, int64_t row) {
    return lane / k.column_threads + row * RowThreads(k);
  }
  static Expr Column(const GemmKnobs& k, const Expr& lane, int64_t vector) {
    return (lane % k.column_threads + vector * k.column_threads) * kGpuLanes;
  }

  DType dtype_;
};

class ThreadGemm : public Gemm {
 public:
  static constexpr const char* kName = "gpu_gemm";

  static bool Applies(const Workload& workload) {
    return workload.conv() != nullptr && !workload.conv()->depthwise();
  }

  ThreadGemm(const Workload& workload, const Setting& setting)
      : Gemm(workload, setting, std::make_unique<ThreadProduct>(workload.stage().accumulator)) {}

  std::vector<Knobs> Space() const {
    const int64_t pixels = access().pixels();
    const int64_t filter_vectors = CeilDiv(access().weights().filters, kGpuLanes);
    std::vector<Knobs> space(1);
    Vary(space, &Knobs::column_threads,
         pixels < 4 ? Shape{8, 32} : Doublings(4, 8, filter_vectors));
    Vary(space, &Knobs::rows, [&](const Knobs& k) {
      return Doublings(1, 8, CeilDiv(pixels * k.column_threads, kWarp));
    });
    Vary(space, &Knobs::vectors, [&](const Knobs& k) {
      return Doublings(1, k.rows > 2 ? 2 : 1, CeilDiv(filter_vectors, k.column_threads));
    });
    return Arrangements(std::move(space), {8, 64});
  }
};

}  // namespace

Template GpuGemmTemplate() { return TemplateFor<ThreadGemm>::Get(); }

}  // namespace hone
