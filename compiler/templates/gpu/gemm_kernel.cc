// The code of an implicit GEMM, around its warps' product.
#include <numeric>

#include "compiler/templates/gpu/gemm.h"

namespace hone {
namespace {

// How a group's threads share a matrix in pieces. Each keeps to one column, in several rows.
struct Sharing {
  Sharing(Builder& b, int64_t threads, int64_t row_count, int64_t width, int64_t piece)
      : rows(row_count),
        step(threads / (width / piece)),
        count(CeilDiv(rows, step)),
        column(b.Let(b.thread() % (width / piece) * piece)),
        first_row(b.Let(b.thread() / (width / piece))) {}

  Expr Row(const Expr& index) const { return first_row + index * step; }
  int64_t largest_row() const { return count * step - 1; }
  Expr IsInside(const Expr& index) const { return Below(Row(index), rows, largest_row()); }

  int64_t rows;
  int64_t step;
  int64_t count;
  Expr column;
  Expr first_row;
};

// A vector that waits in registers, while the product goes on, for its place in local memory.
struct Held {
  Expr wanted;
  Expr place;
  Expr value;
};

class GemmGroup {
 public:
  GemmGroup(Builder& b, const Expr& number, const Workload& workload, const ConvAccess& access,
            const WarpProduct& product, const GemmKnobs& k, const Gemm::Plan& plan)
      : b_(b),
        workload_(workload),
        access_(access),
        weights_(access.weights()),
        product_(product),
        k_(k),
        p_(plan),
        staged_(product.staged_type()),
        place_(Unflatten(b, number, plan.grid)),
        tile_number_(b.Let(number / k.split)),
        first_pixel_(b.Let(place_[1] * plan.rows)),
        first_filter_(b.Let(place_[2] * plan.columns)),
        pixel_sharing_(b, plan.threads, plan.rows, k.depth, Piece(plan.async_pixels)),
        weight_sharing_(b, plan.threads, weights_.filters_as_rows ? plan.columns : k.depth,
                        weights_.filters_as_rows ? k.depth : plan.columns,
                        Piece(plan.async_weights)),
        matrix_(weights_.Start(b, workload, place_[0])),
        // Slices, rows, columns and lanes.
        thread_(Unflatten(b, b.thread(), {k.slices, k.row_warps, k.column_warps, kWarp})) {
    for (int64_t index = 0; index < pixel_sharing_.count; ++index) {
      pixels_.push_back(
          access.Pixel(b, first_pixel_ + pixel_sharing_.Row(index), LargestPixel(pixel_sharing_)));
    }
  }

  void Emit() {
    std::vector<Expr> sums(p_.warp.sum_vectors);
    for (Expr& sum : sums) sum = b_.Var(ir::Constant(0, kGpuLanes, SumType()));
    PassThroughDepth(sums);
    b_.Perform(Instruction::kBarrier);
    product_.Spill(
        b_, k_, thread_[3], sums,
        {b_.Let(LocalSums() + (thread_[0] * p_.rows + thread_[1] * p_.warp.rows) * p_.sum_pitch +
                thread_[2] * p_.warp.columns),
         p_.sum_pitch});
    b_.Perform(Instruction::kBarrier);
    const Sharing outputs(b_, p_.threads, p_.rows, p_.columns, kGpuLanes);
    if (k_.split > 1) return HandOver(outputs);
    Finish(outputs, [&](const Expr& index) { return SumOfSlices(outputs, index); });
  }

 private:
  DType SumType() const { return workload_.stage().accumulator; }
  Expr LocalSums() const { return Reinterpret(b_.local_memory(), SumType()); }
  int64_t Piece(bool async) const { return async ? kCopyBytes / SizeOf(staged_) : kGpuLanes; }
  int64_t LargestPixel(const Sharing& sharing) const {
    return (p_.grid[1] - 1) * p_.rows + sharing.largest_row();
  }
  int64_t LargestLevel() const { return k_.split * p_.turns * k_.depth - 1; }
  int64_t LargestFilter() const { return p_.grid[2] * p_.columns - 1; }
  Expr Slot(const Expr& turn) const {
    const Expr slot = p_.turns <= p_.slots ? turn : turn % p_.slots;
    return b_.Let(Reinterpret(b_.local_memory(), staged_) + slot * p_.slot_size);
  }
  Expr AfterTiles(int64_t bytes) const {
    return Reinterpret(b_.local_memory(), DType::kInt32) + (p_.tile_bytes + bytes) / kFloatBytes;
  }

  void CopyAsync(const Expr& wanted, const Expr& to, const Expr& from, const Expr& real) const {
    const DType dtype = from.type().dtype;
    b_.If(wanted, [&] {
      b_.Perform(Instruction::kCopyAsync, {Reinterpret(to, dtype), from, real}, 0,
                 {dtype, kGpuLanes});
    });
  }

  void FetchPixels(const Expr& go, const Expr& first_level, const Expr& slot,
                   std::vector<Held>& held) const {
    const Sharing& sharing = pixel_sharing_;
    const int64_t channels = access_.conv().group_channels();
    const Expr level = b_.Let(first_level + sharing.column);
    // Where a tile lies within one tap, all threads agree on it, which costs less.
    const bool one_tap = weights_.channels % k_.depth == 0;
    const bool pointwise = weights_.depth == weights_.channels;
    const Expr tap = pointwise ? 0 : b_.Let((one_tap ? first_level : level) / weights_.channels);
    const Expr channel = b_.Let(level - tap * weights_.channels);
    const Expr within = b_.Let(And(go, Below(level, weights_.depth, LargestLevel())));
    for (int64_t index = 0; index < sharing.count; ++index) {
      auto [at, inside] = access_.Source(b_, pixels_[index], tap);
      at[kChannelAxis] = place_[0] * channels + channel * weights_.level_channels;
      const Expr real = And(And(within, inside), Below(first_pixel_ + sharing.Row(index),
                                                       access_.pixels(), LargestPixel(sharing)));
      const Expr wanted = And(go, sharing.IsInside(index));
      const Expr to = slot + sharing.Row(index) * p_.pixel_pitch + sharing.column;
      if (p_.async_pixels) {
        CopyAsync(wanted, to, AddressIn(b_, workload_, ImageInput(workload_), at), real);
        continue;
      }
      held.push_back(
          {wanted, to,
           access_.Read(b_, at, place_[0], channel, weights_.channels - 1, b_.Let(real))});
    }
  }

  void FetchWeights(const Expr& go, const Expr& first_level, const Expr& slot,
                    std::vector<Held>& held) const {
    const Sharing& sharing = weight_sharing_;
    const bool by_filter = weights_.filters_as_rows;
    const Expr column = b_.Let((by_filter ? first_level : first_filter_) + sharing.column);
    const Expr within = b_.Let(
        And(go, Below(column, weights_.pitch(), by_filter ? LargestLevel() : LargestFilter())));
    const int64_t largest_row =
        (by_filter ? LargestFilter() : LargestLevel()) + sharing.largest_row() - (sharing.rows - 1);
    for (int64_t index = 0; index < sharing.count; ++index) {
      const Expr row = (by_filter ? first_filter_ : first_level) + sharing.Row(index);
      const Expr real = And(within, Below(row, weights_.rows(), largest_row));
      const Expr wanted = And(go, sharing.IsInside(index));
      const Expr from = matrix_ + row * weights_.pitch() + column;
      const Expr to =
          slot + p_.rows * p_.pixel_pitch + sharing.Row(index) * p_.weight_pitch + sharing.column;
      if (p_.async_weights) {
        CopyAsync(wanted, to, from, real);
      } else {
        held.push_back(
            {wanted, to, b_.Let(ir::Load(from, {kGpuLanes, Select(real, kGpuLanes, 0)}))});
      }
    }
  }

  // Starts to bring a turn's tiles, if `go`. A turn is always one batch of copies.
  std::vector<Held> Fetch(const Expr& turn, const Expr& go) const {
    std::vector<Held> held;
    if (go.constant() != 0) {
      const Expr first_level = b_.Let((place_[3] * p_.turns + turn) * k_.depth);
      const Expr slot = Slot(turn);
      FetchWeights(go, first_level, slot, held);
      FetchPixels(go, first_level, slot, held);
    }
    if (k_.async != 0) b_.Perform(Instruction::kCommitCopies);
    return held;
  }

  void Deposit(const std::vector<Held>& held) const {
    for (const Held& each : held)
      b_.If(each.wanted, [&] { b_.Store(each.place, ToType(each.value, staged_)); });
  }

  void Multiply(const Expr& turn, const std::vector<Expr>& sums) const {
    const Expr slot = Slot(turn);
    const int64_t steps = k_.depth / (k_.slices * p_.warp.depth);
    const Expr filter = thread_[2] * p_.warp.columns;
    b_.Unrolled(steps, [&](const Expr& step) {
      const Expr level = b_.Let((thread_[0] * steps + step) * p_.warp.depth);
      const Expr weight = weights_.filters_as_rows ? filter * p_.weight_pitch + level
                                                   : level * p_.weight_pitch + filter;
      product_.Step(
          b_, k_,
          {{b_.Let(slot + thread_[1] * (p_.warp.rows * p_.pixel_pitch) + level), p_.pixel_pitch},
           {b_.Let(slot + p_.rows * p_.pixel_pitch + weight), p_.weight_pitch},
           AfterTiles(0),
           thread_[3]},
          sums);
    });
  }

  // One barrier a turn both shows the turn's tiles to all, and frees the slot of the turn before.
  void PassThroughDepth(const std::vector<Expr>& sums) const {
    const int64_t lead = std::min(k_.stages - 1, p_.turns);
    b_.For(lead, [&](const Expr& turn) { Deposit(Fetch(turn, Expr(0) < 1)); });
    b_.For(p_.turns, [&](const Expr& turn) {
      if (k_.async != 0) b_.Perform(Instruction::kAwaitCopies, {}, static_cast<int>(lead - 1));
      b_.Perform(Instruction::kBarrier);
      const Expr next = b_.Let(turn + lead);
      const std::vector<Held> held =
          Fetch(next, lead == p_.turns ? Expr(1) < 0 : b_.Let(next < p_.turns));
      Multiply(turn, sums);
      Deposit(held);
    });
  }

  // A thread past the tile's last row repeats that row.
  Expr RowWithin(const Sharing& outputs, const Expr& index) const {
    return Select(outputs.IsInside(index), outputs.Row(index), p_.rows - 1);
  }
  Expr IsOutput(const Sharing& outputs, const Expr& index) const {
    return And(outputs.IsInside(index),
               Below(first_pixel_ + outputs.Row(index), access_.pixels(), LargestPixel(outputs)));
  }

  Expr SumOfSlices(const Sharing& outputs, const Expr& index) const {
    const Expr first =
        b_.Let(LocalSums() + RowWithin(outputs, index) * p_.sum_pitch + outputs.column);
    Expr sum = ir::Load(first, {kGpuLanes});
    for (int64_t slice = 1; slice < k_.slices; ++slice)
      sum = sum + ir::Load(first + slice * p_.rows * p_.sum_pitch, {kGpuLanes});
    return b_.Let(sum);
  }

  void Finish(const Sharing& outputs, const std::function<Expr(const Expr&)>& sum_of) const {
    int64_t together = 4;
    while (outputs.count % together != 0) --together;
    const Expr filter = b_.Let(first_filter_ + outputs.column);
    b_.For(outputs.count / together, [&](const Expr& batch) {
      std::vector<Outlet> outlets;
      for (int64_t each = 0; each < together; ++each) {
        const Expr index = batch * together + each;
        const Point pixel =
            access_.Pixel(b_, first_pixel_ + outputs.Row(index), LargestPixel(outputs));
        outlets.push_back(access_.OutletAt(b_, pixel, IsOutput(outputs, index), place_[0], filter,
                                           LargestFilter(), sum_of(index)));
      }
      WriteOutputs(b_, workload_, outlets);
    });
  }

  // The sums are added in the order of the splits, so the result is the same whichever is last.
  void HandOver(const Sharing& outputs) const {
    const int64_t tile_size = p_.rows * p_.columns;
    const Expr partials = b_.Let(Reinterpret(SharedMemory(b_, workload_), SumType()) +
                                 tile_number_ * (k_.split * tile_size) + outputs.column);
    b_.For(outputs.count, [&](const Expr& index) {
      b_.If(IsOutput(outputs, index), [&] {
        b_.Perform(Instruction::kPublish,
                   {partials + place_[3] * tile_size + outputs.Row(index) * p_.columns,
                    SumOfSlices(outputs, index)},
                   0, {SumType(), kGpuLanes});
      });
    });
    b_.Perform(Instruction::kFence);
    b_.Perform(Instruction::kBarrier);
    const Expr last = b_.Let(AfterTiles(p_.threads * p_.warp.exchange_bytes));
    b_.If(Equal(b_.thread(), 0), [&] {
      b_.Store(last, ir::Invoke(Instruction::kArrive, {DType::kInt32},
                                {b_.counters() + tile_number_, k_.split}));
      b_.Perform(Instruction::kFence);
    });
    b_.Perform(Instruction::kBarrier);
    b_.If(0 < AsIndex(LoadScalar(last)), [&] {
      Finish(outputs, [&](const Expr& index) {
        // The first row of a tile is always real.
        const Expr first =
            b_.Let(partials + Select(IsOutput(outputs, index), outputs.Row(index), 0) * p_.columns);
        std::vector<Expr> terms(k_.split);
        for (int64_t split = 0; split < k_.split; ++split) {
          terms[split] = b_.Let(ir::Invoke(Instruction::kLoadPublished, {SumType(), kGpuLanes},
                                           {first + split * tile_size}));
        }
        return b_.Let(std::accumulate(terms.begin() + 1, terms.end(), terms[0]));
      });
    });
  }

  Builder& b_;
  const Workload& workload_;
  const ConvAccess& access_;
  const WeightMatrix& weights_;
  const WarpProduct& product_;
  const GemmKnobs& k_;
  const Gemm::Plan& p_;
  const DType staged_;
  const Point place_;
  const Expr tile_number_;
  const Expr first_pixel_;
  const Expr first_filter_;
  const Sharing pixel_sharing_;
  const Sharing weight_sharing_;
  const Expr matrix_;
  const Point thread_;
  std::vector<Point> pixels_;  // Those that the thread fetches.
};

}  // namespace

Kernel GemmKernel(const Workload& workload, const ConvAccess& access, const WarpProduct& product,
                  const GemmKnobs& k, const Gemm::Plan& plan) {
  Kernel kernel = {{plan.groups.MakePhase("gemm", workload, [&](Builder& b, const Expr& group) {
    GemmGroup(b, group, workload, access, product, k, plan).Emit();
  })}};
  if (k.split > 1) {
    kernel.shared_bytes = plan.groups.count * plan.rows * plan.columns * kFloatBytes;
    kernel.counters = plan.groups.count / k.split;
  }
  return kernel;
}

}  // namespace hone
