#include "compiler/graph/formula.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/status.h"

namespace hone {
namespace {

using Op = Formula::Op;

struct OpInfo {
  Op op;
  const char* name;
  int arity;
};

constexpr std::array<OpInfo, 11> kOps = {{{Op::kInput, "in", 0},
                                          {Op::kResult, "result", 0},
                                          {Op::kLiteral, "", 0},
                                          {Op::kAdd, "add", 2},
                                          {Op::kSub, "sub", 2},
                                          {Op::kMul, "mul", 2},
                                          {Op::kDiv, "div", 2},
                                          {Op::kMax, "max", 2},
                                          {Op::kMin, "min", 2},
                                          {Op::kSqrt, "sqrt", 1},
                                          {Op::kSigmoid, "sigmoid", 1}}};

void CollectInputs(const Formula& formula, std::vector<int>& inputs) {
  if (formula.op == Op::kInput && std::ranges::find(inputs, formula.index) == inputs.end()) {
    inputs.push_back(formula.index);
  }
  for (const Formula& argument : formula.arguments) CollectInputs(argument, inputs);
}

}  // namespace

Formula Formula::Apply(Op op, std::vector<Formula> arguments) {
  HONE_CHECK(std::ssize(arguments) == Arity(op));
  // One order for x + result and result + x, so that equal layers are one task.
  if ((op == Op::kAdd || op == Op::kMul) && arguments[1].Uses(Op::kResult) &&
      !arguments[0].Uses(Op::kResult)) {
    std::swap(arguments[0], arguments[1]);
  }
  return {op, 0, 0, std::move(arguments)};
}

int Formula::size() const {
  int total = 1;
  for (const Formula& argument : arguments) total += argument.size();
  return total;
}

bool Formula::Contains(const Formula& part) const {
  return *this == part ||
         std::ranges::any_of(arguments, [&](const Formula& f) { return f.Contains(part); });
}

bool Formula::Uses(Op wanted) const {
  return op == wanted ||
         std::ranges::any_of(arguments, [&](const Formula& f) { return f.Uses(wanted); });
}

std::vector<int> Formula::Inputs() const {
  std::vector<int> inputs;
  CollectInputs(*this, inputs);
  return inputs;
}

Formula Formula::Substitute(const std::function<Formula(int)>& replacement) const {
  if (op == Op::kInput) return replacement(index);
  if (arguments.empty()) return *this;
  std::vector<Formula> replaced;
  replaced.reserve(arguments.size());
  for (const Formula& argument : arguments) replaced.push_back(argument.Substitute(replacement));
  return Apply(op, std::move(replaced));
}

bool Formula::operator==(const Formula& other) const {
  return op == other.op && index == other.index && arguments == other.arguments &&
         std::bit_cast<uint32_t>(literal) == std::bit_cast<uint32_t>(other.literal);
}

int Arity(Op op) {
  const auto* info = std::ranges::find(kOps, op, &OpInfo::op);
  return info == kOps.end() ? -1 : info->arity;
}

std::string ToString(const Formula& formula) {
  if (formula.op == Op::kLiteral) return fmt::format("{}", formula.literal);
  const char* name = std::ranges::find(kOps, formula.op, &OpInfo::op)->name;
  if (formula.arguments.empty()) return fmt::format("{}{}", name, formula.index);
  std::vector<std::string> arguments;
  arguments.reserve(formula.arguments.size());
  for (const Formula& argument : formula.arguments) arguments.push_back(ToString(argument));
  return fmt::format("{}({})", name, fmt::join(arguments, " "));
}

Formula operator+(const Formula& a, const Formula& b) { return Formula::Apply(Op::kAdd, {a, b}); }
Formula operator-(const Formula& a, const Formula& b) { return Formula::Apply(Op::kSub, {a, b}); }
Formula operator*(const Formula& a, const Formula& b) { return Formula::Apply(Op::kMul, {a, b}); }
Formula operator/(const Formula& a, const Formula& b) { return Formula::Apply(Op::kDiv, {a, b}); }

Formula Relu(const Formula& x) { return Formula::Apply(Op::kMax, {Formula::Literal(0), x}); }

Formula Clip(const Formula& x, const Formula& low, const Formula& high) {
  return Formula::Apply(Op::kMin, {high, Formula::Apply(Op::kMax, {low, x})});
}

Formula Sigmoid(const Formula& x) { return Formula::Apply(Op::kSigmoid, {x}); }

Formula HardSigmoid(const Formula& x, float alpha, float beta) {
  return Clip(x * Formula::Literal(alpha) + Formula::Literal(beta), Formula::Literal(0),
              Formula::Literal(1));
}

Formula HardSwish(const Formula& x) { return x * HardSigmoid(x, 1.0F / 6, 0.5F); }

}  // namespace hone
