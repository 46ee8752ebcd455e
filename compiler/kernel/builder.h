#pragma once

#include <functional>
#include <vector>

#include "compiler/kernel/ir.h"

namespace hone::ir {

// Builds a function in the order that it reads. A value is in scope until its block ends.
class Builder {
 public:
  explicit Builder(std::vector<Type> arguments);

  Expr part() const { return {kIndex, {Variable{0}}}; }
  Expr argument(int index) const { return {arguments_.at(index), {Variable{1 + index}}}; }
  Expr scratch() const { return Of(Implicit::kScratch, PointerTo(DType::kFloat32)); }
  Expr counters() const { return Of(Implicit::kCounters, PointerTo(DType::kInt32)); }
  Expr thread() const { return Of(Implicit::kThread, kIndex); }
  Expr local_memory() const {
    return Of(Implicit::kLocal, {.dtype = DType::kFloat32, .pointer = true, .local = true});
  }

  // Computes `value` once, here. `value` must not be a variable that Set changes later.
  Expr Let(const Expr& value);
  // A variable that Set may change.
  Expr Var(const Expr& value);
  void Set(const Expr& variable, const Expr& value);

  void Store(const Expr& address, const Expr& value);
  void Store(const Expr& address, const Expr& value, const Access& access);
  void Prefetch(const Expr& address, ir::Prefetch::Use use);
  // An instruction that has no result.
  void Perform(Instruction instruction, std::vector<Expr> arguments = {}, int lane = 0,
               Type type = Floats(4));
  void Run(ir::Run call) { block_.push_back({std::move(call)}); }

  void For(const Expr& begin, const Expr& end, const std::function<void(const Expr&)>& body);
  void For(const Expr& count, const std::function<void(const Expr&)>& body) { For(0, count, body); }
  // A loop that a GPU's compiler is asked to unroll.
  void Unrolled(int64_t count, const std::function<void(const Expr&)>& body);
  // Calls `body` for each number up to `count`, and deals out their statements in turn. They must
  // not depend on each other.
  void Interleave(int64_t count, const std::function<void(int64_t)>& body);
  // The condition is tested anew before each turn.
  void While(const Expr& condition, const std::function<void()>& body);
  void If(const Expr& condition, const std::function<void()>& if_true,
          const std::function<void()>& if_false = nullptr);

  Function Finish() && { return {std::move(arguments_), std::move(block_)}; }

 private:
  Expr Of(Implicit implicit, Type type) const {
    return {type, {Variable{VariableOf(implicit, arguments_.size())}}};
  }
  Block Nested(const std::function<void()>& body);

  std::vector<Type> arguments_;
  int next_variable_;
  Block block_;
};

}  // namespace hone::ir
