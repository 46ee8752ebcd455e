// A copy of part of a conv's input, after the prologue and with its padding written out, so that
// the inner loop needs no conditions.
#pragma once

#include "compiler/templates/access.h"
#include "compiler/templates/terms.h"

namespace hone {

class Staging {
 public:
  // Room for what `lines` by `columns` outputs of one image read.
  Staging(const Workload& workload, const Terms& terms, int lanes, int64_t lines, int64_t columns);

  int64_t floats() const { return floats_; }
  int64_t rows() const { return rows_; }
  // In words, by ImageAxis. Each group's channels fill whole words.
  const Shape& strides() const { return strides_; }
  // The copy's rows, or columns, from one output to the next. Positions that a strided window of
  // one tap skips are not copied.
  static int64_t Advance(const Window& window) { return window.kernel == 1 ? 1 : window.stride; }
  // The copy's rows, or columns, that `outputs` consecutive outputs read.
  template <typename Count>
  static Count Needed(const Window& window, const Count& outputs) {
    return (outputs - 1) * Advance(window) + window.span();
  }

  // Fills `rows` and the first `columns` of the copy at `to`, whose corner is under the first tap
  // of the output at (`image`, `line`, `column`).
  void Fill(Builder& b, const Expr& to, const Expr& image, const Expr& line, const Expr& column,
            const Range& rows, const Expr& columns) const;

 private:
  // What the padding is.
  Expr Padding(Builder& b, int lanes) const;
  void CopyFloats(Builder& b, const Expr& to, const Site& input, const Expr& x,
                  const Expr& group) const;
  void CopyCodes(Builder& b, const Expr& to, const Expr& from) const;
  void FillPixels(Builder& b, const Expr& to, const Point& source, const Range& inside,
                  const Expr& columns) const;
  void FillPlanes(Builder& b, const Expr& to, const Point& source, const Range& inside,
                  const Expr& columns) const;

  const Workload& workload_;
  const Conv& conv_;
  Terms terms_;
  int lanes_;
  int64_t words_;  // Of a pixel.
  // The channels are copied in so many runs, because groups have gaps between them.
  int64_t runs_;
  // An input that has its width innermost keeps that order, so that it is copied in vectors too.
  bool planar_;
  int64_t rows_;
  Shape strides_;
  int64_t floats_;
};

}  // namespace hone
