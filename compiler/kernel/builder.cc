#include "compiler/kernel/builder.h"

#include <utility>

namespace hone::ir {

Builder::Builder(std::vector<Type> arguments)
    : arguments_(std::move(arguments)), next_variable_(static_cast<int>(arguments_.size()) + 2) {}

Expr Builder::scratch() const {
  return {PointerTo(DType::kFloat32), {Variable{1 + static_cast<int>(arguments_.size())}}};
}

Expr Builder::Let(const Expr& value) {
  const bool trivial = value.constant() || std::holds_alternative<Variable>(value.node().kind);
  return trivial ? value : Var(value);
}

Expr Builder::Var(const Expr& value) {
  Expr variable(value.type(), {Variable{next_variable_++}});
  block_.push_back({Declare{variable, value}});
  return variable;
}

void Builder::Set(const Expr& variable, const Expr& value) {
  HONE_CHECK(std::holds_alternative<Variable>(variable.node().kind));
  HONE_CHECK(variable.type() == value.type());
  block_.push_back({Assign{variable, value}});
}

void Builder::Store(const Expr& address, const Expr& value) {
  Store(address, value, {value.type().lanes});
}

void Builder::Store(const Expr& address, const Expr& value, const Access& access) {
  HONE_CHECK(address.type() == PointerTo(value.type().dtype) && access.lanes == value.type().lanes);
  const auto perform = [&](Instruction instruction, std::vector<Expr> arguments) {
    block_.push_back({Perform{{value.type(), {Call{instruction, std::move(arguments)}}}}});
  };
  // Stride 0 is an axis of extent 1, where the count allows one lane at most.
  if (access.stride > 1) {
    perform(Instruction::kScatter, {address, access.count, access.stride, value});
  } else if (!access.whole()) {
    perform(Instruction::kStoreFirst, {address, access.count, value});
  } else {
    block_.push_back({Write{address, value}});
  }
}

void Builder::Prefetch(const Expr& address, ir::Prefetch::Use use) {
  HONE_CHECK(address.type().pointer);
  block_.push_back({ir::Prefetch{address, use}});
}

Block Builder::Nested(const std::function<void()>& body) {
  Block outer = std::exchange(block_, {});
  if (body) body();
  return std::exchange(block_, std::move(outer));
}

void Builder::For(const Expr& begin, const Expr& end,
                  const std::function<void(const Expr&)>& body) {
  const std::optional<int64_t> count = begin.constant() ? (end - begin).constant() : std::nullopt;
  if (count == 1) body(begin);
  if (count && *count <= 1) return;
  const Expr limit = Let(end);
  const Expr variable(kIndex, {Variable{next_variable_++}});
  Block nested = Nested([&] { body(variable); });
  block_.push_back({Loop{variable, begin, limit, std::move(nested)}});
}

void Builder::While(const Expr& condition, const std::function<void()>& body) {
  HONE_CHECK(condition.type() == kCondition);
  Block nested = Nested(body);
  block_.push_back({Repeat{condition, std::move(nested)}});
}

void Builder::If(const Expr& condition, const std::function<void()>& if_true,
                 const std::function<void()>& if_false) {
  HONE_CHECK(condition.type() == kCondition);
  if (condition.constant()) {
    const auto& taken = condition.constant() == 0 ? if_false : if_true;
    if (taken) taken();
    return;
  }
  Block first = Nested(if_true);
  Block second = Nested(if_false);
  block_.push_back({Branch{condition, std::move(first), std::move(second)}});
}

}  // namespace hone::ir
