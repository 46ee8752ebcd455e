// How a conv's factors lie in 32-bit words, and how a target multiplies those. A float32 fills a
// word. Narrower terms share one, and a single instruction adds all their products to one sum.
#pragma once

#include <vector>

#include "compiler/templates/access.h"

namespace hone {

struct Terms {
  DType dtype = DType::kFloat32;  // Of activations.
  // As in DotForm.
  int instructions = 1;
  bool planar = false;
  // Two pixels and two words go through kDotMatrices together.
  bool matrices = false;

  // With `matrices`, if the set has them.
  static Terms OfCodes(const InstructionSet& isa, bool matrices = true);

  int64_t per_word() const { return kFloatBytes / SizeOf(dtype); }
  // The words that one step takes.
  int64_t granule() const { return matrices ? 2 : 1; }
  int64_t Words(int64_t terms) const { return RoundUp(CeilDiv(terms, per_word()), granule()); }
  int passes() const { return planar ? 2 : 1; }
  DType word() const { return per_word() > 1 ? DType::kInt32 : dtype; }
  DType weights() const { return dtype == DType::kUint8 ? DType::kInt8 : dtype; }
  DType sums() const {
    return IsFloat(dtype) || dtype == DType::kBfloat16 ? DType::kFloat32 : DType::kInt32;
  }
  // Whether the sums must be rearranged or widened before any other use.
  bool settles() const { return matrices || dtype == DType::kFloat16; }
  // Before that.
  int64_t most_words() const { return dtype == DType::kFloat16 ? kMostHalfSums : kMaxElements; }

  // Whether the terms are codes, with their zero point still in them.
  bool coded() const { return per_word() > 1 && sums() == DType::kInt32; }
  // What is taken from a code to make it a term.
  int64_t code_shift() const { return dtype == DType::kInt8 ? 128 : 0; }
  // Words of the code that stands for zero.
  Expr ZeroWords(Builder& b, const Workload& workload, int lanes) const;
  // Words of one code from each of `rows`, for the first `count` lanes. They are not planar.
  Expr Interleaved(const std::vector<Expr>& rows, int lanes, const Expr& count) const;
  // Words of uint8 codes as words of terms.
  Expr Shifted(const Expr& words) const;

  Expr Add(const Expr& weights, const Expr& activations, const Expr& sum, int pass = 0) const;
  Expr AddLane(const Expr& weights, const Expr& activations, int lane, const Expr& sum) const;

  // The error of a sum in float16 grows with its length. This keeps it near that of the factors.
  static constexpr int64_t kMostHalfSums = 160;
};

}  // namespace hone
