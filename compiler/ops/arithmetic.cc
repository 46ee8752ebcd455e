// Elementwise arithmetic, logic and conversions.
#include <cmath>
#include <limits>

#include "compiler/ops/elementwise.h"
#include "compiler/ops/operators.h"

namespace hone {
namespace {

using F = const Formula&;
using BinaryFunction = Formula (*)(F, F);

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Before opset 7, an attribute said where the second operand's axes lie among the first's.
ValueId SecondOperand(NodeImporter& node, GraphBuilder& g) {
  if (node.opset() >= 7) return node.input(1);
  node.Int("broadcast", 0);
  const std::optional<int64_t> axis = node.Take<int64_t>("axis");
  if (!axis) return node.input(1);
  const int rank = g.rank(node.input(0));
  Shape shape = g.shape(node.input(1));
  shape.resize(std::max<size_t>(shape.size(), rank - NormalizeAxis(*axis, rank)), 1);
  return g.Reshaped(node.input(1), shape);
}

OnnxOperator Binary(const char* name, BinaryFunction function) {
  return {name, 2, 2, [=](NodeImporter& node, GraphBuilder& g) {
            return g.Map(function(node.In(0), g.In(SecondOperand(node, g))));
          }};
}

ValueId FoldInputs(const NodeImporter& node, GraphBuilder& g, BinaryFunction function) {
  ValueId result = node.input(0);
  for (size_t index = 1; index < node.inputs().size(); ++index) {
    result = g.Map(function(g.In(result), node.In(index)));
  }
  return result;
}

OnnxOperator Variadic(const char* name, BinaryFunction function) {
  return {name, 1, kAnyNumber,
          [=](NodeImporter& node, GraphBuilder& g) { return FoldInputs(node, g, function); }};
}

Formula Add(F a, F b) { return a + b; }

Formula IsNan(F x) { return Not(Equal(x, x)); }

// Max and Min pass on a NaN in their second argument, and this one in the first.
template <BinaryFunction kExtreme>
Formula KeepingNans(F a, F b) {
  return IsFloat(a.dtype) ? Select(IsNan(a), a, kExtreme(a, b)) : kExtreme(a, b);
}

// With a constant that has no NaN, the plain form will do. It is smooth, so it fuses into a conv.
template <BinaryFunction kExtreme>
Results ImportExtreme(NodeImporter& node, GraphBuilder& g) {
  for (size_t index = 0; node.inputs().size() == 2 && index < 2; ++index) {
    const std::optional<Tensor> bound =
        g.size(node.input(index)) == 1 ? g.constant(node.input(index)) : std::nullopt;
    if (bound && !std::isnan(bound->Real(0)))
      return g.Map(kExtreme(node.In(index), node.In(1 - index)));
  }
  return FoldInputs(node, g, KeepingNans<kExtreme>);
}

Results ImportMean(NodeImporter& node, GraphBuilder& g) {
  return g.Map(g.In(FoldInputs(node, g, Add)) / static_cast<double>(node.inputs().size()));
}

Formula IsNegative(F x) { return Less(x, x.Like(0)); }

Formula Sign(F x) {
  return Select(Less(x.Like(0), x), x.Like(1), Select(IsNegative(x), x.Like(-1), x));
}

// `size` with the sign of `x`.
Formula SignedAs(F x, F size) { return Select(IsNegative(x), -size, size); }

Formula Wide(F x) { return Cast(x, DType::kFloat64); }

Results ImportMod(NodeImporter& node, GraphBuilder& g) {
  const DType dtype = g.dtype(node.input(0));
  if (g.dtype(node.input(1)) != dtype) Refuse("its inputs differ in type");
  const Formula a = node.In(0);
  const Formula b = node.In(1);
  Formula rest = a - a / b * b;
  if (IsFloat(dtype)) {
    // Beyond this quotient, its product with a float32 is no longer exact in float64.
    const Formula quotient = Abs(Wide(a) / Wide(b));
    g.Expect(g.Map(Not(And(Less(quotient.Like(0x1p29), quotient),
                           Less(quotient, quotient.Like(kInfinity))))),
             "a quotient is too large for its remainder to be computed");
    const Formula size = Abs(Wide(a)) - Floor(quotient) * Abs(Wide(b));
    rest = Select(Less(Abs(a), Abs(b)), a, SignedAs(a, Cast(size, dtype)));
  }
  const ValueId truncated = g.Map(rest);
  if (node.Int("fmod", 0) != 0) return truncated;
  const Formula r = g.In(truncated);
  return g.Map(Select(Or(Equal(r, r.Like(0)), Equal(IsNegative(r), IsNegative(b))), r, r + b));
}

// By squaring.
ValueId WholePower(GraphBuilder& g, ValueId base, int exponent) {
  if (exponent == 1) return base;
  const Formula half = g.In(WholePower(g, base, exponent / 2));
  return g.Map(exponent % 2 == 0 ? half * half : half * half * g.In(base));
}

Results ImportPow(NodeImporter& node, GraphBuilder& g) {
  constexpr int kMostMultiplied = 64;
  const ValueId exponent = SecondOperand(node, g);
  const DType dtype = g.dtype(node.input(0));
  if (g.size(exponent) == 1 && g.is_static(exponent)) {
    const double value = node.FixedScalar("Y", 1);
    const Shape shape = g.shape(exponent);
    const double size = IsFloat(dtype) ? std::abs(value) : value;
    const auto finish = [&](F power) { return g.Map(value < 0 ? 1 / power : power, shape); };
    if (size >= 1 && size <= kMostMultiplied && size == std::floor(size)) {
      return finish(g.In(WholePower(g, node.input(0), static_cast<int>(size))));
    }
    if (size == 0.5 && IsFloat(dtype)) return finish(Sqrt(node.In(0)));
  }
  // In float64, so that float32 results are rounded once and whole ones are exact.
  const Formula x = Wide(node.In(0));
  const Formula y = Wide(g.In(exponent));
  const Formula one = x.Like(1);
  const Formula size = g.In(
      g.Map(Select(Or(Equal(y, y.Like(0)), Equal(Abs(x), one)), one, Exp(y * Logarithm(Abs(x))))));
  const Formula odd = Not(Equal(Floor(y * 0.5), y * 0.5));
  const Formula negative = Select(Equal(Floor(y), y), Select(odd, -size, size), x.Like(NAN));
  const Formula power = g.In(g.Map(Select(IsNegative(x), negative, size)));
  if (IsFloat(dtype)) return g.Map(Cast(power, dtype));
  const Formula whole = Less(Abs(power - Round(power)), Abs(power) * 1e-13);
  return g.Map(Cast(Select(whole, Round(power), power), dtype));
}

// These two work in float64, and by their series where that would cancel.
Formula Expm1(F x) {
  return Select(Less(Abs(x), x.Like(1e-5)), x + x * x * 0.5, Cast(Exp(Wide(x)) - 1, x.dtype));
}

Formula Log1p(F x) {
  return Select(Less(Abs(x), x.Like(1e-5)), x - x * x * 0.5, Cast(Logarithm(Wide(x) + 1), x.dtype));
}

Formula Sinh(F x) {
  const Formula wide = Wide(x);
  return Select(Less(Abs(x), x.Like(1e-5)), x, Cast((Exp(wide) - Exp(-wide)) * 0.5, x.dtype));
}

Formula Asinh(F x) {
  const Formula size = Abs(Wide(x));
  return Select(Less(Abs(x), x.Like(1e-5)), x,
                SignedAs(x, Cast(Logarithm(size + Sqrt(size * size + 1)), x.dtype)));
}

Formula Acosh(F x) {
  const Formula wide = Wide(x);
  return Cast(Logarithm(wide + Sqrt(wide - 1) * Sqrt(wide + 1)), x.dtype);
}

Results ImportIsInf(NodeImporter& node, GraphBuilder& g) {
  const Formula x = node.In(0);
  const auto detects = [&](const char* name, double value) {
    return Equal(x, x.Like(node.Int(name, 1) != 0 ? value : NAN));
  };
  return g.Map(Or(detects("detect_positive", kInfinity), detects("detect_negative", -kInfinity)));
}

Results ImportCast(NodeImporter& node, GraphBuilder& g, int64_t code) {
  // These concern only types of 8 bits and fewer.
  node.Int("saturate", 1);
  node.Take<std::string>("round_mode");
  const DType computed = ComputedType(code);
  return g.Map(Cast(Cast(node.In(0), static_cast<DType>(code)), computed));
}

}  // namespace

OnnxOperator Unary(const char* name, Formula (*function)(F)) {
  return {name, 1, 1,
          [=](NodeImporter& node, GraphBuilder& g) { return g.Map(function(node.In(0))); }};
}

std::vector<OnnxOperator> ArithmeticOperators() {
  return {
      Binary("Add", Add),
      Binary("Sub", [](F a, F b) { return a - b; }),
      Binary("Mul", [](F a, F b) { return a * b; }),
      Binary("Div", [](F a, F b) { return a / b; }),
      Binary("Less", Less),
      Binary("Greater", [](F a, F b) { return Less(b, a); }),
      Binary("LessOrEqual", [](F a, F b) { return Or(Less(a, b), Equal(a, b)); }),
      Binary("GreaterOrEqual", [](F a, F b) { return Or(Less(b, a), Equal(a, b)); }),
      Binary("Equal", Equal),
      Binary("And", And),
      Binary("Or", Or),
      Binary("Xor", Xor),
      Binary("BitwiseAnd", And),
      Binary("BitwiseOr", Or),
      Binary("BitwiseXor", Xor),
      Unary("Not", Not),
      Unary("BitwiseNot", Not),
      Variadic("Sum", Add),
      {"Max", 1, kAnyNumber, ImportExtreme<Max>},
      {"Min", 1, kAnyNumber, ImportExtreme<Min>},
      {"Mean", 1, kAnyNumber, ImportMean},
      {"Mod", 2, 2, ImportMod, "On floats, a quotient over 2^29 fails the run"},
      {"Pow", 2, 2, ImportPow},
      Unary("Abs", Abs),
      Unary("Neg", [](F x) { return -x; }),
      Unary("Sign", Sign),
      Unary("Reciprocal", [](F x) { return 1 / x; }),
      Unary("Floor", Floor),
      Unary("Ceil", [](F x) { return -Floor(-x); }),
      Unary("Round", Round),
      Unary("Sqrt", Sqrt),
      Unary("Exp", Exp),
      Unary("Expm1", Expm1),
      Unary("Log", Logarithm),
      Unary("Log1p", Log1p),
      Unary("Erf", Erf),
      Unary("Sin", Sin),
      Unary("Cos", Cos),
      Unary("Tan", [](F x) { return Sin(x) / Cos(x); }),
      Unary("Atan", Atan),
      Unary("Asin", [](F x) { return Atan(x / Sqrt((1 - x) * (x + 1))); }),
      Unary("Acos", [](F x) { return Atan(Sqrt((1 - x) / (x + 1))) * 2; }),
      Unary("Sinh", Sinh),
      Unary("Cosh", [](F x) { return Cast((Exp(Wide(x)) + Exp(-Wide(x))) * 0.5, x.dtype); }),
      Unary("Asinh", Asinh),
      Unary("Acosh", Acosh),
      Unary("Atanh", [](F x) { return (Log1p(x) - Log1p(-x)) * 0.5; }),
      Unary("IsNaN", IsNan),
      {"IsInf", 1, 1, ImportIsInf},
      {"Where", 3, 3,
       [](NodeImporter& node, GraphBuilder& g) {
         return g.Map(Select(node.In(0), node.In(1), node.In(2)));
       }},
      {"Cast", 1, 1,
       [](NodeImporter& node, GraphBuilder& g) {
         return ImportCast(node, g, node.Need<int64_t>("to"));
       }},
      {"CastLike", 2, 2,
       [](NodeImporter& node, GraphBuilder& g) {
         return ImportCast(node, g, static_cast<int>(g.dtype(node.input(1))));
       },
       "Like float16 means float32"},
  };
}

}  // namespace hone
