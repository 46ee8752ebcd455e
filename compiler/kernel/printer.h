// Prints kernel IR as C with GNU vector types, as CUDA or as OpenCL. The result includes no
// headers.
#pragma once

#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "compiler/kernel/dialect.h"
#include "compiler/kernel/ir.h"
#include "compiler/kernel/multiples.h"

namespace hone::ir {

// What a GPU's code depends on, besides its function.
struct Placement {
  int64_t parts = 0;
  int64_t scratch_bytes = 0;  // For each part.
  // Of each argument, from the start of its buffer.
  std::vector<int64_t> offsets = {};
};

class Printer {
 public:
  // Stands in the printed text for the function's name.
  static constexpr const char* kName = "$NAME";

  // The same for a function that it runs, by its place in callees().
  static std::string CalleeName(size_t number) { return fmt::format("$CALLEE{}$", number); }

  // Instructions that `isa` does not spell for a type get their plain fallback.
  explicit Printer(const InstructionSet& isa) : isa_(&isa), dialect_(&DialectOf(isa.api)) {}

  // In C, it fits hone_part_function. On a GPU, it takes its arguments, the scratch of all its
  // parts, and the counters.
  std::string Print(const Function& function, const Placement& placement = {});

  // Those of the function that was printed last.
  const std::vector<const Function*>& callees() const { return callees_; }

  // The types and instructions that everything printed so far needs before it.
  std::string Prelude() const;
  bool uses_float64() const { return uses_float64_; }

 private:
  std::string Print(const Type& type);
  std::string Print(const Expr& expr);
  std::string Print(const Binary& binary, const Type& type);
  std::string Print(const Shuffle& shuffle, const Type& type);
  std::string Print(Call call, const Type& type);
  void Print(const Block& block, int depth, std::string& out);
  std::string Print(const Run& run);
  std::string CpuHead(const Function& function);
  std::string GpuHead(const Function& function, const Placement& placement);
  const char* Spell(Instruction instruction, const Type& type) const;
  bool CanDereference(const Expr& address, const Type& type) const;
  std::string Dereference(const Expr& address, const Type& type);

  const InstructionSet* isa_;
  const Dialect* dialect_;
  Multiples multiples_;  // Of the function at hand.
  std::vector<const Function*> callees_;
  bool uses_float64_ = false;
  std::set<Type> vector_types_;
  std::set<std::tuple<Instruction, Type, int>> instructions_;  // With their lanes.
};

// A C string literal that holds exactly `text`, whatever its bytes.
std::string StringLiteral(const std::string& text);

}  // namespace hone::ir
