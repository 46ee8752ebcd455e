#include "compiler/kernel/ir.h"

#include <algorithm>
#include <utility>

namespace hone::ir {
namespace {

Expr Make(Operator op, const Expr& a, const Expr& b) {
  const bool offset = a.type().pointer && b.type() == kIndex && op == Operator::kAdd;
  HONE_CHECK(offset || (a.type() == b.type() && !a.type().pointer));
  if (op != Operator::kLess && op != Operator::kEqual) return {a.type(), {Binary{op, a, b}}};
  return {a.type().lanes > 1 ? MaskFor(a.type()) : kCondition, {Binary{op, a, b}}};
}

Expr Truth(bool value) { return {kCondition, {Integer{value ? 1 : 0}}}; }

// An index or address as base + constant. Keeping constants outermost lets each access of an
// unrolled tile become one register and a displacement.
struct Displaced {
  Expr base;
  int64_t constant = 0;
};

Displaced Split(const Expr& e) {
  if (const std::optional<int64_t> value = e.constant()) return {0, *value};
  const auto* sum = std::get_if<Binary>(&e.node().kind);
  if (sum == nullptr || sum->op != Operator::kAdd) return {e};
  const std::optional<int64_t> value = sum->b.constant();
  return value ? Displaced{sum->a, *value} : Displaced{e};
}

Expr Join(const Expr& base, int64_t constant) {
  if (base.constant() == 0) return constant;
  return constant == 0 ? base : Make(Operator::kAdd, base, constant);
}

}  // namespace

Type MaskFor(const Type& type) {
  // float16 is never compared, only converted.
  const int64_t size = SizeOf(type.dtype);
  return {size == 1 ? DType::kInt8 : (size == 8 ? DType::kInt64 : DType::kInt32), type.lanes};
}

Expr::Expr(int64_t value) : Expr(kIndex, {Integer{value}}) {}

Expr::Expr(Type type, Node node)
    : type_(type), node_(std::make_shared<const Node>(std::move(node))) {}

std::optional<int64_t> Expr::constant() const {
  const auto* integer = std::get_if<Integer>(&node_->kind);
  return integer == nullptr ? std::nullopt : std::optional(integer->value);
}

Expr operator+(const Expr& a, const Expr& b) {
  if (b.type() != kIndex) return Make(Operator::kAdd, a, b);
  const Displaced x = Split(a);
  const Displaced y = Split(b);
  const int64_t constant = x.constant + y.constant;
  if (x.base.constant() == 0) return Join(y.base, constant);
  if (y.base.constant() == 0) return Join(x.base, constant);
  return Join(Make(Operator::kAdd, x.base, y.base), constant);
}

Expr operator-(const Expr& a, const Expr& b) {
  const std::optional<int64_t> value = b.constant();
  return value ? a + -*value : Make(Operator::kSub, a, b);
}

Expr operator*(const Expr& a, const Expr& b) {
  const std::optional<int64_t> factor = b.constant();
  if (!factor) return a.constant() ? b * a : Make(Operator::kMul, a, b);
  const Displaced x = Split(a);
  if (*factor == 0 || x.base.constant() == 0) return x.constant * *factor;
  return Join(*factor == 1 ? x.base : Make(Operator::kMul, x.base, b), x.constant * *factor);
}

Expr operator/(const Expr& a, const Expr& b) {
  const std::optional<int64_t> x = a.constant();
  const std::optional<int64_t> y = b.constant();
  if (x && y) return *x / *y;
  return y == 1 ? a : Make(Operator::kDiv, a, b);
}

Expr operator%(const Expr& a, const Expr& b) {
  const std::optional<int64_t> x = a.constant();
  const std::optional<int64_t> y = b.constant();
  if (x && y) return *x % *y;
  return y == 1 ? 0 : Make(Operator::kMod, a, b);
}

Expr operator<(const Expr& a, const Expr& b) {
  const std::optional<int64_t> x = a.constant();
  const std::optional<int64_t> y = b.constant();
  return x && y ? Truth(*x < *y) : Make(Operator::kLess, a, b);
}

Expr Equal(const Expr& a, const Expr& b) {
  return a.constant() && b.constant() ? Truth(a.constant() == b.constant())
                                      : Make(Operator::kEqual, a, b);
}

Expr Bitwise(Operator op, const Expr& a, const Expr& b) {
  HONE_CHECK(op >= Operator::kBitAnd && !IsFloat(a.type().dtype));
  return Make(op, a, b);
}

Expr And(const Expr& a, const Expr& b) {
  if (a.constant()) return a.constant() == 0 ? a : b;
  if (b.constant()) return And(b, a);
  return Make(Operator::kAnd, a, b);
}

Expr Select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  HONE_CHECK(if_true.type() == if_false.type());
  if (const Type type = if_true.type(); condition.type().lanes > 1) {
    return {
        type,
        {Call{Instruction::kSelect, {Convert(condition, MaskFor(type).dtype), if_true, if_false}}}};
  }
  HONE_CHECK(condition.type() == kCondition);
  if (condition.constant()) return condition.constant() == 0 ? if_false : if_true;
  return {if_true.type(), {Choice{condition, if_true, if_false}}};
}

Expr Min(const Expr& a, const Expr& b) {
  return a.type().lanes == 1 ? Select(a < b, a, b) : Apply(Instruction::kMin, {a, b});
}

Expr Max(const Expr& a, const Expr& b) {
  return a.type().lanes == 1 ? Select(b < a, a, b) : Apply(Instruction::kMax, {a, b});
}

Expr Convert(const Expr& value, DType dtype) {
  HONE_CHECK(!value.type().pointer);
  if (value.type().dtype == dtype) return value;
  return {{dtype, value.type().lanes}, {Conversion{value, false}}};
}

Expr AsIndex(const Expr& value) {
  HONE_CHECK(!value.type().pointer && value.type().lanes == 1);
  return value.type() == kIndex ? value : Expr(kIndex, {Conversion{value, false}});
}

Expr Wide(const Expr& value) {
  HONE_CHECK(!value.type().pointer && value.type().lanes == 1);
  return value.type() == kWide ? value : Expr(kWide, {Conversion{value, false}});
}

Expr Reinterpret(const Expr& value, DType dtype) {
  Type type = value.type();
  if (!type.pointer) {
    HONE_CHECK(type.lanes > 1 && type.lanes * SizeOf(type.dtype) % SizeOf(dtype) == 0);
    type.lanes = static_cast<int>(type.lanes * SizeOf(type.dtype) / SizeOf(dtype));
  }
  return std::exchange(type.dtype, dtype) == dtype ? value : Expr(type, {Conversion{value, true}});
}

Expr Splat(const Expr& scalar, int lanes, DType dtype) {
  HONE_CHECK(scalar.type().lanes == 1 && !scalar.type().pointer);
  return lanes == 1 ? Convert(scalar, dtype) : Expr({dtype, lanes}, {Broadcast{scalar}});
}

Expr Constant(double value, int lanes, DType dtype) {
  const DType written = dtype == DType::kFloat32 ? dtype : DType::kFloat64;
  return Splat({{written}, {Real{value}}}, lanes, dtype);
}

Expr Like(const Expr& vector, double value) {
  return Constant(value, vector.type().lanes, vector.type().dtype);
}

Expr LaneNumbers(int lanes) {
  return {{DType::kInt32, lanes}, {Call{Instruction::kLaneNumbers, {}}}};
}

Expr MulAdd(const Expr& a, const Expr& b, const Expr& c) {
  return Apply(Instruction::kMulAdd, {a, b, c});
}

Expr MulAddLane(const Expr& a, const Expr& b, int lane, const Expr& c) {
  HONE_CHECK(a.type() == b.type() && a.type() == c.type() && lane < b.type().lanes);
  return {a.type(), {Call{Instruction::kMulAddLane, {a, b, c}, lane}}};
}

Expr Apply(Instruction instruction, std::vector<Expr> arguments) {
  const Type type = arguments[0].type();
  HONE_CHECK(type.lanes > 1);
  HONE_CHECK(std::ranges::all_of(arguments, [&](const Expr& e) { return e.type() == type; }));
  return {type, {Call{instruction, std::move(arguments)}}};
}

Expr Invoke(Instruction instruction, Type type, std::vector<Expr> arguments, int lane) {
  return {type, {Call{instruction, std::move(arguments), lane}}};
}

Expr Lane(const Expr& vector, int lane) {
  HONE_CHECK(vector.type().lanes > 1 && lane < vector.type().lanes);
  return {{vector.type().dtype}, {Extract{vector, lane}}};
}

Expr Pick(const Expr& a, const Expr& b, std::vector<int> lanes) {
  HONE_CHECK(a.type() == b.type() && std::ssize(lanes) == a.type().lanes);
  return {a.type(), {Shuffle{a, b, std::move(lanes)}}};
}

Expr Interleave(const Expr& a, const Expr& b, bool high) {
  const int count = a.type().lanes;
  std::vector<int> lanes(count);
  for (int lane = 0; lane < count; ++lane) {
    lanes[lane] = (high ? count / 2 : 0) + lane / 2 + lane % 2 * count;
  }
  return Pick(a, b, lanes);
}

Expr Load(const Expr& address, const Access& access) {
  HONE_CHECK(address.type().pointer);
  const Type type = {address.type().dtype, access.lanes};
  if (access.stride == 0) return {type, {Broadcast{{{type.dtype}, {Read{address}}}}}};
  if (access.stride != 1) {
    return {type, {Call{Instruction::kGather, {address, access.count, access.stride}}}};
  }
  if (access.whole()) return {type, {Read{address}}};
  return {type, {Call{Instruction::kLoadFirst, {address, access.count}}}};
}

Expr LoadScalar(const Expr& address) {
  HONE_CHECK(address.type().pointer);
  const DType dtype = address.type().dtype;
  return {dtype == DType::kInt64 ? kWide : Type{dtype}, {Read{address}}};
}

Expr LoadAt(const Expr& address, const Expr& offsets, const Expr& count) {
  HONE_CHECK(address.type().pointer && offsets.type().dtype == DType::kInt64);
  return {{address.type().dtype, offsets.type().lanes},
          {Call{Instruction::kLoadAt, {address, count, offsets}}}};
}

}  // namespace hone::ir
