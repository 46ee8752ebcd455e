#include "compiler/templates/staging.h"

#include <algorithm>

#include "base/numbers.h"
#include "compiler/templates/register_tile.h"

namespace hone {
namespace {

// Input positions from one row or column of the copy to the next.
int64_t SourceStep(const Window& window) { return window.stride / Staging::Advance(window); }

bool IsPlanar(const Workload& workload) {
  const Conv& conv = *workload.conv();
  const std::vector<int> inputs = workload.stage().prologue.Inputs();
  return SourceStep(conv.width) == 1 && std::ranges::any_of(inputs, [&](int index) {
           const Operand& input = workload.inputs[index];
           return input.shape == InputImage(conv) && input.strides[kWidthAxis] == 1;
         });
}

}  // namespace

Staging::Staging(const Workload& workload, int lanes, int64_t lines, int64_t columns)
    : workload_(workload),
      conv_(*workload.conv()),
      lanes_(lanes),
      planar_(IsPlanar(workload)),
      rows_(Needed(conv_.height, lines)) {
  const int64_t width = Needed(conv_.width, columns);
  if (planar_) {
    const int64_t row = SpreadPitch(width, lanes);
    floats_ = rows_ * conv_.channels * row;
    strides_ = {floats_, row, conv_.channels * row, 1};
  } else {
    const int64_t pixel =
        conv_.channels < lanes ? conv_.channels : SpreadPitch(conv_.channels, lanes);
    floats_ = RoundUp(rows_ * width * pixel, lanes);
    strides_ = {floats_, 1, width * pixel, pixel};
  }
}

void Staging::FillPixels(Builder& b, const Expr& to, const Point& source, const Range& inside,
                         const Expr& columns) const {
  const auto for_each_vector = [&](const Range& range, const auto& value) {
    b.For(range.begin, range.end, [&](const Expr& x) {
      b.For(CeilDiv(conv_.channels, lanes_), [&](const Expr& vector) {
        const Expr channel = vector * lanes_;
        const Expr count = ActiveLanes(channel, conv_.channels, lanes_, lanes_);
        b.Store(to + x * strides_[kWidthAxis] + channel, value(x, channel, count), {lanes_, count});
      });
    });
  };
  const auto zero = [&](const Expr&, const Expr&, const Expr&) { return ir::Constant(0, lanes_); };
  const Site input = Site::Prologue(b, workload_, lanes_, source);
  for_each_vector({0, inside.begin}, zero);
  for_each_vector(inside, [&](const Expr& x, const Expr& channel, const Expr& count) {
    return input.Value({0, channel, 0, x * SourceStep(conv_.width)}, count);
  });
  if (conv_.height.TouchesPadding() || conv_.width.TouchesPadding()) {
    for_each_vector({inside.end, columns}, zero);
  }
}

void Staging::FillPlanes(Builder& b, const Expr& to, const Point& source, const Range& inside,
                         const Expr& columns) const {
  const Site input = Site::Prologue(b, workload_, lanes_, source, kWidthAxis);
  b.For(conv_.channels, [&](const Expr& channel) {
    const Expr row = b.Let(to + channel * strides_[kChannelAxis]);
    const auto for_each_vector = [&](const Range& range, const auto& value) {
      b.For((range.end - range.begin + (lanes_ - 1)) / lanes_, [&](const Expr& vector) {
        const Expr x = b.Let(range.begin + vector * lanes_);
        const Expr count = b.Let(range.end - x);
        b.Store(row + x, value(x, count), {lanes_, count});
      });
    };
    const auto zero = [&](const Expr&, const Expr&) { return ir::Constant(0, lanes_); };
    for_each_vector({0, inside.begin}, zero);
    for_each_vector(inside, [&](const Expr& x, const Expr& count) {
      return input.Value({0, channel, 0, x}, count);
    });
    for_each_vector({inside.end, columns}, zero);
  });
}

void Staging::Fill(Builder& b, const Expr& to, const Expr& image, const Expr& line,
                   const Expr& column, const Range& rows, const Expr& columns) const {
  const Window& h = conv_.height;
  const Window& w = conv_.width;
  const Expr left = b.Let(w.Source<Expr>(column, 0));
  const Expr count = b.Let(columns);
  const auto columns_before = [&](int64_t position) {
    return b.Let(
        Min(count, b.Let((Max(position - left, 0) + (SourceStep(w) - 1)) / SourceStep(w))));
  };
  const Expr begin = w.pad_begin > 0 ? columns_before(0) : 0;
  const Expr end = w.TouchesPadding() ? columns_before(w.input) : count;
  b.For(rows.begin, rows.end, [&](const Expr& row) {
    const Expr y = b.Let(h.Source<Expr>(line, 0) + row * SourceStep(h));
    const Expr present = IsInside(h, y, h.Source(h.output() - 1, h.kernel - 1));
    const Range inside = {begin, b.Let(Select(present, end, begin))};
    const Expr start = b.Let(to + row * strides_[kHeightAxis]);
    if (planar_) {
      FillPlanes(b, start, {image, 0, y, left}, inside, count);
    } else {
      FillPixels(b, start, {image, 0, y, left}, inside, count);
    }
  });
}

}  // namespace hone
