// Prints kernel IR as C with GNU vector types. The result includes no headers.
#pragma once

#include <set>
#include <string>
#include <tuple>

#include "compiler/kernel/ir.h"

namespace hone::ir {

class Printer {
 public:
  // Instructions that `isa` does not spell for a type get their plain fallback.
  explicit Printer(const InstructionSet& isa) : isa_(&isa) {}

  // The function from its parameter list on. It fits hone_part_function.
  std::string Print(const Function& function);

  // The types and instructions that everything printed so far needs before it.
  std::string Prelude() const;

 private:
  std::string Print(const Type& type);
  std::string Print(const Expr& expr);
  std::string Print(const Call& call, const Type& type);
  const char* Spell(Instruction instruction, const Type& type) const;
  std::string Dereference(const Expr& address, const Type& type);
  void Print(const Block& block, int depth, std::string& out);

  const InstructionSet* isa_;
  std::set<Type> vector_types_;
  std::set<std::tuple<Instruction, Type, int>> instructions_;  // With their lanes.
};

// A C string literal that holds exactly `text`, whatever its bytes.
std::string StringLiteral(const std::string& text);

}  // namespace hone::ir
