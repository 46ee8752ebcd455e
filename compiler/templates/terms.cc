#include "compiler/templates/terms.h"

#include "compiler/templates/operations.h"

namespace hone {

using ir::Operator;

Terms Terms::OfCodes(const InstructionSet& isa, bool matrices) {
  return {isa.dot.terms, isa.dot.instructions, isa.dot.planar,
          matrices && isa.Spell(Instruction::kDotMatrices, DType::kInt32) != nullptr};
}

Expr Terms::ZeroWords(Builder& b, const Workload& workload, int lanes) const {
  const Expr zero = Splat(ZeroPoint(b, workload), lanes * static_cast<int>(per_word()),
                          per_word() == 4 ? DType::kUint8 : dtype);
  return Shifted(Reinterpret(zero, DType::kInt32));
}

Expr Terms::Interleaved(const std::vector<Expr>& rows, int lanes, const Expr& count) const {
  Expr words = Widen(ir::Load(rows[0], {lanes, count}));
  for (int64_t term = 1; term < std::ssize(rows); ++term) {
    const Expr shift = ir::Splat(term * 8 * SizeOf(dtype), lanes, DType::kInt32);
    words =
        Bitwise(Operator::kBitOr, words,
                Bitwise(Operator::kShiftLeft, Widen(ir::Load(rows[term], {lanes, count})), shift));
  }
  return Shifted(words);
}

Expr Terms::Shifted(const Expr& words) const {
  constexpr auto kTopBits = static_cast<int32_t>(0x80808080);
  return code_shift() == 0 ? words : Bitwise(Operator::kBitXor, words, Like(words, kTopBits));
}

Expr Terms::Add(const Expr& weights, const Expr& activations, const Expr& sum, int pass) const {
  if (per_word() == 1) return MulAdd(activations, weights, sum);
  return ir::Invoke(Instruction::kDot, sum.type(), {weights, activations, sum}, pass);
}

Expr Terms::AddLane(const Expr& weights, const Expr& activations, int lane, const Expr& sum) const {
  if (per_word() == 1) return MulAddLane(weights, activations, lane, sum);
  return ir::Invoke(Instruction::kDotLane, sum.type(), {weights, activations, sum}, lane);
}

}  // namespace hone
