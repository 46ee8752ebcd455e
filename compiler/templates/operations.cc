#include "compiler/templates/operations.h"

#include <algorithm>

#include "compiler/templates/math.h"

namespace hone {
namespace {

using ir::Builder;
using ir::Expr;
using ir::Operator;
using Op = Formula::Op;

Expr NotZero(const Expr& x) {
  const Expr zero = Equal(x, Like(x, 0));
  return Bitwise(Operator::kBitXor, zero, Like(zero, -1));
}

Expr EmitCast(Builder& b, const Expr& x, DType from, DType to) {
  if (from == DType::kFloat16) return EmitCast(b, b.Let(math::FromHalf(b, x)), DType::kFloat32, to);
  if (to == DType::kFloat16) return math::ToHalf(b, b.Let(EmitCast(b, x, from, DType::kFloat32)));
  if (to == DType::kBool) return NotZero(x);
  if (from == DType::kBool) return Convert(Like(x, 0) - x, to);
  if (from == DType::kUint8) return Convert(Widen(x), to);
  // By way of int32, so that what does not fit wraps around, and in steps that are vectorised.
  const bool narrow = SizeOf(from) == 1 || SizeOf(to) == 1;
  return Convert(narrow ? Convert(x, DType::kInt32) : x, to);
}

Expr EmitSaturation(const Expr& x, DType dtype) {
  const ir::Type bytes = {DType::kUint8, x.type().lanes};
  if (dtype == DType::kUint8) return ir::Invoke(Instruction::kSaturate, bytes, {x});
  const Expr shifted =
      EmitSaturation(ir::Apply(Instruction::kRound, {x}) + Like(x, 128), DType::kUint8);
  return Reinterpret(Bitwise(Operator::kBitXor, shifted, Like(shifted, 128)), dtype);
}

// The two divisors on which a processor may trap are their own reciprocals here.
Expr WholeQuotient(Builder& b, const Expr& x, const Expr& y) {
  const Expr traps = b.Let(Bitwise(Operator::kBitOr, Equal(y, Like(y, 0)),
                                   Equal(y, Like(y, y.type().dtype == DType::kUint8 ? 0 : -1))));
  return Select(traps, x * y, x / Select(traps, Like(y, 1), y));
}

Expr InFloat32(Builder& b, Expr (*function)(Builder&, const Expr&), const Expr& x) {
  return Convert(function(b, b.Let(Convert(x, DType::kFloat32))), x.type().dtype);
}

// The x of softplus(x), which some exporters write as log(exp(x) + 1). Null for anything else.
const Formula* UnderSoftplus(const Formula& formula) {
  if (formula.op == Op::kSoftplus) return formula.arguments.data();
  if (formula.op != Op::kLog || formula.arguments[0].op != Op::kAdd) return nullptr;
  const std::vector<Formula>& terms = formula.arguments[0].arguments;
  const auto power = std::ranges::find(terms, Op::kExp, &Formula::op);
  return power != terms.end() && std::ranges::count(terms, formula.Like(1)) > 0
             ? power->arguments.data()
             : nullptr;
}

}  // namespace

Expr Widen(const Expr& bytes) {
  return ir::Invoke(Instruction::kWiden, {DType::kInt32, bytes.type().lanes}, {bytes});
}

Expr FromStorage(Builder& b, const Expr& stored, DType dtype) {
  return dtype == DType::kBool ? b.Let(NotZero(Convert(stored, DType::kInt32))) : stored;
}

Expr ToStorage(const Expr& value, DType dtype) {
  return dtype == DType::kBool ? Convert(Like(value, 0) - value, DType::kUint8) : value;
}

Expr EmitOperation(Builder& b, const Formula& formula, int lanes,
                   const std::function<Expr(const Formula&)>& emit) {
  const std::vector<Formula>& arguments = formula.arguments;
  if (formula.op == Op::kLiteral) {
    return formula.dtype == DType::kBool ? ir::Constant(-formula.literal, lanes, DType::kInt32)
                                         : ir::Constant(formula.literal, lanes, formula.dtype);
  }
  const Formula& first = arguments[0];
  if (formula.op == Op::kAdd && first.op == Op::kMul) {
    return ir::Apply(Instruction::kMulAdd,
                     {emit(first.arguments[0]), emit(first.arguments[1]), emit(arguments[1])});
  }
  if (const Formula* inner = formula.op == Op::kTanh ? UnderSoftplus(first) : nullptr) {
    return InFloat32(b, math::TanhOfSoftplus, emit(*inner));
  }

  const Expr x = emit(first);
  const Expr y = arguments.size() > 1 ? emit(arguments[1]) : x;
  // Masks may differ in width.
  const auto like = [](const Expr& value, const Expr& other) {
    return Convert(value, other.type().dtype);
  };
  const bool real = IsFloat(first.dtype);
  switch (formula.op) {
    case Op::kAdd:
      return x + y;
    case Op::kSub:
      return x - y;
    case Op::kMul:
      return x * y;
    case Op::kDiv:
      return real ? x / y : WholeQuotient(b, x, y);
    case Op::kMax:
      return Max(x, y);
    case Op::kMin:
      return Min(x, y);
    case Op::kSqrt:
      return ir::Apply(Instruction::kSqrt, {x});
    case Op::kExp:
      return math::Exp(b, x);
    case Op::kLog:
      return math::Log(b, x);
    case Op::kSigmoid:
      return InFloat32(b, math::Sigmoid, x);
    case Op::kTanh:
      return InFloat32(b, math::Tanh, x);
    case Op::kErf:
      return InFloat32(b, math::Erf, x);
    case Op::kSoftplus:
      return InFloat32(b, math::Softplus, x);
    case Op::kSin:
      return InFloat32(b, math::Sin, x);
    case Op::kCos:
      return InFloat32(b, math::Cos, x);
    case Op::kAtan:
      return InFloat32(b, math::Atan, x);
    case Op::kFloor:
      return math::Floor(b, x);
    case Op::kRound:
      return first.dtype == DType::kFloat32 ? ir::Apply(Instruction::kRound, {x})
                                            : math::Round(b, x);
    case Op::kSaturate:
      return EmitSaturation(x, formula.dtype);
    case Op::kShiftRight:
      return Bitwise(Operator::kShiftRight, x, Bitwise(Operator::kBitAnd, y, Like(y, 63)));
    case Op::kAbs:
      return real ? math::Abs(x) : Select(x < Like(x, 0), Like(x, 0) - x, x);
    case Op::kLess:
      return x < y;
    case Op::kEqual:
      return Equal(x, like(y, x));
    case Op::kAnd:
      return Bitwise(Operator::kBitAnd, x, like(y, x));
    case Op::kOr:
      return Bitwise(Operator::kBitOr, x, like(y, x));
    case Op::kXor:
      return Bitwise(Operator::kBitXor, x, like(y, x));
    case Op::kSelect:
      return Select(x, y, like(emit(arguments[2]), y));
    case Op::kCast:
      return EmitCast(b, x, first.dtype, formula.dtype);
    case Op::kInput:
    case Op::kResult:
    case Op::kLiteral:
    case Op::kAt:
    case Op::kTable:
      break;
  }
  CheckFailed("an operation", __FILE__, __LINE__);
}

}  // namespace hone
