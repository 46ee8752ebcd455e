// A float formula as a clamped sum of terms, each times a constant. Scales, zero points, biases,
// batch norms and ReLUs that follow each other all end up in one such form.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/graph/graph.h"

namespace hone {

// Its constants are formulas of literals and of a node's constant inputs.
struct LinearForm {
  struct Term {
    Formula value;
    Formula factor = Formula::Literal(1);
  };
  std::vector<Term> terms = {};
  Formula offset = Formula::Literal(0);
  std::optional<Formula> low = std::nullopt;
  std::optional<Formula> high = std::nullopt;
};

// Works on the formulas of one node, which gains the constants that they come to need.
class Linearizer {
 public:
  Linearizer(Graph& graph, Node& node) : graph_(graph), node_(node) {}

  LinearForm Read(const Formula& formula);
  Formula Write(LinearForm form);
  // A kSaturate, or a kTable of one, with what it rounds in this form.
  Formula Folded(Formula codes);

  Tensor Evaluate(const Formula& constant) const;
  Formula AddConstant(const Tensor& values);

 private:
  bool IsConstant(const Formula& formula) const;
  bool Always(const Formula& constant, const std::function<bool(double)>& holds) const;
  Formula Stored(const Formula& constant);
  // What a kSaturate rounds, without the bounds that saturation makes needless.
  LinearForm ReadRounded(const Formula& saturation);
  LinearForm Unclamped(LinearForm form);
  LinearForm Scaled(LinearForm form, const Formula& factor);
  LinearForm Sum(LinearForm a, LinearForm b);
  LinearForm Product(const Formula& a, const Formula& b);
  LinearForm Bounded(LinearForm form, const Formula& bound, bool above);
  LinearForm Operation(const Formula& formula);

  Graph& graph_;
  Node& node_;
  // So that what a formula had twice is still computed once.
  std::vector<std::pair<Formula, Formula>> stored_;
};

}  // namespace hone
