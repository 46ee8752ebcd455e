#include "compiler/kernel/multiples.h"

#include <algorithm>
#include <numeric>

namespace hone::ir {
namespace {

int IdOf(const Expr& variable) { return std::get<Variable>(variable.node().kind).id; }

int64_t PowerIn(int64_t value) { return std::gcd(value % Multiples::kMost, Multiples::kMost); }

template <typename Visit>
void ForEachBody(const Statement& statement, Visit visit) {
  if (const auto* loop = std::get_if<Loop>(&statement.kind)) visit(loop->body);
  if (const auto* repeat = std::get_if<Repeat>(&statement.kind)) visit(repeat->body);
  if (const auto* branch = std::get_if<Branch>(&statement.kind)) {
    visit(branch->if_true);
    visit(branch->if_false);
  }
}

}  // namespace

Multiples::Multiples(const Function& function, const std::vector<int64_t>& offsets) {
  for (int index = 0; index < std::ssize(function.arguments); ++index)
    variables_[1 + index] = PowerIn(offsets.at(index));
  for (const Implicit own : {Implicit::kScratch, Implicit::kCounters, Implicit::kLocal})
    variables_[VariableOf(own, function.arguments.size())] = kMost;
  FindAssigned(function.body);
  Learn(function.body);
}

void Multiples::FindAssigned(const Block& block) {
  for (const Statement& statement : block) {
    if (const auto* assign = std::get_if<Assign>(&statement.kind))
      assigned_.insert(IdOf(assign->variable));
    ForEachBody(statement, [&](const Block& body) { FindAssigned(body); });
  }
}

void Multiples::Learn(const Block& block) {
  for (const Statement& statement : block) {
    const auto* declare = std::get_if<Declare>(&statement.kind);
    if (declare != nullptr && !assigned_.contains(IdOf(declare->variable)))
      variables_[IdOf(declare->variable)] = Of(declare->value);
    ForEachBody(statement, [&](const Block& body) { Learn(body); });
  }
}

int64_t Multiples::Of(const Expr& expr) const {
  const Type& type = expr.type();
  if (!type.pointer && type != kIndex) return 1;
  if (const std::optional<int64_t> value = expr.constant()) return PowerIn(*value);
  const auto& kind = expr.node().kind;
  if (const auto* variable = std::get_if<Variable>(&kind)) {
    const auto known = variables_.find(variable->id);
    return known == variables_.end() ? 1 : known->second;
  }
  if (const auto* choice = std::get_if<Choice>(&kind))
    return std::min(Of(choice->if_true), Of(choice->if_false));
  if (const auto* conversion = std::get_if<Conversion>(&kind)) return Of(conversion->value);
  const auto* binary = std::get_if<Binary>(&kind);
  if (binary == nullptr) return 1;
  if (binary->op == Operator::kMul) return PowerIn(Of(binary->a) * Of(binary->b));
  if (binary->op != Operator::kAdd && binary->op != Operator::kSub && binary->op != Operator::kMod)
    return 1;
  return std::min(Of(binary->a), Of(binary->b) * (type.pointer ? SizeOf(type.dtype) : 1));
}

}  // namespace hone::ir
