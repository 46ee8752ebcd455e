#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace hone {

// An elementwise expression over a node's inputs, which broadcast, and the results of its anchors.
struct Formula {
  // The numbers are stored in logs.
  enum class Op : uint8_t {
    kInput = 1,
    kResult = 2,
    kLiteral = 3,
    kAdd = 4,
    kSub = 5,
    kMul = 6,
    kDiv = 7,
    // Both give their second argument if either is NaN, so Max(0, x) passes a NaN on.
    kMax = 8,
    kMin = 9,
    kSqrt = 10,
    kSigmoid = 11,
  };

  Op op = Op::kResult;
  int index = 0;  // Which input, or which stage's result.
  float literal = 0;
  std::vector<Formula> arguments = {};

  static Formula Input(int index) { return {Op::kInput, index}; }
  static Formula Result(int stage = 0) { return {Op::kResult, stage}; }
  static Formula Literal(float value) { return {Op::kLiteral, 0, value}; }
  static Formula Apply(Op op, std::vector<Formula> arguments);

  // Nodes in the tree.
  int size() const;
  bool Contains(const Formula& part) const;
  bool Uses(Op wanted) const;
  // The inputs that it reads, each once, in order of appearance.
  std::vector<int> Inputs() const;
  // Replaces each input by `replacement(index)`.
  Formula Substitute(const std::function<Formula(int)>& replacement) const;

  bool operator==(const Formula& other) const;
};

// Fusion stops at this many nodes in a formula, which bounds the size of a kernel.
inline constexpr int kMaxFormulaSize = 48;

// How many arguments `op` takes, or -1 if it is not an Op.
int Arity(Formula::Op op);
std::string ToString(const Formula& formula);

Formula operator+(const Formula& a, const Formula& b);
Formula operator-(const Formula& a, const Formula& b);
Formula operator*(const Formula& a, const Formula& b);
Formula operator/(const Formula& a, const Formula& b);
Formula Relu(const Formula& x);
Formula Clip(const Formula& x, const Formula& low, const Formula& high);
Formula Sigmoid(const Formula& x);
Formula HardSigmoid(const Formula& x, float alpha, float beta);
Formula HardSwish(const Formula& x);

}  // namespace hone
