#include "compiler/templates/winograd_patches.h"

namespace hone {
namespace {

// Channels are transformed in runs this long, so that the half-done patch stays in the first cache.
constexpr int64_t kRunChannels = 64;

// `matrix` times the vectors that lie `stride` apart from `address` on.
std::vector<Expr> MultiplyStored(Builder& b, const Matrix& matrix, const Expr& address,
                                 int64_t stride, int lanes) {
  std::vector<Expr> values(matrix[0].size());
  for (int64_t index = 0; index < std::ssize(values); ++index)
    values[index] = ir::Load(address + index * stride, {lanes});
  return Multiply(b, matrix, std::move(values));
}

void StoreEvery(Builder& b, const Expr& address, int64_t stride, const std::vector<Expr>& values) {
  for (int64_t index = 0; index < std::ssize(values); ++index)
    b.Store(address + index * stride, values[index]);
}

}  // namespace

PatchGeometry::PatchGeometry(const Conv& conv, int64_t height, int64_t width)
    : tile_h(height),
      tile_w(width),
      points_h(tile_h + conv.height.kernel - 1),
      points_w(tile_w + conv.width.kernel - 1),
      points(points_h * points_w),
      patches_h(CeilDiv(conv.height.output(), tile_h)),
      patches_w(CeilDiv(conv.width.output(), tile_w)),
      patches(conv.batch * patches_h * patches_w) {}

PatchTransforms::PatchTransforms(const Workload& workload, const PatchGeometry& geometry, int lanes)
    : workload_(workload),
      conv_(*workload.conv()),
      geometry_(geometry),
      lanes_(lanes),
      vertical_(geometry.tile_h, conv_.height.kernel),
      horizontal_(geometry.tile_w, conv_.width.kernel) {}

int64_t PatchTransforms::scratch_floats() const { return geometry_.points * kRunChannels; }

Point PatchTransforms::Corner(Builder& b, const Expr& patch) const {
  const Point at =
      Unflatten(b, b.Let(patch), {conv_.batch, geometry_.patches_h, geometry_.patches_w});
  return {at[0], 0, b.Let(at[1] * geometry_.tile_h), b.Let(at[2] * geometry_.tile_w)};
}

void PatchTransforms::Filter(Builder& b, const PackingSite& site, bool compact) const {
  std::vector<std::vector<Expr>> rows(geometry_.points_h);
  for (int64_t x = 0; x < conv_.width.kernel; ++x) {
    std::vector<Expr> taps(conv_.height.kernel);
    for (int64_t y = 0; y < conv_.height.kernel; ++y) taps[y] = site.load_tap(y, x);
    const std::vector<Expr> column = Multiply(b, vertical_.filter, taps, /*fused=*/false);
    for (int64_t i = 0; i < geometry_.points_h; ++i) rows[i].push_back(column[i]);
  }
  for (int64_t i = 0; i < geometry_.points_h; ++i) {
    const std::vector<Expr> row =
        compact ? rows[i] : Multiply(b, horizontal_.filter, rows[i], /*fused=*/false);
    const int64_t length = std::ssize(row);
    for (int64_t j = 0; j < length; ++j) {
      site.store_row(compact ? (i * conv_.channels + site.channel) * length + j
                             : (i * length + j) * conv_.channels + site.channel,
                     row[j]);
    }
  }
}

void PatchTransforms::InputColumn(Builder& b, const Point& top, const Expr& vectors,
                                  const Expr& to) const {
  const Window& h = conv_.height;
  const Window& w = conv_.width;
  const int64_t last_y = h.Source(geometry_.patches_h * geometry_.tile_h - 1, h.kernel - 1);
  const int64_t last_x = w.Source(geometry_.patches_w * geometry_.tile_w - 1, w.kernel - 1);
  const Site input = Site::Prologue(b, workload_, lanes_, top);
  std::vector<Expr> present(geometry_.points_h);
  for (int64_t i = 0; i < geometry_.points_h; ++i) {
    present[i] =
        b.Let(And(IsInside(w, top[kWidthAxis], last_x), IsInside(h, top[kHeightAxis] + i, last_y)));
  }
  b.For(vectors, [&](const Expr& vector) {
    const Expr channel = vector * lanes_;
    const Expr count =
        b.Let(ActiveLanes(top[kChannelAxis] + channel, conv_.channels, lanes_, lanes_));
    std::vector<Expr> column(geometry_.points_h);
    for (int64_t i = 0; i < geometry_.points_h; ++i) {
      column[i] = b.Var(ir::Constant(0, lanes_));
      b.If(present[i], [&] { b.Set(column[i], input.Value({0, channel, i, 0}, count)); });
      input.Prefetch({0, channel, i, geometry_.tile_w}, lanes_);  // The next patch's.
    }
    StoreEvery(b, b.Let(to + channel), geometry_.points_w * kRunChannels,
               Multiply(b, vertical_.input, column));
  });
}

void PatchTransforms::Input(Builder& b, const Expr& patch, const Expr& grid,
                            int64_t point_stride) const {
  const Point corner = Corner(b, patch);
  const Expr top = b.Let(conv_.height.Source<Expr>(corner[kHeightAxis], 0));
  const Expr left = b.Let(conv_.width.Source<Expr>(corner[kWidthAxis], 0));
  const int64_t columns = geometry_.points_w;
  b.For(CeilDiv(conv_.channels, kRunChannels), [&](const Expr& run) {
    const Expr first = b.Let(run * kRunChannels);
    const Expr channels = conv_.channels % kRunChannels == 0
                              ? kRunChannels
                              : Min(conv_.channels - first, kRunChannels);
    const Expr vectors = b.Let((channels + (lanes_ - 1)) / lanes_);
    b.For(columns, [&](const Expr& j) {
      InputColumn(b, {corner[kBatchAxis], first, top, left + j}, vectors,
                  b.scratch() + j * kRunChannels);
    });
    b.For(geometry_.points_h, [&](const Expr& i) {
      b.For(vectors, [&](const Expr& vector) {
        const Expr from = b.Let(b.scratch() + i * (columns * kRunChannels) + vector * lanes_);
        const Expr to = b.Let(grid + i * (columns * point_stride) + first + vector * lanes_);
        StoreEvery(b, to, point_stride,
                   MultiplyStored(b, horizontal_.input, from, kRunChannels, lanes_));
      });
    });
  });
}

void PatchTransforms::PrefetchOutput(Builder& b, const Expr& patch, const Expr& line,
                                     const Panels& panels, const Panels::Place& place) const {
  const Point corner = Corner(b, patch);
  const Expr y = b.Let(corner[kHeightAxis] + line);
  b.If(y < conv_.height.output(), [&] {
    const Site output = Site::Epilogue(
        b, workload_, lanes_, {corner[kBatchAxis], place.first_filter, y, corner[kWidthAxis]});
    b.For(geometry_.tile_w, [&](const Expr& x) { output.Prefetch({0, 0, 0, x}, panels.width()); });
  });
}

void PatchTransforms::Output(Builder& b, const Expr& patch, const Panels& panels,
                             const Panels::Place& place, const Expr& products,
                             int64_t point_stride) const {
  const int64_t lines = conv_.height.output();
  const int64_t columns = conv_.width.output();
  const int64_t row_stride = geometry_.points_w * point_stride;
  const Point corner = Corner(b, patch);
  const Expr& top = corner[kHeightAxis];
  const Expr& left = corner[kWidthAxis];
  b.For(geometry_.points_w, [&](const Expr& j) {
    b.For(panels.vectors, [&](const Expr& vector) {
      const Expr column = b.Let(products + j * point_stride + vector * lanes_);
      StoreEvery(b, column, row_stride,
                 MultiplyStored(b, vertical_.output, column, row_stride, lanes_));
    });
  });
  const int64_t always_present = columns - (geometry_.patches_w - 1) * geometry_.tile_w;
  b.For(lines % geometry_.tile_h == 0 ? geometry_.tile_h : Min(lines - top, geometry_.tile_h),
        [&](const Expr& i) {
          b.For(panels.vectors, [&](const Expr& vector) {
            const Expr row = b.Let(products + i * row_stride + vector * lanes_);
            const std::vector<Expr> values =
                MultiplyStored(b, horizontal_.output, row, point_stride, lanes_);
            const Site output = Site::Epilogue(
                b, workload_, lanes_,
                {corner[kBatchAxis], place.first_filter + vector * lanes_, top + i, left});
            const Expr count = b.Let(panels.Active(place, vector));
            for (int64_t j = 0; j < geometry_.tile_w; ++j) {
              b.If((j < always_present ? Expr(0) : left + j) < columns,
                   [&] { output.Store({0, 0, 0, j}, count, values[j]); });
            }
          });
        });
}

}  // namespace hone
