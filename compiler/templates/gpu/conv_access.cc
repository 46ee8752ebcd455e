#include "compiler/templates/gpu/conv_access.h"

#include "compiler/templates/math.h"

namespace hone {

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
  return b.Let(ToType(ReadStored(b, workload, at, count), DType::kFloat32));
}

void WriteOutputs(Builder& b, const Workload& workload, const std::vector<Outlet>& outlets) {
  const Point here(kImageRank);
  std::vector<std::pair<Site, Expr>> values;
  values.reserve(outlets.size());
  for (const Outlet& outlet : outlets) {
    const Site site = Site::Epilogue(b, workload, kGpuLanes, outlet.at);
    values.emplace_back(site, site.Value(here, outlet.count, outlet.result));
  }
  for (size_t index = 0; index < values.size(); ++index)
    values[index].first.Write(here, outlets[index].count, values[index].second);
}

WeightMatrix::WeightMatrix(const Workload& workload, bool as_rows) : filters_as_rows(as_rows) {
  const Conv& conv = *workload.conv();
  const bool half = workload.precision == Precision::kFp16 && !conv.depthwise();
  dtype = half ? DType::kFloat16 : DType::kFloat32;
  groups = conv.depthwise() ? 1 : conv.groups;
  filters = conv.filters / groups;
  channels = conv.depthwise() ? 1 : RoundUp(conv.group_channels(), kGpuLanes);
  depth = conv.height.kernel * conv.width.kernel * channels;
}

int64_t WeightMatrix::pitch() const {
  return filters_as_rows ? RoundUp(depth, kCopyBytes / SizeOf(dtype)) : RoundUp(filters, kGpuLanes);
}

Expr WeightMatrix::Start(Builder& b, const Workload& workload, const Expr& group) const {
  return b.Let(Reinterpret(b.argument(workload.stage().weights), dtype) +
               group * (rows() * pitch()));
}

// The packer also runs on the host, so it keeps to what every CPU can do.
Implementation WeightMatrix::With(Kernel kernel, const Workload& workload) const {
  const Operand& source = workload.inputs[workload.stage().weights];
  const Shape& strides = source.strides;
  const int64_t real_channels = source.shape[kChannelAxis];
  const int64_t tap_columns = source.shape[kWidthAxis];
  const Shape grid = {groups, rows(), pitch() / kGpuLanes};
  const Phase pack = MakePhase("pack", 1, ElementCount(grid), [&](Builder& b, const Expr& part) {
    const Point at = Unflatten(b, part, grid);
    const Expr along = b.Let(at[2] * kGpuLanes);
    const Expr filter = filters_as_rows ? at[1] : along;
    const Expr level = filters_as_rows ? along : at[1];
    const Expr tap = b.Let(level / channels);
    const Expr channel = b.Let(level % channels);
    const Expr count =
        filters_as_rows
            ? LanesIf(Below(level, depth, pitch() - 1), channel, real_channels, channels - 1)
            : LanesIf(Below(channel, real_channels, channels - 1), filter, filters, pitch() - 1);
    const Expr value = b.Let(ir::Load(
        b.argument(0) + (at[0] * filters + filter) * strides[0] + channel * strides[1] +
            tap / tap_columns * strides[2] + tap % tap_columns * strides[3],
        {kGpuLanes, b.Let(count), std::max<int64_t>(1, strides[filters_as_rows ? 1 : 0])}));
    b.Store(Reinterpret(b.argument(1), dtype) + part * kGpuLanes,
            dtype == DType::kFloat16 ? math::ToHalf(b, value) : value);
  });
  return {std::move(kernel), {{pack}}, bytes()};
}

ConvAccess::ConvAccess(const Workload& workload, bool filters_as_rows)
    : conv_(*workload.conv()),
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

Outlet ConvAccess::OutletAt(Builder& b, Point pixel, const Expr& real, const Expr& group,
                            const Expr& filter, int64_t largest, const Expr& result) const {
  const int64_t filters = weights_.filters;
  pixel[kChannelAxis] = b.Let(group * filters + Select(Below(filter, filters, largest), filter, 0));
  return {std::move(pixel), b.Let(LanesIf(real, filter, filters, largest)), result};
}

}  // namespace hone
