#include "compiler/kernel/builder.h"

#include <algorithm>
#include <utility>

namespace hone::ir {

Builder::Builder(std::vector<Type> arguments)
    : arguments_(std::move(arguments)),
      next_variable_(VariableOf(Implicit::kEnd, arguments_.size())) {}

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
  const Type& type = value.type();
  HONE_CHECK(address.type().pointer && address.type().dtype == type.dtype &&
             access.lanes == type.lanes);
  // Stride 0 is an axis of extent 1, where the count allows one lane at most.
  if (access.stride > 1) {
    Perform(Instruction::kScatter, {address, access.count, access.stride, value}, 0, type);
  } else if (!access.whole()) {
    Perform(Instruction::kStoreFirst, {address, access.count, value}, 0, type);
  } else {
    block_.push_back({Write{address, value}});
  }
}

void Builder::Prefetch(const Expr& address, ir::Prefetch::Use use) {
  HONE_CHECK(address.type().pointer);
  block_.push_back({ir::Prefetch{address, use}});
}

void Builder::Perform(Instruction instruction, std::vector<Expr> arguments, int lane, Type type) {
  block_.push_back({ir::Perform{Invoke(instruction, type, std::move(arguments), lane)}});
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

void Builder::Unrolled(int64_t count, const std::function<void(const Expr&)>& body) {
  For(count, body);
  if (count > 1) std::get<Loop>(block_.back().kind).unroll = true;
}

void Builder::Interleave(int64_t count, const std::function<void(int64_t)>& body) {
  std::vector<Block> strands;
  size_t longest = 0;
  for (int64_t index = 0; index < count; ++index)
    longest = std::max(longest, strands.emplace_back(Nested([&] { body(index); })).size());
  for (size_t position = 0; position < longest; ++position) {
    for (Block& strand : strands) {
      if (position < strand.size()) block_.push_back(std::move(strand[position]));
    }
  }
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
