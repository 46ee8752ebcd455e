// The kernel IR: loops over explicit vectors, already tiled. Expressions are immutable, and their
// factories check types and fold constant indices.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/graph/tensor.h"
#include "compiler/target/target.h"

namespace hone::ir {

struct Type {
  DType dtype = DType::kInt64;
  int lanes = 1;
  bool pointer = false;
  // A scalar int64 is an index, as wide as an address, unless it is this.
  bool wide = false;
  // A pointer into the memory that a GPU's group of threads shares.
  bool local = false;

  auto operator<=>(const Type&) const = default;
};

inline constexpr Type kIndex = {DType::kInt64};
inline constexpr Type kWide = {.wide = true};
inline constexpr Type kCondition = {DType::kBool};
constexpr Type Floats(int lanes) { return {DType::kFloat32, lanes}; }
constexpr Type PointerTo(DType dtype) { return {dtype, 1, true}; }
// The signed whole numbers of the same width. A comparison of vectors gives them: -1 or 0.
Type MaskFor(const Type& type);

struct Node;

class Expr {
 public:
  // Integers are indices, so that address arithmetic reads as it would in C.
  Expr(int64_t value = 0);  // NOLINT(google-explicit-constructor)
  Expr(Type type, Node node);

  const Type& type() const { return type_; }
  const Node& node() const { return *node_; }
  std::optional<int64_t> constant() const;

 private:
  Type type_;
  std::shared_ptr<const Node> node_;
};

enum class Operator : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMod,
  kLess,
  kEqual,
  kAnd,
  kBitAnd,
  kBitOr,
  kBitXor,
  kShiftLeft,
  kShiftRight
};

struct Integer {
  int64_t value;
};
struct Real {
  double value;
};
struct Variable {
  int id;
};
struct Binary {
  Operator op;
  Expr a, b;
};
// Evaluates only the side that it takes.
struct Choice {
  Expr condition, if_true, if_false;
};
// A scalar, converted to the expression's element type, in every lane.
struct Broadcast {
  Expr scalar;
};
// To the expression's type: the same number, as C converts it, or else the same bits.
struct Conversion {
  Expr value;
  bool keep_bits;
};
// Picks lanes from a followed by b.
struct Shuffle {
  Expr a, b;
  std::vector<int> lanes;
};
struct Extract {
  Expr vector;
  int lane;
};
struct Read {
  Expr address;
};
// The expression's type says which vectors the instruction works on, even if it has no result.
struct Call {
  Instruction instruction;
  std::vector<Expr> arguments;
  int lane = 0;
};

struct Node {
  std::variant<Integer, Real, Variable, Binary, Choice, Broadcast, Conversion, Shuffle, Extract,
               Read, Call>
      kind;
};

// A pointer plus an index counts in elements. Indices that are divided must not be negative.
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr Equal(const Expr& a, const Expr& b);
Expr And(const Expr& a, const Expr& b);
Expr Bitwise(Operator op, const Expr& a, const Expr& b);
// The condition may also be a mask of any width, and then both sides are evaluated.
Expr Select(const Expr& condition, const Expr& if_true, const Expr& if_false);
// On vectors, these give `b` if either is NaN.
Expr Min(const Expr& a, const Expr& b);
Expr Max(const Expr& a, const Expr& b);

Expr Convert(const Expr& value, DType dtype);
// A scalar whole number or condition as an index, which it must fit, or with all 64 bits.
Expr AsIndex(const Expr& value);
Expr Wide(const Expr& value);
// A vector's bits, or what a pointer points to, as another type. On a GPU the lanes must not
// change.
Expr Reinterpret(const Expr& value, DType dtype);

Expr Splat(const Expr& scalar, int lanes, DType dtype = DType::kFloat32);
Expr Constant(double value, int lanes, DType dtype = DType::kFloat32);
// A constant of the same type as `vector`.
Expr Like(const Expr& vector, double value);
// 0, 1 and so on, as int32.
Expr LaneNumbers(int lanes);
Expr MulAdd(const Expr& a, const Expr& b, const Expr& c);
Expr MulAddLane(const Expr& a, const Expr& b, int lane, const Expr& c);
Expr Apply(Instruction instruction, std::vector<Expr> arguments);
// Any instruction, with no check of its arguments.
Expr Invoke(Instruction instruction, Type type, std::vector<Expr> arguments, int lane = 0);
Expr Lane(const Expr& vector, int lane);
Expr Pick(const Expr& a, const Expr& b, std::vector<int> lanes);
// The lanes of the low or high halves of a and b, alternating.
Expr Interleave(const Expr& a, const Expr& b, bool high);

// Which elements a vector access touches: the first `count` lanes, `stride` elements apart.
struct Access {
  int lanes;
  Expr count = lanes;
  int64_t stride = 1;

  bool whole() const { return count.constant().value_or(0) >= lanes; }
};

// Lanes past the count are zero, except with stride 0, where every lane is the one element.
Expr Load(const Expr& address, const Access& access);

// One element. An int64 is wide.
Expr LoadScalar(const Expr& address);

// The elements at `offsets`, a vector of int64, from `address`. Lanes past the count are zero.
Expr LoadAt(const Expr& address, const Expr& offsets, const Expr& count);

struct Statement;
using Block = std::vector<Statement>;

struct Declare {
  Expr variable, value;
};
struct Assign {
  Expr variable, value;
};
struct Write {
  Expr address, value;
};
struct Perform {
  Expr call;
};
// A hint, so any address will do.
struct Prefetch {
  enum class Use : uint8_t { kReadSoon, kReadLater, kWrite };

  Expr address;
  Use use;
};
struct Loop {
  Expr variable, begin, end;
  Block body;
  bool unroll = false;  // A hint.
};
struct Repeat {
  Expr condition;
  Block body;
};
struct Branch {
  Expr condition;
  Block if_true, if_false;
};

struct Function;
// One part of another function. Only on a CPU.
struct Run {
  std::shared_ptr<const Function> function;
  std::vector<Expr> arguments;
  Expr part, scratch;
};

struct Statement {
  std::variant<Declare, Assign, Write, Perform, Prefetch, Loop, Repeat, Branch, Run> kind;
};

// One part of a phase. Variable 0 is the part's number, and the next ones are the pointers in
// `arguments`, followed by the implicit ones.
struct Function {
  std::vector<Type> arguments;
  Block body;
  // On a GPU, a part is one thread or, if this is not 0, a group of threads that all run the body.
  int64_t threads = 0;
  int64_t local_bytes = 0;
};

// All but the first are only on GPUs, and the last two only in groups.
enum class Implicit : uint8_t { kScratch, kCounters, kThread, kLocal, kEnd };

constexpr int VariableOf(Implicit implicit, size_t arguments) {
  return 1 + static_cast<int>(arguments) + static_cast<int>(implicit);
}

}  // namespace hone::ir
