#include "compiler/kernel/printer.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/overloaded.h"

namespace hone::ir {
namespace {

// In these texts, $V is the vector type, $I its integer twin, $E its element, $N its lanes,
// $C a count through them, and $S the suffix of its built-in functions.
struct Fallback {
  Instruction instruction;
  const char* name;
  const char* result;
  const char* parameters;
  const char* body;
};

constexpr std::array<Fallback, 16> kFallbacks = {{
    {Instruction::kMulAdd, "muladd", "$V", "$V a, $V b, $V c", "return a * b + c;"},
    {Instruction::kMulAddLane, "muladd_lane$L", "$V", "$V a, $V b, $V c", "return a * b[$L] + c;"},
    {Instruction::kAdd, "add", "$V", "$V a, $V b", "return a + b;"},
    {Instruction::kSub, "sub", "$V", "$V a, $V b", "return a - b;"},
    {Instruction::kMul, "mul", "$V", "$V a, $V b", "return a * b;"},
    {Instruction::kMax, "max", "$V", "$V a, $V b",
     "$I m = a > b; return ($V)((($I)a & m) | (($I)b & ~m));"},
    {Instruction::kMin, "min", "$V", "$V a, $V b",
     "$I m = a < b; return ($V)((($I)a & m) | (($I)b & ~m));"},
    {Instruction::kSqrt, "sqrt", "$V", "$V a",
     "for (int i = 0; i < $N; ++i) a[i] = __builtin_sqrt$S(a[i]);\n  return a;"},
    {Instruction::kScaleByPower, "scale_by_power", "$V", "$V a, $V b",
     "return a * ($V)((__builtin_convertvector(b, $I) + 127) << 23);"},
    {Instruction::kLoadFirst, "load_first", "$V", "const $E* p, idx n",
     "if (n >= $N) return *(const $Vu*)p;\n"
     "  $V a = {0};\n  for (int i = 0; i < n; ++i) a[i] = p[i];\n  return a;"},
    {Instruction::kStoreFirst, "store_first", "void", "$E* p, idx n, $V a",
     "if (n >= $N) *($Vu*)p = a;\n  else for (int i = 0; i < n; ++i) p[i] = a[i];"},
    {Instruction::kGather, "gather", "$V", "const $E* p, idx n, idx stride",
     "$V a = {0};\n  for (int i = 0; i < (n < $N ? n : $N); ++i) a[i] = p[i * stride];\n"
     "  return a;"},
    {Instruction::kScatter, "scatter", "void", "$E* p, idx n, idx stride, $V a",
     "for (int i = 0; i < (n < $N ? n : $N); ++i) p[i * stride] = a[i];"},
    {Instruction::kLoadAt, "load_at", "$V", "const $E* p, idx n, i64x$N offsets",
     "$V a = {0};\n  for (int i = 0; i < (n < $N ? n : $N); ++i) a[i] = p[offsets[i]];\n"
     "  return a;"},
    {Instruction::kSelect, "select", "$V", "$I m, $V a, $V b",
     "return ($V)((($I)a & m) | (($I)b & ~m));"},
    {Instruction::kLaneNumbers, "lane_numbers", "$V", "void", "return ($V){$C};"},
}};

constexpr const char* kCommonPrelude = R"(typedef __INTPTR_TYPE__ idx;
typedef signed char i8;
typedef unsigned char u8;
typedef __INT32_TYPE__ i32;
typedef __INT64_TYPE__ i64;
typedef unsigned short f16; /* Its bits. */
typedef float f32;
typedef double f64;
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define SHUFFLE(mask, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(mask, a, b, ...) __builtin_shuffle(a, b, (mask){__VA_ARGS__})
#endif
)";

const Fallback& FallbackFor(Instruction instruction) {
  return *std::ranges::find(kFallbacks, instruction, &Fallback::instruction);
}

std::string ElementName(DType dtype) {
  return fmt::format("{}{}", Name(dtype)[0], 8 * SizeOf(dtype));
}

std::string TypeName(const Type& type) {
  if (type == kCondition) return "int";
  if (type == kIndex) return "idx";
  HONE_CHECK(type.dtype != DType::kBool);
  return ElementName(type.dtype) + (type.lanes > 1 ? fmt::format("x{}", type.lanes) : "") +
         (type.pointer ? "*" : "");
}

const char* Symbol(Operator op) {
  constexpr std::array<const char*, 13> kSymbols = {
      "+", "-", "*", "/", "%", "<", "==", "&&", "&", "|", "^", "<<", ">>"};
  return kSymbols.at(static_cast<size_t>(op));
}

std::string FloatLiteral(double value, DType dtype) {
  if (std::isnan(value)) return "__builtin_nanf(\"\")";
  if (std::isinf(value)) return value < 0 ? "-__builtin_inff()" : "__builtin_inff()";
  return dtype == DType::kFloat32 ? fmt::format("{:#.9g}f", static_cast<float>(value))
                                  : fmt::format("{:#}", value);
}

// Drops the parentheses around a whole expression.
std::string Bare(const Expr& expr, std::string text) {
  const auto& kind = expr.node().kind;
  const bool wrapped = std::holds_alternative<Binary>(kind) || std::holds_alternative<Choice>(kind);
  return wrapped ? text.substr(1, text.size() - 2) : std::move(text);
}

}  // namespace

std::string Printer::Print(const Type& type) {
  if (type.lanes > 1) vector_types_.insert({type, MaskFor(type)});
  return TypeName(type);
}

const char* Printer::Spell(Instruction instruction, const Type& type) const {
  const bool whole = type.lanes * SizeOf(type.dtype) == isa_->vector_bytes;
  return whole ? isa_->Spell(instruction, type.dtype) : nullptr;
}

std::string Printer::Print(const Call& call, const Type& type) {
  instructions_.emplace(call.instruction, type, call.lane);
  std::vector<std::string> arguments;
  arguments.reserve(call.arguments.size());
  for (const Expr& each : call.arguments) arguments.push_back(Bare(each, Print(each)));
  return fmt::format(
      "{}_{}({})",
      absl::StrReplaceAll(FallbackFor(call.instruction).name, {{"$L", std::to_string(call.lane)}}),
      Print(type), fmt::join(arguments, ", "));
}

std::string Printer::Dereference(const Expr& address, const Type& type) {
  if (type.lanes == 1) return "*" + Print(address);
  return fmt::format("*({}u*){}", Print(type), Print(address));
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
          [&](const Binary& e) {
            constexpr std::array kSpellable = {Instruction::kAdd, Instruction::kSub,
                                               Instruction::kMul};
            const auto index = static_cast<size_t>(e.op);
            if (index < kSpellable.size() && Spell(kSpellable[index], type) != nullptr) {
              return "(" + Print(Call{kSpellable[index], {e.a, e.b}}, type) + ")";
            }
            // Compilers differ on the type of a comparison of vectors.
            const bool mask =
                type.lanes > 1 && (e.op == Operator::kLess || e.op == Operator::kEqual);
            const std::string text =
                fmt::format("({} {} {})", Print(e.a), Symbol(e.op), Print(e.b));
            return mask ? fmt::format("(({}){})", Print(type), text) : text;
          },
          [&](const Choice& e) {
            return fmt::format("({} ? {} : {})", Print(e.condition), Print(e.if_true),
                               Print(e.if_false));
          },
          [&](const Broadcast& e) {
            return fmt::format("splat_{}({})", Print(type), Bare(e.scalar, Print(e.scalar)));
          },
          [&](const Conversion& e) {
            if (e.keep_bits || type.lanes == 1)
              return fmt::format("(({}){})", Print(type), Print(e.value));
            return fmt::format("__builtin_convertvector({}, {})", Print(e.value), Print(type));
          },
          [&](const Shuffle& e) {
            return fmt::format("SHUFFLE({}, {}, {}, {})", Print(MaskFor(type)), Print(e.a),
                               Print(e.b), fmt::join(e.lanes, ", "));
          },
          [&](const Extract& e) { return Print(e.vector) + "[0]"; },
          [&](const Read& e) { return Dereference(e.address, type); },
          [&](const Call& e) { return Print(e, type); }},
      expr.node().kind);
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
        line(fmt::format("{} = {};", Dereference(s.address, s.value.type()), bare(s.value)));
      },
      [&](const Perform& s) { line(Print(s.call) + ";"); },
      [&](const Prefetch& s) {
        line(fmt::format("__builtin_prefetch({}, {:d}, {});", bare(s.address),
                         s.use == Prefetch::Use::kWrite,
                         s.use == Prefetch::Use::kReadLater ? 2 : 3));
      },
      [&](const Loop& s) {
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
      }};
  for (const Statement& statement : block) std::visit(print, statement.kind);
}

std::string Printer::Print(const Function& function) {
  std::string out =
      "(void* const* arguments, __INT64_TYPE__ part, void* scratch) {\n  idx n0 = part;\n";
  for (size_t index = 0; index < function.arguments.size(); ++index) {
    out += fmt::format("  {} p{} = arguments[{}];\n", Print(function.arguments[index]), index + 1,
                       index);
  }
  out += fmt::format("  f32* p{} = scratch;\n", function.arguments.size() + 1);
  Print(function.body, 1, out);
  return out + "}\n";
}

std::string Printer::Prelude() const {
  std::string out = kCommonPrelude;
  for (const Type& type : vector_types_) {
    out += fmt::format(
        "typedef {0} {1} __attribute__((vector_size({2})));\n"
        "typedef {0} {1}u __attribute__((vector_size({2}), aligned({3})));\n"
        "INLINE {1} splat_{1}({0} x) {{ return ({1}){{{4}}}; }}\n",
        ElementName(type.dtype), TypeName(type), type.lanes * SizeOf(type.dtype),
        SizeOf(type.dtype), fmt::join(std::string(type.lanes, 'x'), ", "));
  }
  for (const auto& [instruction, type, lane] : instructions_) {
    const Fallback& fallback = FallbackFor(instruction);
    const char* spelled = Spell(instruction, type);
    const char* body = spelled != nullptr ? spelled : fallback.body;
    out += absl::StrReplaceAll(fmt::format("INLINE {} {}_$V({}) {{\n  {}\n}}\n", fallback.result,
                                           fallback.name, fallback.parameters, body),
                               {{"$V", TypeName(type)},
                                {"$I", TypeName(MaskFor(type))},
                                {"$E", ElementName(type.dtype)},
                                {"$S", type.dtype == DType::kFloat32 ? "f" : ""},
                                {"$C", fmt::format("{}", fmt::join(Iota(type.lanes), ", "))},
                                {"$N", std::to_string(type.lanes)},
                                {"$L", std::to_string(lane)},
                                {"$l", std::to_string(lane % 2)}});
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
