// Quantised tensors. A **code** is an 8-bit number that stands for (code - zero) * scale.
#pragma once

#include <optional>

#include "compiler/graph/graph.h"

namespace hone {

inline bool IsCode(DType dtype) { return dtype == DType::kUint8 || dtype == DType::kInt8; }
inline double LowestCode(DType dtype) { return dtype == DType::kInt8 ? -128 : 0; }
inline double HighestCode(DType dtype) { return LowestCode(dtype) + 255; }

// As ONNX defines them. The codes have the type of `zero`.
Formula Quantized(const Formula& x, const Formula& scale, const Formula& zero);
Formula Dequantized(const Formula& codes, const Formula& scale, const Formula& zero);
// The difference from `zero`, in int32.
Formula Centered(const Formula& codes, const Formula& zero);

// The inputs of a node that is just one of those. Only Centered has no scale.
struct Coded {
  ValueId value;
  ValueId zero;
  std::optional<ValueId> scale;
};
std::optional<Coded> AsQuantization(const Node& node);
// Only of codes, and not of an int32 bias.
std::optional<Coded> AsDequantization(const Node& node);

// An **integer conv** sums products of uint8 codes and int8 weights in int32. Its prologue is the
// codes in int32, or else is Centered on one zero.
struct ConvCodes {
  int codes;
  int zero = -1;

  Formula Prologue() const;
};
// Nothing, unless the stage is a conv with such a prologue.
std::optional<ConvCodes> CodesOf(const Stage& stage);

// Whether its only jumps are roundings, each of which is by one step.
bool IsRequantization(const Formula& formula);

// With `steps` added before each rounding. That shows how far a rounding error could move it.
Formula Nudged(const Formula& formula, double steps);
// The same for each quantisation of a graph's activations. Nothing if it has none.
std::optional<Graph> Nudged(const Graph& graph, double steps);

}  // namespace hone
