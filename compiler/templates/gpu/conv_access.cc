#include "compiler/templates/gpu/conv_access.h"

#include "compiler/templates/math.h"

namespace hone {
namespace {

Expr WithoutZeroPoint(Builder& b, const Workload& workload, const Outlet& outlet) {
  if (!HasZeroPoint(workload) || workload.conv()->depthwise()) return outlet.result;
  const Expr totals = Reinterpret(b.argument(workload.stage().weights), DType::kInt32);
  return outlet.result - ir::Load(totals + outlet.at[kChannelAxis], {kGpuLanes, outlet.count}) *
                             Splat(ZeroPoint(b, workload), kGpuLanes, DType::kInt32);
}

Phase TotalsPhase(const Operand& source) {
  const Shape& strides = source.strides;
  const int64_t filters = source.shape[0];
  const Shape filter(source.shape.begin() + 1, source.shape.end());
  return MakePhase("totals", 1, CeilDiv(filters, kGpuLanes), [&](Builder& b, const Expr& part) {
    const Expr first = b.Let(part * kGpuLanes);
    const Expr total = b.Var(ir::Constant(0, kGpuLanes, DType::kInt32));
    b.For(ElementCount(filter), [&](const Expr& index) {
      const Point at = Unflatten(b, index, filter);
      const Expr from = Reinterpret(b.argument(0), source.dtype) + first * strides[0] +
                        at[0] * strides[1] + at[1] * strides[2] + at[2] * strides[3];
      b.Set(total, total + Convert(ir::Load(from, {kGpuLanes, filters - first,
                                                   std::max<int64_t>(1, strides[0])}),
                                   DType::kInt32));
    });
    b.Store(Reinterpret(b.argument(1), DType::kInt32) + first, total);
  });
}

}  // namespace

Expr Unnarrowed(const Expr& vector) {
  return vector.type().dtype == DType::kFloat16 ? ToType(vector, DType::kFloat32) : vector;
}

Expr AddLevel(const Expr& weights, const Expr& pixel, int level, const Expr& sums) {
  if (IsFloat(sums.type().dtype)) return MulAddLane(weights, pixel, level, sums);
  return ir::Invoke(Instruction::kDotLane, sums.type(), {weights, pixel, sums}, level);
}

int PlainInput(const Workload& workload) {
  const Stage& stage = workload.stage();
  if (stage.prologue.op != Formula::Op::kInput) return -1;
  const Operand& input = workload.inputs[stage.prologue.index];
  const bool whole = input.shape == InputImage(stage.anchor);
  return whole && (input.strides[kChannelAxis] != 0 || input.shape[kChannelAxis] == 1)
             ? stage.prologue.index
             : -1;
}

Expr ReadStored(Builder& b, const Workload& workload, const Point& at, const Expr& count) {
  if (const int plain = PlainInput(workload); plain >= 0) {
    const int64_t stride = std::max<int64_t>(1, workload.inputs[plain].strides[kChannelAxis]);
    return b.Let(ir::Load(AddressIn(b, workload, plain, at), {kGpuLanes, count, stride}));
  }
  // An operand that broadcasts is read whatever the count.
  Point inside = at;
  for (Expr& index : inside) index = b.Let(Select(0 < count, index, 0));
  Expr value = Site::Prologue(b, workload, kGpuLanes, inside).Value(Point(at.size()), count);
  if (ir::Access{kGpuLanes, count}.whole()) return value;
  return b.Let(Select(ir::LaneNumbers(kGpuLanes) < Splat(count, kGpuLanes, DType::kInt32), value,
                      Like(value, 0)));
}

Expr ReadPadded(Builder& b, const Workload& workload, const Point& at, const Expr& count) {
  return b.Let(Unnarrowed(ReadStored(b, workload, at, count)));
}

void WriteOutputs(Builder& b, const Workload& workload, const std::vector<Outlet>& outlets) {
  const Point here(kImageRank);
  std::vector<std::pair<Site, Expr>> values;
  values.reserve(outlets.size());
  for (const Outlet& outlet : outlets) {
    const Site site = Site::Epilogue(b, workload, kGpuLanes, outlet.at);
    values.emplace_back(site,
                        site.Value(here, outlet.count, WithoutZeroPoint(b, workload, outlet)));
  }
  for (size_t index = 0; index < values.size(); ++index)
    values[index].first.Write(here, outlets[index].count, values[index].second);
}

WeightMatrix::WeightMatrix(const Workload& workload, bool as_rows) : filters_as_rows(as_rows) {
  const Conv& conv = *workload.conv();
  const bool half = workload.precision == Precision::kFp16 && !conv.depthwise();
  dtype = half ? DType::kFloat16 : workload.stage().accumulator;
  groups = conv.depthwise() ? 1 : conv.groups;
  filters = conv.filters / groups;
  level_channels = workload.integer() && !conv.depthwise() ? kFloatBytes : 1;
  channels =
      conv.depthwise() ? 1 : RoundUp(CeilDiv(conv.group_channels(), level_channels), kGpuLanes);
  depth = conv.height.kernel * conv.width.kernel * channels;
  totals = HasZeroPoint(workload) && !conv.depthwise() ? RoundUp(conv.filters, kGpuLanes) : 0;
}

int64_t WeightMatrix::pitch() const {
  return filters_as_rows ? RoundUp(depth, kCopyBytes / SizeOf(dtype)) : RoundUp(filters, kGpuLanes);
}

Expr WeightMatrix::Start(Builder& b, const Workload& workload, const Expr& group) const {
  return b.Let(Reinterpret(b.argument(workload.stage().weights), dtype) + totals +
               group * (rows() * pitch()));
}

// `at` is the group, the row and the vector.
Expr WeightMatrix::PackedVector(Builder& b, const Operand& source, const Point& at) const {
  const Shape& strides = source.strides;
  const int64_t tap_columns = source.shape[kWidthAxis];
  const Expr along = b.Let(at[2] * kGpuLanes);
  const Expr filter = filters_as_rows ? at[1] : along;
  const Expr level = filters_as_rows ? along : at[1];
  const Expr tap = b.Let(level / channels);
  const Expr channel = b.Let(level % channels);
  const Expr from =
      b.Let(Reinterpret(b.argument(0), source.dtype) + (at[0] * filters + filter) * strides[0] +
            channel * (level_channels * strides[1]) + tap / tap_columns * strides[2] +
            tap % tap_columns * strides[3]);
  const auto load = [&](int64_t term) {
    const int64_t real = CeilDiv(source.shape[kChannelAxis] - term, level_channels);
    const Expr count =
        filters_as_rows ? LanesIf(Below(level, depth, pitch() - 1), channel, real, channels - 1)
                        : LanesIf(Below(channel, real, channels - 1), filter, filters, pitch() - 1);
    return b.Let(ir::Load(
        from + term * strides[1],
        {kGpuLanes, b.Let(count),
         std::max<int64_t>(1, filters_as_rows ? level_channels * strides[1] : strides[0])}));
  };
  if (level_channels == 1)
    return dtype == DType::kFloat16 ? math::ToHalf(b, load(0)) : Convert(load(0), dtype);
  Expr words = ir::Constant(0, kGpuLanes, dtype);
  for (int64_t term = 0; term < std::min(level_channels, source.shape[kChannelAxis]); ++term) {
    const Expr bits = Convert(Reinterpret(load(term), DType::kUint8), dtype);
    words = Bitwise(ir::Operator::kBitOr, words,
                    Bitwise(ir::Operator::kShiftLeft, bits, ir::Splat(8 * term, kGpuLanes, dtype)));
  }
  return words;
}

// The packer also runs on the host, so it keeps to what every CPU can do.
Implementation WeightMatrix::With(Kernel kernel, const Workload& workload) const {
  const Operand& source = workload.inputs[workload.stage().weights];
  const Shape grid = {groups, rows(), pitch() / kGpuLanes};
  Kernel packer = {{MakePhase("pack", 1, ElementCount(grid), [&](Builder& b, const Expr& part) {
    const Expr value = PackedVector(b, source, Unflatten(b, part, grid));
    b.Store(Reinterpret(b.argument(1), dtype) + totals + part * kGpuLanes, value);
  })}};
  if (totals > 0) packer.phases.push_back(TotalsPhase(source));
  return {std::move(kernel), std::move(packer), bytes()};
}

ConvAccess::ConvAccess(const Workload& workload, bool filters_as_rows)
    : workload_(workload),
      conv_(*workload.conv()),
      weights_(workload, filters_as_rows),
      pixels_(ElementCount(workload.output.shape) / conv_.filters) {}

Point ConvAccess::Pixel(Builder& b, const Expr& number, int64_t largest) const {
  const Point at = Unflatten(b, b.Let(Select(Below(number, pixels_, largest), number, pixels_ - 1)),
                             {conv_.batch, conv_.height.output(), conv_.width.output()});
  return {at[0], 0, at[1], at[2]};
}

std::pair<Point, Expr> ConvAccess::Source(Builder& b, const Point& pixel, const Expr& tap) const {
  const Window& h = conv_.height;
  const Window& w = conv_.width;
  const Expr y = b.Let(h.Source(pixel[kHeightAxis], h.kernel == 1 ? 0 : tap / w.kernel));
  const Expr x = b.Let(w.Source(pixel[kWidthAxis], tap % w.kernel));
  return {{pixel[kBatchAxis], 0, y, x},
          b.Let(And(IsInside(h, y, h.Source(h.output() - 1, h.kernel - 1)),
                    IsInside(w, x, w.Source(w.output() - 1, w.kernel - 1))))};
}

Expr ConvAccess::Read(Builder& b, Point source, const Expr& group, const Expr& level,
                      int64_t largest, const Expr& real) const {
  const int64_t channels = conv_.group_channels();
  const Expr channel = level * weights_.level_channels;
  source[kChannelAxis] = b.Let(group * channels + channel);
  if (!workload_.integer())
    return ReadStored(b, workload_, source, b.Let(LanesIf(real, channel, channels, largest)));
  const int input = ImageInput(workload_);
  const int64_t stride = std::max<int64_t>(1, workload_.inputs[input].strides[kChannelAxis]);
  const Expr first = b.Let(AddressIn(b, workload_, input, source));
  const Expr padding = Splat(ZeroPoint(b, workload_), kGpuLanes, DType::kUint8);
  std::vector<Expr> words(kGpuLanes, padding);
  for (int64_t word = 0; word < std::min<int64_t>(kGpuLanes, CeilDiv(channels, kGpuLanes));
       ++word) {
    const int64_t skipped = word * kGpuLanes;
    const Expr count =
        b.Let(LanesIf(real, channel + skipped, channels, largest * kGpuLanes + skipped));
    words[word] = b.Let(ir::Load(first + skipped * stride, {kGpuLanes, count, stride}));
    if (HasZeroPoint(workload_)) words[word] = Select(real, words[word], padding);
  }
  return b.Let(ir::Invoke(Instruction::kWords, {DType::kInt32, kGpuLanes}, words));
}

Outlet ConvAccess::OutletAt(Builder& b, Point pixel, const Expr& real, const Expr& group,
                            const Expr& filter, int64_t largest, const Expr& result) const {
  const int64_t filters = weights_.filters;
  pixel[kChannelAxis] = b.Let(group * filters + Select(Below(filter, filters, largest), filter, 0));
  return {std::move(pixel), b.Let(LanesIf(real, filter, filters, largest)), result};
}

}  // namespace hone
