#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "compiler/graph/tensor.h"

namespace hone {

// An elementwise expression over a node's inputs, which broadcast, and the results of its anchors.
struct Formula {
  // The numbers are stored in logs.
  enum class Op : uint8_t {
    kInput = 1,
    kResult = 2,
    kLiteral = 3,
    // Whole numbers wrap around. Their division cuts off the fraction, and by zero gives zero.
    kAdd = 4,
    kSub = 5,
    kMul = 6,
    kDiv = 7,
    // Both give their second argument if either is NaN, so Max(0, x) passes a NaN on.
    kMax = 8,
    kMin = 9,
    // From here to kRound, on floats only. Sqrt, Exp, Log, Floor and Round are as exact as float64;
    // the others have the accuracy of float32.
    kSqrt = 10,
    kSigmoid = 11,
    kExp = 12,
    kLog = 13,
    kTanh = 14,
    kErf = 15,
    kSoftplus = 16,
    kSin = 17,
    kCos = 18,
    kAtan = 19,
    kFloor = 20,
    kRound = 21,  // Halves go to the even neighbour.
    kAbs = 22,
    kLess = 23,
    kEqual = 24,
    // Bit by bit, on whole numbers and bools.
    kAnd = 25,
    kOr = 26,
    kXor = 27,
    kSelect = 28,
    kCast = 29,
    // Reads its first argument, an input or another kAt, with the position along one axis taken
    // from its second, an input of int32 or int64. A position outside the axis is moved to its end.
    kAt = 30,
    // The uint8 or int8 that is nearest to a float32. NaN gives the lowest.
    kSaturate = 31,
    // On int64, by the lowest six bits of the second argument. It rounds down.
    kShiftRight = 32,
    // The entry of its first argument, an input of kTableSize uint8, at its second, a uint8.
    kTable = 33,
  };

  Op op = Op::kResult;
  // Which input, or which stage's result. For kAt the axis, counted from 0 at the last.
  int index = 0;
  double literal = 0;
  std::vector<Formula> arguments = {};
  DType dtype = DType::kFloat32;

  static Formula Input(int index, DType dtype = DType::kFloat32) {
    return {Op::kInput, index, 0, {}, dtype};
  }
  static Formula Result(DType dtype = DType::kFloat32) { return {Op::kResult, 0, 0, {}, dtype}; }
  // Converts `value` to `dtype`.
  static Formula Literal(double value, DType dtype = DType::kFloat32);
  // The type follows from the arguments. CheckFormula says whether they agree.
  static Formula Apply(Op op, std::vector<Formula> arguments);

  // A literal of this formula's type.
  Formula Like(double value) const { return Literal(value, dtype); }
  // Nodes in the tree.
  int size() const;
  bool Contains(const Formula& part) const;
  bool Uses(Op wanted) const;
  // Whether it is all float32 and has no jumps, so that rounding errors in its inputs stay small.
  bool IsSmooth() const;
  // The inputs that it reads, each once, in order of appearance.
  std::vector<int> Inputs() const;
  // Whether a kTable has that input as its table. It does not broadcast, as the others do.
  bool IsTable(int input) const;
  // Those under a kAt, which must stay inputs.
  std::vector<int> LookupInputs() const;
  // Replaces each input by `replacement(input)`.
  Formula Substitute(const std::function<Formula(const Formula&)>& replacement) const;
  Formula WithResult(const Formula& replacement) const;
  // Gives each input the index `renumber(index)`.
  Formula Renumbered(const std::function<int(int)>& renumber) const;

  bool operator==(const Formula& other) const;
};

inline constexpr int64_t kTableSize = 256;

// Fusion stops at this many nodes in a formula, which bounds the size of a kernel.
inline constexpr int kMaxFormulaSize = 96;

// How many arguments `op` takes, or -1 if it is not an Op.
int Arity(Formula::Op op);
// Refuses a formula in which an operation has arguments of types that it does not take.
Status CheckTypes(const Formula& formula);
// The shape of a formula's value, from those of its inputs.
StatusOr<Shape> ShapeOf(const Formula& formula, const std::function<Shape(int)>& input_shape);
std::string ToString(const Formula& formula);

Formula operator+(const Formula& a, const Formula& b);
Formula operator-(const Formula& a, const Formula& b);
Formula operator*(const Formula& a, const Formula& b);
Formula operator/(const Formula& a, const Formula& b);
inline Formula operator+(const Formula& a, double b) { return a + a.Like(b); }
inline Formula operator-(const Formula& a, double b) { return a - a.Like(b); }
inline Formula operator*(const Formula& a, double b) { return a * a.Like(b); }
inline Formula operator/(const Formula& a, double b) { return a / a.Like(b); }
inline Formula operator-(double a, const Formula& b) { return b.Like(a) - b; }
inline Formula operator/(double a, const Formula& b) { return b.Like(a) / b; }
inline Formula operator-(const Formula& a) { return a * -1; }

Formula Max(const Formula& a, const Formula& b);
Formula Min(const Formula& a, const Formula& b);
Formula Sqrt(const Formula& x);
Formula Sigmoid(const Formula& x);
Formula Exp(const Formula& x);
Formula Logarithm(const Formula& x);
Formula Tanh(const Formula& x);
Formula Erf(const Formula& x);
Formula Softplus(const Formula& x);
Formula Sin(const Formula& x);
Formula Cos(const Formula& x);
Formula Atan(const Formula& x);
Formula Floor(const Formula& x);
Formula Round(const Formula& x);
Formula Abs(const Formula& x);
Formula Less(const Formula& a, const Formula& b);
Formula Equal(const Formula& a, const Formula& b);
Formula And(const Formula& a, const Formula& b);
Formula Or(const Formula& a, const Formula& b);
Formula Xor(const Formula& a, const Formula& b);
Formula Not(const Formula& x);
Formula Select(const Formula& condition, const Formula& if_true, const Formula& if_false);
Formula Cast(const Formula& x, DType dtype);
Formula Saturate(const Formula& x, DType dtype);
// `axis` is counted from 0 at the last.
Formula At(const Formula& source, int axis, const Formula& position);

Formula Relu(const Formula& x);
Formula Clip(const Formula& x, const Formula& low, const Formula& high);
Formula HardSigmoid(const Formula& x, float alpha, float beta);
Formula HardSwish(const Formula& x);

}  // namespace hone
