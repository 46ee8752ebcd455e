#pragma once

#include <map>
#include <optional>
#include <string>

#include "compiler/graph/quantization.h"
#include "compiler/passes/rewriter.h"

namespace hone {

bool HasQuantization(const Graph& graph);

// A Rewriter that can also make and follow quantised values.
class CodedRewriter : public Rewriter {
 public:
  explicit CodedRewriter(Graph& graph) : Rewriter(graph), graph_(graph) {}

  DType dtype(ValueId value) const { return graph_.values[value].type.dtype; }
  Formula In(ValueId value) const { return Formula::Input(value, dtype(value)); }
  // A stage whose formulas and weights are written over values.
  ValueId AddStage(const std::string& name, Stage stage, const Shape& shape);
  ValueId Map(const std::string& name, const Formula& formula, const Shape& shape);
  ValueId View(const std::string& name, Op op, ValueId value, const Shape& shape);

  // Whether it follows from constants alone, in few steps.
  bool IsStatic(ValueId value, int depth = 0) const;
  // A scale or a zero point, computed if it can be. One that is the same throughout becomes a
  // scalar, and equal scalars are one value.
  ValueId Parameter(ValueId value);
  bool IsScalar(const Coded& coded) const;
  bool IsZero(ValueId parameter) const;

  // What `value` was dequantised from, if it was.
  std::optional<Coded> Source(ValueId value) const;
  ValueId Dequantize(const std::string& name, const Coded& coded);
  // The same numbers in codes of the other type, which are 128 away. It is free for what was just
  // quantised.
  Coded Recoded(const std::string& name, const Coded& coded, DType wanted);

 private:
  ValueId Recoded(const std::string& name, ValueId codes, DType wanted, int depth);

  Graph& graph_;
  std::map<std::pair<DType, std::string>, ValueId> scalars_;
  std::map<ValueId, ValueId> recoded_;
};

}  // namespace hone
