#include "compiler/templates/staging.h"

#include <algorithm>

#include "base/numbers.h"
#include "compiler/templates/register_tile.h"

namespace hone {
namespace {

// Input positions from one row or column of the copy to the next.
int64_t SourceStep(const Window& window) { return window.stride / Staging::Advance(window); }

bool IsPlanar(const Workload& workload, const Terms& terms) {
  const Conv& conv = *workload.conv();
  if (terms.per_word() > 1 && (!terms.coded() || terms.matrices || conv.groups > 1)) return false;
  const std::vector<int> inputs = workload.stage().prologue.Inputs();
  return SourceStep(conv.width) == 1 && std::ranges::any_of(inputs, [&](int index) {
           const Operand& input = workload.inputs[index];
           return input.shape == InputImage(conv) && input.strides[kWidthAxis] == 1;
         });
}

// Covers `extent` elements by vectors of `most` lanes, and then by ever shorter ones.
void ForEachPiece(Builder& b, int64_t extent, int most,
                  const std::function<void(const Expr&, int)>& body) {
  b.For(extent / most, [&](const Expr& piece) { body(piece * most, most); });
  for (int lanes = most / 2; lanes > 0; lanes /= 2) {
    if ((extent & lanes) != 0) body(extent - extent % (int64_t{2} * lanes), lanes);
  }
}

}  // namespace

Staging::Staging(const Workload& workload, const Terms& terms, int lanes, int64_t lines,
                 int64_t columns)
    : workload_(workload),
      conv_(*workload.conv()),
      terms_(terms),
      lanes_(lanes),
      words_(conv_.groups * terms.Words(conv_.group_channels())),
      runs_(words_ * terms.per_word() == conv_.channels ? 1 : conv_.groups),
      planar_(IsPlanar(workload, terms)),
      rows_(Needed(conv_.height, lines)) {
  const int64_t width = Needed(conv_.width, columns);
  if (planar_) {
    const int64_t row = SpreadPitch(width, lanes);
    floats_ = rows_ * words_ * row;
    strides_ = {floats_, row, words_ * row, 1};
  } else {
    const int64_t pixel = words_ < lanes ? words_ : SpreadPitch(words_, lanes);
    floats_ = RoundUp(rows_ * width * pixel, lanes);
    strides_ = {floats_, 1, width * pixel, pixel};
  }
  // A register tile may load a whole vector of codes for the last few words.
  if (terms.coded()) strides_[kBatchAxis] = floats_ += lanes;
}

Expr Staging::Padding(Builder& b, int lanes) const {
  return terms_.coded() ? Reinterpret(terms_.ZeroWords(b, workload_, lanes), DType::kFloat32)
                        : ir::Constant(0, lanes);
}

// The terms that no channel fills are zeroed, because a stray NaN would outlast a weight of zero.
void Staging::CopyFloats(Builder& b, const Expr& to, const Site& input, const Expr& x,
                         const Expr& group) const {
  const int64_t channels = conv_.channels / runs_;
  const int64_t filled = RoundUp(channels, terms_.per_word());
  ForEachVector(b, filled, lanes_, [&](const Expr& channel, int64_t count) {
    const int64_t real =
        channel.constant() ? std::min(count, channels - *channel.constant()) : count;
    const Expr active =
        channels == filled || channel.constant() ? Expr(real) : b.Let(channels - channel);
    Expr value = input.Value({0, group * channels + channel, 0, x}, active);
    if (channels != filled)
      value = Select(ir::LaneNumbers(lanes_) < Splat(active, lanes_, DType::kInt32), value,
                     Like(value, 0));
    b.Store(Reinterpret(to, terms_.dtype) + channel, ToType(value, terms_.dtype), {lanes_, count});
  });
}

void Staging::CopyCodes(Builder& b, const Expr& to, const Expr& from) const {
  const int64_t stride =
      std::max<int64_t>(1, workload_.inputs[ImageInput(workload_)].strides[kChannelAxis]);
  const int most = stride > 1 ? 1 : lanes_ * static_cast<int>(terms_.per_word());
  ForEachPiece(b, conv_.channels / runs_, most, [&](const Expr& channel, int lanes) {
    Expr codes = ir::Load(from + channel * stride, {lanes});
    if (terms_.code_shift() != 0) codes = Bitwise(ir::Operator::kBitXor, codes, Like(codes, 128));
    const DType stored = terms_.dtype == DType::kInt16 ? terms_.dtype : DType::kUint8;
    b.Store(Reinterpret(to, stored) + channel, Convert(codes, stored));
  });
}

void Staging::FillPixels(Builder& b, const Expr& to, const Point& source, const Range& inside,
                         const Expr& columns) const {
  const auto pad = [&](const Range& range) {
    b.For(range.begin, range.end, [&](const Expr& x) {
      const Expr padding = Padding(b, lanes_);
      // A pixel of more than a vector has room for whole ones.
      ForEachVector(b, words_ < lanes_ ? words_ : RoundUp(words_, lanes_), lanes_,
                    [&](const Expr& word, int64_t count) {
                      b.Store(to + x * strides_[kWidthAxis] + word, padding, {lanes_, count});
                    });
    });
  };
  const Site input = Site::Prologue(b, workload_, lanes_, source);
  pad({0, inside.begin});
  b.For(inside.begin, inside.end, [&](const Expr& x) {
    b.For(runs_, [&](const Expr& run) {
      const Expr place = to + x * strides_[kWidthAxis] + run * (words_ / runs_);
      const Expr column = x * SourceStep(conv_.width);
      if (!terms_.coded()) return CopyFloats(b, place, input, column, run);
      CopyCodes(
          b, place,
          AddressIn(b, workload_, ImageInput(workload_),
                    {source[0], run * (conv_.channels / runs_), source[2], source[3] + column}));
    });
  });
  if (conv_.height.TouchesPadding() || conv_.width.TouchesPadding()) pad({inside.end, columns});
}

void Staging::FillPlanes(Builder& b, const Expr& to, const Point& source, const Range& inside,
                         const Expr& columns) const {
  const Site input = Site::Prologue(b, workload_, lanes_, source, kWidthAxis);
  const Expr padding = b.Let(Padding(b, lanes_));
  b.For(words_, [&](const Expr& word) {
    const Expr row = b.Let(to + word * strides_[kChannelAxis]);
    const auto for_each_vector = [&](const Range& range, const auto& value) {
      b.For((range.end - range.begin + (lanes_ - 1)) / lanes_, [&](const Expr& vector) {
        const Expr x = b.Let(range.begin + vector * lanes_);
        const Expr count = b.Let(range.end - x);
        b.Store(row + x, value(x, count), {lanes_, count});
      });
    };
    const auto pad = [&](const Expr&, const Expr&) -> const Expr& { return padding; };
    for_each_vector({0, inside.begin}, pad);
    for_each_vector(inside, [&](const Expr& x, const Expr& count) {
      if (!terms_.coded()) return input.Value({0, word, 0, x}, count);
      std::vector<Expr> planes(std::min(terms_.per_word(), conv_.channels));
      for (int64_t term = 0; term < std::ssize(planes); ++term) {
        const Expr channel = Min(word * terms_.per_word() + term, conv_.channels - 1);
        planes[term] = AddressIn(b, workload_, ImageInput(workload_),
                                 {source[0], channel, source[2], source[3] + x});
      }
      return Reinterpret(terms_.Interleaved(planes, lanes_, count), DType::kFloat32);
    });
    for_each_vector({inside.end, columns}, pad);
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
