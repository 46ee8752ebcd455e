#include "compiler/templates/stacked_rows.h"

#include <algorithm>

#include "compiler/templates/taps.h"

namespace hone {

bool StackedRows::Apply(const Workload& workload) {
  constexpr int64_t kMostPaddingBytes = 1 << 20;
  constexpr int64_t kMostRows = 16;
  if (!workload.integer() || !workload.conv()->depthwise()) return false;
  const Window& w = workload.conv()->width;
  const Shape& strides = workload.inputs[ImageInput(workload)].strides;
  return strides[kChannelAxis] == 1 && workload.conv()->height.kernel <= kMostRows &&
         (w.span() + 16 * w.stride) * strides[kWidthAxis] <= kMostPaddingBytes;
}

StackedRows::StackedRows(const Workload& workload, const InstructionSet& isa, const Panels& panels,
                         int64_t most_columns)
    : workload_(workload),
      conv_(*workload.conv()),
      panels_(panels),
      most_columns_(most_columns),
      pitch_(workload.inputs[ImageInput(workload)].strides[kWidthAxis]),
      spelled_(isa.Spell(Instruction::kStack, DType::kInt32) != nullptr) {}

int64_t StackedRows::padding_bytes() const {
  if (!conv_.height.TouchesPadding()) return 0;
  const int64_t last = (most_columns_ - 1) * conv_.width.stride + conv_.width.span() - 1;
  return RoundUp(last * pitch_ + panels_.width(), kCacheLineBytes);
}

void StackedRows::FillPadding(Builder& b) const {
  if (padding_bytes() == 0) return;
  const Expr zeros = b.Let(Splat(ZeroPoint(b, workload_), panels_.lanes, DType::kUint8));
  for (const auto& entry : TapsByColumn(conv_.width, most_columns_)) {
    const Expr pixel = Reinterpret(b.scratch(), DType::kUint8) + entry.first * pitch_;
    b.For(panels_.vectors,
          [&](const Expr& vector) { b.Store(pixel + vector * panels_.lanes, zeros); });
  }
}

Expr StackedRows::Row(Builder& b, const Point& origin, int64_t tap) const {
  const Window& h = conv_.height;
  const Expr y = b.Let(h.Source<Expr>(origin[kHeightAxis], tap));
  const Expr real =
      AddressIn(b, workload_, ImageInput(workload_),
                {origin[0], origin[1], y, conv_.width.Source<Expr>(origin[kWidthAxis], 0)});
  Window seen = h;
  seen.pad_begin -= tap * h.dilation;
  return b.Let(Select(IsInside(seen, y, h.Source(h.output() - 1, tap)), real,
                      Reinterpret(b.scratch(), DType::kUint8)));
}

Expr StackedRows::Words(const std::vector<Expr>& rows, int64_t offset, const Expr& count) const {
  constexpr size_t kMostRows = 4;
  std::vector<Expr> moved = rows;
  for (Expr& row : moved) row = row + offset;
  if (!spelled_) return panels_.terms.Interleaved(moved, panels_.lanes, count);
  moved.resize(kMostRows, moved[0]);
  moved.insert(moved.begin(), count);
  return panels_.terms.Shifted(ir::Invoke(Instruction::kStack, {DType::kInt32, panels_.lanes},
                                          moved, static_cast<int>(rows.size())));
}

Sums StackedRows::Sum(Builder& b, const Point& origin, int64_t columns, const Expr& panel,
                      const Panels::Place& place) const {
  const Terms& terms = panels_.terms;
  const Window& w = conv_.width;
  const int lanes = panels_.lanes;
  const Expr weights = b.Let(Reinterpret(b.argument(workload_.stage().weights), DType::kInt32) +
                             panel * panels_.floats());
  Sums sums(columns * panels_.vectors);
  for (int64_t index = 0; index < std::ssize(sums); ++index) {
    sums[index] = b.Var(index < panels_.vectors ? panels_.FirstSum(b, workload_, panel, index)
                                                : sums[index - panels_.vectors]);
  }
  const bool padding_adds = HasZeroPoint(workload_) || terms.code_shift() != 0;
  const ColumnTaps users = TapsByColumn(w, columns);
  for (int64_t turn = 0; turn < terms.Words(conv_.height.kernel) * panels_.vectors; ++turn) {
    const int64_t word = turn / panels_.vectors;
    const int64_t vector = turn % panels_.vectors;
    std::vector<Expr> rows(
        std::min(terms.per_word(), conv_.height.kernel - word * terms.per_word()));
    for (int64_t term = 0; term < std::ssize(rows); ++term)
      rows[term] = Row(b, origin, word * terms.per_word() + term);
    std::vector<Expr> filter(w.kernel);
    for (int64_t tap = 0; tap < w.kernel; ++tap)
      filter[tap] = b.Let(
          ir::Load(weights + (word * w.kernel + tap) * panels_.width() + vector * lanes, {lanes}));
    for (const auto& [x, taps] : users) {
      const bool padding = IsPadding(w, origin[kWidthAxis], x);
      if (padding && !padding_adds) continue;
      const Expr words =
          b.Let(padding ? terms.ZeroWords(b, workload_, lanes)
                        : Words(rows, x * pitch_ + vector * lanes, panels_.Active(place, vector)));
      for (int pass = 0; pass < std::min<int64_t>(terms.passes(), std::ssize(rows)); ++pass) {
        for (const auto& [column, tap] : taps) {
          const Expr& sum = sums[column * panels_.vectors + vector];
          b.Set(sum, terms.Add(filter[tap], words, sum, pass));
        }
      }
    }
  }
  return sums;
}

}  // namespace hone
