#include "compiler/kernel/printer.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/overloaded.h"

namespace hone::ir {
namespace {

std::string ElementName(DType dtype) {
  return fmt::format("{}{}", Name(dtype)[0], 8 * SizeOf(dtype));
}

const char* OpenClName(DType dtype) {
  const std::map<DType, const char*> names = {
      {DType::kFloat32, "float"},  {DType::kUint8, "uchar"},    {DType::kInt8, "char"},
      {DType::kInt32, "int"},      {DType::kFloat16, "ushort"}, {DType::kInt64, "long"},
      {DType::kFloat64, "double"}, {DType::kInt16, "short"},    {DType::kBfloat16, "ushort"}};
  return names.at(dtype);
}

std::string TypeName(const Type& type) {
  if (type == kCondition) return "int";
  if (type == kIndex) return "idx";
  HONE_CHECK(type.dtype != DType::kBool);
  return ElementName(type.dtype) + (type.lanes > 1 ? fmt::format("x{}", type.lanes) : "") +
         (type.pointer ? "*" : "");
}

// Fills in the marks that dialect.h lists.
std::string Expand(std::string text, const Type& type, int lane) {
  for (size_t begin = text.find("$<"); begin != std::string::npos; begin = text.find("$<")) {
    const size_t end = text.find("$>", begin);
    const std::string pattern = text.substr(begin + 2, end - begin - 2);
    std::vector<std::string> copies(type.lanes);
    for (int each = 0; each < type.lanes; ++each)
      copies[each] = absl::StrReplaceAll(pattern, {{"$i", std::to_string(each)}});
    text.replace(begin, end + 2 - begin, fmt::format("{}", fmt::join(copies, " ")));
  }
  return absl::StrReplaceAll(
      text, {{"$V", TypeName(type)},
             {"$I", TypeName(MaskFor(type))},
             {"$E", ElementName(type.dtype)},
             {"$O", OpenClName(type.dtype)},
             {"$S", type.dtype == DType::kFloat32 ? "f" : ""},
             {"$C", fmt::format("{}", fmt::join(Iota(type.lanes), ", "))},
             {"$X", fmt::format("{}", fmt::join(std::string(type.lanes, 'x'), ", "))},
             {"$N", std::to_string(type.lanes)},
             {"$A", std::to_string(SizeOf(type.dtype))},
             {"$B", std::to_string(type.lanes * SizeOf(type.dtype))},
             {"$L", std::to_string(lane)},
             {"$l", std::to_string(lane % 2)}});
}

const char* Symbol(Operator op) {
  constexpr std::array<const char*, 13> kSymbols = {
      "+", "-", "*", "/", "%", "<", "==", "&&", "&", "|", "^", "<<", ">>"};
  return kSymbols.at(static_cast<size_t>(op));
}

std::string FloatLiteral(double value, DType dtype) {
  if (std::isnan(value)) return "NOT_A_NUMBER";
  if (std::isinf(value)) return value < 0 ? "-INFINITE" : "INFINITE";
  return dtype == DType::kFloat32 ? fmt::format("{:#.9g}f", static_cast<float>(value))
                                  : fmt::format("{:#}", value);
}

// A whole number without a detour through float64, which not every GPU has.
std::optional<int64_t> WholeLiteral(const Expr& scalar, DType dtype) {
  const auto* real = std::get_if<Real>(&scalar.node().kind);
  if (real == nullptr || IsFloat(dtype) || !(std::abs(real->value) < 0x1p63)) return std::nullopt;
  return static_cast<int64_t>(real->value);
}

// Drops the parentheses around a whole expression.
std::string Bare(const Expr& expr, std::string text) {
  const auto& kind = expr.node().kind;
  const bool wrapped = std::holds_alternative<Binary>(kind) || std::holds_alternative<Choice>(kind);
  return wrapped ? text.substr(1, text.size() - 2) : std::move(text);
}

}  // namespace

std::string Printer::Print(const Type& type) {
  uses_float64_ = uses_float64_ || type.dtype == DType::kFloat64;
  if (type.lanes > 1) vector_types_.insert({type, MaskFor(type)});
  if (!type.pointer || !isa_->gpu()) return TypeName(type);
  return (type.local ? "LOCAL " : "GLOBAL ") + TypeName(type);
}

const char* Printer::Spell(Instruction instruction, const Type& type) const {
  // A narrow type may also have just the lanes of float32.
  const bool whole =
      isa_->gpu() ||
      type.lanes * std::max(SizeOf(type.dtype), SizeOf(DType::kFloat32)) == isa_->vector_bytes ||
      type.lanes * SizeOf(type.dtype) == isa_->vector_bytes;
  return whole ? isa_->Spell(instruction, type.dtype) : nullptr;
}

std::string Printer::Print(Call call, const Type& type) {
  if (call.instruction == Instruction::kCopyAsync)
    call.lane = multiples_.Of(call.arguments[1]) >= kCopyBytes ? 1 : 0;
  if (isa_->gpu() && (call.instruction == Instruction::kLoadFirst ||
                      call.instruction == Instruction::kStoreFirst)) {
    const bool all_or_none = multiples_.Of(call.arguments[1]) >= type.lanes;
    if (CanDereference(call.arguments[0], type)) call.lane = all_or_none ? 2 : 1;
  }
  instructions_.emplace(call.instruction, type, call.lane);
  std::vector<std::string> arguments;
  arguments.reserve(call.arguments.size());
  for (const Expr& each : call.arguments) arguments.push_back(Bare(each, Print(each)));
  return fmt::format(
      "{}_{}({})",
      absl::StrReplaceAll(SignatureOf(call.instruction).name, {{"$L", std::to_string(call.lane)}}),
      Print(type), fmt::join(arguments, ", "));
}

bool Printer::CanDereference(const Expr& address, const Type& type) const {
  if (!isa_->gpu() || type.lanes == 1) return true;
  const bool aligned = multiples_.Of(address) >= type.lanes * SizeOf(type.dtype);
  HONE_CHECK(aligned || !address.type().local);
  return aligned;
}

std::string Printer::Dereference(const Expr& address, const Type& type) {
  if (type.lanes == 1) return "*" + Print(address);
  if (!isa_->gpu()) return fmt::format("*({}u*){}", Print(type), Print(address));
  return fmt::format("(*({} {}*){})", address.type().local ? "LOCAL" : "GLOBAL", Print(type),
                     Print(address));
}

std::string Printer::Print(const Binary& binary, const Type& type) {
  const auto& [op, a, b] = binary;
  constexpr std::array kSpellable = {Instruction::kAdd, Instruction::kSub, Instruction::kMul};
  const auto index = static_cast<size_t>(op);
  if (index < kSpellable.size() && Spell(kSpellable[index], type) != nullptr)
    return "(" + Print(Call{kSpellable[index], {a, b}}, type) + ")";
  // A GPU would spend several instructions on a sign that is never there.
  if (isa_->gpu() && type == kIndex && (op == Operator::kDiv || op == Operator::kMod))
    return fmt::format("((idx)((unsigned){} {} {}))", Print(a), Symbol(op), Print(b));
  // Compilers differ on the type of a comparison of vectors.
  const bool mask = type.lanes > 1 && (op == Operator::kLess || op == Operator::kEqual);
  const std::string text = fmt::format("({} {} {})", Print(a), Symbol(op), Print(b));
  return mask ? fmt::format("(({}){})", Print(type), text) : text;
}

std::string Printer::Print(const Shuffle& shuffle, const Type& type) {
  const std::array sources = {Print(shuffle.a), Print(shuffle.b)};
  if (!isa_->gpu()) {
    return fmt::format("SHUFFLE({}, {}, {})", Print(MaskFor(type)), fmt::join(sources, ", "),
                       fmt::join(shuffle.lanes, ", "));
  }
  std::vector<std::string> lanes;
  lanes.reserve(shuffle.lanes.size());
  for (const int lane : shuffle.lanes)
    lanes.push_back(fmt::format("{}.s{}", sources.at(lane / type.lanes), lane % type.lanes));
  return fmt::format("make_{}({})", Print(type), fmt::join(lanes, ", "));
}

std::string Printer::Print(const Expr& expr) {
  const Type& type = expr.type();
  return std::visit(
      Overloaded{
          [](const Integer& e) { return std::to_string(e.value); },
          [&](const Real& e) { return FloatLiteral(e.value, type.dtype); },
          [&](const Variable& e) {
            return fmt::format("{}{}", type.pointer ? 'p' : (type.lanes > 1 ? 'v' : 'n'), e.id);
          },
          [&](const Binary& e) { return Print(e, type); },
          [&](const Choice& e) {
            return fmt::format("({} ? {} : {})", Print(e.condition), Print(e.if_true),
                               Print(e.if_false));
          },
          [&](const Broadcast& e) {
            const std::optional<int64_t> whole = WholeLiteral(e.scalar, type.dtype);
            return fmt::format("splat_{}({})", Print(type),
                               whole ? std::to_string(*whole) : Bare(e.scalar, Print(e.scalar)));
          },
          [&](const Conversion& e) {
            if (type.lanes == 1) return fmt::format("(({}){})", Print(type), Print(e.value));
            return fmt::format(
                fmt::runtime(e.keep_bits ? dialect_->reinterpret : dialect_->convert), Print(type),
                Print(e.value));
          },
          [&](const Shuffle& e) { return Print(e, type); },
          [&](const Extract& e) {
            return fmt::format(fmt::runtime(dialect_->lane), Print(e.vector), e.lane);
          },
          [&](const Read& e) {
            return CanDereference(e.address, type)
                       ? Dereference(e.address, type)
                       : Print(Call{Instruction::kLoadFirst, {e.address, type.lanes}}, type);
          },
          [&](const Call& e) { return Print(e, type); }},
      expr.node().kind);
}

std::string Printer::Print(const Run& run) {
  HONE_CHECK(!isa_->gpu());
  const size_t number = std::ranges::find(callees_, run.function.get()) - callees_.begin();
  if (number == callees_.size()) callees_.push_back(run.function.get());
  std::vector<std::string> arguments;
  arguments.reserve(run.arguments.size());
  for (const Expr& each : run.arguments) arguments.push_back(Bare(each, Print(each)));
  return fmt::format("{}((void*[]){{{}}}, {}, {});", CalleeName(number), fmt::join(arguments, ", "),
                     Print(run.part), Print(run.scratch));
}

void Printer::Print(const Block& block, int depth, std::string& out) {
  const auto line = [&](const std::string& text) {
    out.append(static_cast<size_t>(depth) * 2, ' ').append(text).push_back('\n');
  };
  const auto bare = [&](const Expr& expr) { return Bare(expr, Print(expr)); };
  const Overloaded print = {
      [&](const Declare& s) {
        line(
            fmt::format("{} {} = {};", Print(s.variable.type()), Print(s.variable), bare(s.value)));
      },
      [&](const Assign& s) { line(fmt::format("{} = {};", Print(s.variable), bare(s.value))); },
      [&](const Write& s) {
        const Type& type = s.value.type();
        line(CanDereference(s.address, type)
                 ? fmt::format("{} = {};", Dereference(s.address, type), bare(s.value))
                 : Print(Call{Instruction::kStoreFirst, {s.address, type.lanes, s.value}}, type) +
                       ";");
      },
      [&](const Perform& s) { line(Print(s.call) + ";"); },
      [&](const Prefetch& s) {
        line(fmt::format("__builtin_prefetch({}, {:d}, {});", bare(s.address),
                         s.use == Prefetch::Use::kWrite,
                         s.use == Prefetch::Use::kReadLater ? 2 : 3));
      },
      [&](const Loop& s) {
        if (s.unroll && dialect_->unroll != nullptr) line(dialect_->unroll);
        line(fmt::format("for (idx {0} = {1}; {0} < {2}; ++{0}) {{", Print(s.variable),
                         bare(s.begin), Print(s.end)));
        Print(s.body, depth + 1, out);
        line("}");
      },
      [&](const Repeat& s) {
        line(fmt::format("while ({}) {{", bare(s.condition)));
        Print(s.body, depth + 1, out);
        line("}");
      },
      [&](const Branch& s) {
        line(fmt::format("if ({}) {{", bare(s.condition)));
        Print(s.if_true, depth + 1, out);
        if (!s.if_false.empty()) line("} else {");
        Print(s.if_false, depth + 1, out);
        line("}");
      },
      [&](const Run& s) { line(Print(s)); }};
  for (const Statement& statement : block) std::visit(print, statement.kind);
}

std::string Printer::CpuHead(const Function& function) {
  HONE_CHECK(function.threads == 0);
  std::string out = fmt::format(
      "void {}(void* const* arguments, __INT64_TYPE__ part, void* scratch) {{\n  idx n0 = part;\n",
      kName);
  for (size_t index = 0; index < function.arguments.size(); ++index) {
    out += fmt::format("  {} p{} = arguments[{}];\n", Print(function.arguments[index]), index + 1,
                       index);
  }
  return out + fmt::format("  f32* p{} = scratch;\n",
                           VariableOf(Implicit::kScratch, function.arguments.size()));
}

std::string Printer::GpuHead(const Function& function, const Placement& placement) {
  const auto id = [&](Implicit implicit) {
    return VariableOf(implicit, function.arguments.size());
  };
  std::vector<Type> pointers = function.arguments;
  pointers.insert(pointers.end(), {PointerTo(DType::kFloat32), PointerTo(DType::kInt32)});
  std::vector<std::string> parameters;
  std::string body;
  for (const Type& type : pointers) {
    const std::string name = fmt::format("p{}", parameters.size() + 1);
    parameters.push_back(fmt::format(fmt::runtime(dialect_->parameter), Print(type), name));
    body += fmt::format(fmt::runtime(dialect_->argument), Print(type), name);
  }
  if (function.local_bytes > 0) {
    body += fmt::format(fmt::runtime(dialect_->local_memory), function.local_bytes);
    body += fmt::format("  LOCAL f32* p{} = local_memory;\n", id(Implicit::kLocal));
  }
  if (function.threads > 0) {
    body += fmt::format("  idx n0 = GROUP, n{} = THREAD;\n", id(Implicit::kThread));
  } else {
    body += fmt::format("  idx n0 = GROUP * {} + THREAD;\n  if (n0 >= {}) return;\n",
                        dialect_->group_threads, placement.parts);
  }
  if (placement.scratch_bytes > 0) {
    body += fmt::format("  p{} += (i64)n0 * {};\n", id(Implicit::kScratch),
                        placement.scratch_bytes / SizeOf(DType::kFloat32));
  }
  return fmt::format("{} {}(\n    {}) {{\n{}",
                     fmt::format(fmt::runtime(dialect_->kernel),
                                 function.threads > 0 ? function.threads : dialect_->group_threads),
                     kName, fmt::join(parameters, ",\n    "), body);
}

std::string Printer::Print(const Function& function, const Placement& placement) {
  callees_.clear();
  if (isa_->gpu()) multiples_ = Multiples(function, placement.offsets);
  std::string out = isa_->gpu() ? GpuHead(function, placement) : CpuHead(function);
  Print(function.body, 1, out);
  return out + "}\n";
}

std::string Printer::Prelude() const {
  std::string out = dialect_->prelude;
  for (const Type& type : vector_types_) out += Expand(dialect_->vector_type, type, 0);
  for (const auto& [instruction, type, lane] : instructions_) {
    const Signature& signature = SignatureOf(instruction);
    const char* body = Spell(instruction, type);
    if (body == nullptr) body = isa_->gpu() ? signature.on_gpu : signature.on_cpu;
    HONE_CHECK(body != nullptr);
    out += Expand(fmt::format("INLINE {} {}_$V({}) {{\n  {}\n}}\n", signature.result,
                              signature.name, signature.parameters, body),
                  type, lane);
  }
  return out;
}

std::string StringLiteral(const std::string& text) {
  std::string out = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    // '?' could begin a trigraph.
    const bool plain = absl::ascii_isprint(byte) && c != '"' && c != '\\' && c != '?';
    out += plain ? std::string(1, c) : fmt::format("\\{:03o}", byte);
  }
  return out + '"';
}

}  // namespace hone::ir
