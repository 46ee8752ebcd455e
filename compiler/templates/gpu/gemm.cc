// The space, the rules and the cost of an implicit GEMM. gemm_kernel.cc has its code.
#include "compiler/templates/gpu/gemm.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace hone {
namespace {

bool CopiesAsItIs(const Workload& workload, DType staged) {
  // A copy pads with zeros.
  const Conv& conv = *workload.conv();
  const bool padded = conv.height.TouchesPadding() || conv.width.TouchesPadding();
  if (workload.integer() ? padded && HasZeroPoint(workload) : PlainInput(workload) < 0)
    return false;
  const Operand& input = workload.inputs[ImageInput(workload)];
  const int64_t piece = kCopyBytes / SizeOf(input.dtype);
  const Shape& strides = input.strides;
  return (input.dtype == staged || workload.integer()) && strides[kChannelAxis] == 1 &&
         std::ranges::all_of(Shape{workload.conv()->group_channels(), strides[kBatchAxis],
                                   strides[kHeightAxis], strides[kWidthAxis]},
                             [&](int64_t value) { return value % piece == 0; });
}

double Real(int64_t value) { return static_cast<double>(value); }

}  // namespace

Gemm::Gemm(const Workload& workload, const Setting& setting, std::unique_ptr<WarpProduct> product)
    : workload_(workload),
      setting_(setting),
      product_(std::move(product)),
      access_(workload, product_->filters_as_rows()),
      pixels_copy_as_they_are_(CopiesAsItIs(workload, product_->staged_type())) {}

Gemm::Plan Gemm::PlanOf(const Knobs& k) const {
  const WeightMatrix& weights = access_.weights();
  const int64_t size = SizeOf(product_->staged_type());
  Plan p = {};
  p.warp = product_->FormOf(k);
  p.rows = p.warp.rows * k.row_warps;
  p.columns = p.warp.columns * k.column_warps;
  p.threads = kWarp * k.row_warps * k.column_warps * k.slices;
  p.grid = {weights.groups, CeilDiv(access_.pixels(), p.rows), CeilDiv(weights.filters, p.columns),
            k.split};
  p.turns = CeilDiv(CeilDiv(weights.depth, k.depth), k.split);
  p.slots = std::min(k.stages, p.turns);
  p.async_pixels = k.async != 0 && pixels_copy_as_they_are_;
  p.async_weights = k.async != 0 && weights.dtype == product_->staged_type();
  // Eight rows that are an odd count of 16 bytes apart fall in different banks.
  p.pixel_pitch = k.depth + kCopyBytes / size;
  p.weight_pitch = weights.filters_as_rows ? p.pixel_pitch : p.columns;
  p.slot_size =
      p.rows * p.pixel_pitch + (weights.filters_as_rows ? p.columns : k.depth) * p.weight_pitch;
  p.sum_pitch = p.columns + p.warp.sum_padding;
  p.tile_bytes =
      std::max(p.slots * p.slot_size * size, k.slices * p.rows * p.sum_pitch * kFloatBytes);
  p.groups = {ElementCount(p.grid), p.threads,
              p.tile_bytes + p.threads * p.warp.exchange_bytes + (k.split > 1 ? kCopyBytes : 0)};
  return p;
}

std::vector<GemmKnobs> Gemm::Arrangements(std::vector<Knobs> space, const Shape& depths) const {
  constexpr int64_t kMostWarps = 8;
  const WeightMatrix& weights = access_.weights();
  const Target& target = setting_.target;
  Vary(space, &Knobs::row_warps, [&](const Knobs& k) {
    return Doublings(1, 4, CeilDiv(access_.pixels(), product_->FormOf(k).rows));
  });
  Vary(space, &Knobs::column_warps, [&](const Knobs& k) {
    return Doublings(1, std::min<int64_t>(4, kMostWarps / k.row_warps),
                     CeilDiv(weights.filters, product_->FormOf(k).columns));
  });
  // Sharing out the depth only pays while units would otherwise be idle.
  const auto room = [&](const Knobs& k, int64_t warps_of_a_unit) {
    const Plan p = PlanOf(k);
    return warps_of_a_unit * target.gpu.units * kWarp / (p.groups.count * p.threads);
  };
  Vary(space, &Knobs::slices, [&](const Knobs& k) {
    return Doublings(1, std::min(kMostWarps / (k.row_warps * k.column_warps), room(k, 32)));
  });
  std::erase_if(space, [&](const Knobs& k) {
    const Plan p = PlanOf(k);
    return (p.rows > 4 * p.columns && p.columns < weights.filters) ||
           (p.columns > 4 * p.rows && p.rows < access_.pixels()) ||
           (p.threads == kWarp && p.groups.count > target.gpu.units);
  });
  Vary(space, &Knobs::depth,
       [&](const Knobs& /*k*/) { return Doublings(depths.front(), depths.back(), weights.depth); });
  // OpenCL 1.2 does not promise that one group sees what another has written.
  Vary(space, &Knobs::split, [&](const Knobs& k) {
    const Plan p = PlanOf(k);
    Shape splits = {1};
    for (const int64_t split : {2, 3, 4, 6, 8, 12, 16}) {
      if (target.isa->api == Api::kCuda && p.groups.count * split <= 3 * target.gpu.units &&
          split <= p.turns)
        splits.push_back(split);
    }
    return splits;
  });
  const bool async = target.isa->Spell(Instruction::kCopyAsync, DType::kFloat32) != nullptr;
  Vary(space, &Knobs::async, Shape{async ? 1 : 0});
  Vary(space, &Knobs::stages, [&](const Knobs& k) {
    const Plan p = PlanOf(k);
    Shape stages = {2};
    for (const int64_t more : {3, 4, 6}) {
      if (p.async_weights && stages.back() <= p.turns) stages.push_back(more);
    }
    return stages;
  });
  return space;
}

const char* Gemm::Objection(const Knobs& k) const {
  constexpr int64_t kMostFetches = 16;
  constexpr double kMostRegisters = 255;
  constexpr double kUnitRegisters = 65536;
  if (const char* objection = product_->Objection(k)) return objection;
  const Plan p = PlanOf(k);
  for (const int64_t value : {k.depth, p.columns, p.threads}) {
    if (!std::has_single_bit(static_cast<uint64_t>(value)))
      return "the depth, the columns and the threads of a tile must be powers of two";
  }
  if (k.depth % (k.slices * p.warp.depth) != 0) return "the depth must give each slice whole steps";
  if ((k.split - 1) * p.turns * k.depth >= access_.weights().depth)
    return "the split leaves a group with no work";
  if (std::max(k.depth, p.columns) > kGpuLanes * p.threads)
    return "there are too few threads for a row of the tile";
  const int64_t piece = k.async != 0 ? kCopyBytes / SizeOf(product_->staged_type()) : kGpuLanes;
  if (std::max(p.rows, p.columns) * k.depth > kMostFetches * piece * p.threads ||
      p.warp.registers > std::min(kMostRegisters, kUnitRegisters / Real(p.threads))) {
    return "the tile needs more registers than there are";
  }
  if (k.split > 1 && p.groups.count * p.rows * p.columns > kMostGpuElements)
    return "the split needs too much memory";
  return p.groups.Objection(setting_.target.gpu);
}

Cost Gemm::Estimate(const Knobs& k) const {
  const Plan p = PlanOf(k);
  const Stage& stage = workload_.stage();
  const double size = Real(SizeOf(product_->staged_type()));
  const double threads = Real(p.threads);
  const double turns = Real(p.turns);
  const double steps = turns * Real(k.depth / (k.slices * p.warp.depth));
  const auto fetches = [&](int64_t rows, bool async) {
    return std::ceil(Real(rows * k.depth) / threads / (async ? kCopyBytes / size : kGpuLanes));
  };
  const double pixel_fetches = fetches(p.rows, p.async_pixels);
  const double weight_fetches = fetches(p.columns, p.async_weights);
  const double held = (p.async_pixels ? 0 : pixel_fetches) + (p.async_weights ? 0 : weight_fetches);
  const bool pointwise = access_.weights().depth == access_.weights().channels;
  const double pixel_work =
      (pointwise ? 3 : 9) + (p.async_pixels ? 0 : 4 * OperationCount(stage.prologue));
  const double outputs = std::ceil(Real(p.rows * p.columns) / kGpuLanes / threads);
  const double sum_bytes = Real(p.rows * p.columns * kFloatBytes);
  const double tile_bytes = Real((p.rows + p.columns) * k.depth) * size;
  const double in_flight = p.async_pixels && p.async_weights ? Real(k.stages - 1) : 1;
  const double handover = k.split > 1 ? 1 : 0;
  return EstimateGroups(
      {.groups = p.groups,
       .registers = p.warp.registers + 4 * held + 2 * pixel_fetches,
       .instructions = steps * p.warp.instructions +
                       turns * (pixel_fetches * pixel_work + 3 * weight_fetches + 2 * held + 12) +
                       12 * pixel_fetches + Real(2 * p.warp.sum_vectors) + 40 +
                       outputs * (16 + Real(5 * k.slices) + handover * Real(5 * k.split) +
                                  4 * OperationCount(stage.epilogue)),
       .tensor_cycles = steps * p.warp.tensor_cycles * threads / kWarp,
       .local_bytes = steps * p.warp.local_bytes * threads / kWarp + turns * tile_bytes +
                      2 * Real(k.slices) * sum_bytes,
       .far_bytes = turns * tile_bytes + sum_bytes * (1 + handover * Real(k.split) / 2),
       .round_trips = std::ceil(turns / in_flight) + std::ceil(outputs / 4) + 4 * handover,
       .barriers = turns + 2 + 2 * handover,
       .weight_bytes = Real(access_.weights().bytes())},
      setting_);
}

Implementation Gemm::Generate(const Knobs& k) const {
  return access_.weights().With(GemmKernel(workload_, access_, *product_, k, PlanOf(k)), workload_);
}

}  // namespace hone
