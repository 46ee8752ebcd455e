#include "compiler/templates/math.h"

#include <cmath>
#include <numbers>

namespace hone::math {
namespace {

using ir::Operator;
using Coefficients = std::vector<double>;  // From the highest power down.

bool IsWide(const Expr& x) { return x.type().dtype == DType::kFloat64; }
int MantissaBits(const Expr& x) { return IsWide(x) ? 52 : 23; }
Expr Bits(const Expr& x) { return Reinterpret(x, MaskFor(x.type()).dtype); }
Expr SignBit(const Expr& x) { return Bitwise(Operator::kBitAnd, Bits(x), Bits(Like(x, -0.0))); }

Expr WithSignOf(const Expr& size, const Expr& x) {
  return Reinterpret(Bitwise(Operator::kBitXor, Bits(size), SignBit(x)), x.type().dtype);
}

Expr Shift(Operator op, const Expr& bits, int count) {
  return Bitwise(op, bits, Like(bits, count));
}

Expr Clamp(Builder& b, const Expr& x, double low, double high) {
  return b.Let(Min(Like(x, high), Max(Like(x, low), x)));
}

Expr Polynomial(Builder& b, const Expr& x, const Coefficients& coefficients) {
  Expr sum = Like(x, coefficients[0]);
  for (size_t index = 1; index < coefficients.size(); ++index)
    sum = b.Let(MulAdd(sum, x, Like(x, coefficients[index])));
  return b.Let(sum);
}

// The whole number nearest to x * factor, which must be small.
Expr Nearest(Builder& b, const Expr& x, double factor) {
  const Expr shift = Like(x, std::ldexp(1.5, MantissaBits(x)));
  return b.Let((factor == 1 ? x + shift : MulAdd(x, Like(x, factor), shift)) - shift);
}

Expr ScaleByPower(const Expr& x, const Expr& n) {
  if (!IsWide(x)) return ir::Apply(Instruction::kScaleByPower, {x, n});
  const Expr exponent = Convert(n + Like(n, 1023), DType::kInt64);
  return x * Reinterpret(Shift(Operator::kShiftLeft, exponent, MantissaBits(x)), DType::kFloat64);
}

// e^(x - n ln 2) - 1.
Expr ExpRemainder(Builder& b, const Expr& x, const Expr& n) {
  constexpr double kLn2High = 0.693359375;  // Few enough bits that n times it is exact.
  constexpr double kLn2Low = -2.1219444005469058e-4;
  const Expr r = b.Let(MulAdd(n, Like(x, -kLn2Low), MulAdd(n, Like(x, -kLn2High), x)));
  Coefficients taylor = {1};
  for (int power = 2; power <= (IsWide(x) ? 15 : 7); ++power)
    taylor.insert(taylor.begin(), taylor[0] / power);
  return b.Let(Polynomial(b, r, taylor) * r);
}

// A quicker e^(x * sign), for results that saturate: its error grows with x, and it stays finite.
Expr BoundedExp(Builder& b, const Expr& x, double sign, double most_exponent) {
  const Expr t = Clamp(b, x * Like(x, sign * std::numbers::log2e), -126, most_exponent);
  const Expr n = Nearest(b, t, 1);
  // The minimax fit of 2^f between -1/2 and 1/2, within 1e-7.
  const Coefficients fit = {0.0013264728, 0.0096715138, 0.0555073375,
                            0.2402224207, 0.6931469776, 1};
  return b.Let(ScaleByPower(Polynomial(b, b.Let(t - n), fit), n));
}

// 2 * (s + sign * s^3 / 3 + s^5 / 5 ...), which is log((1 + s) / (1 - s)) or 2 * atan(s).
Expr OddSeries(Builder& b, const Expr& s, int terms, double sign) {
  Coefficients series(terms);
  for (int term = 0; term < terms; ++term)
    series[terms - 1 - term] = 2 * std::pow(sign, term) / (2 * term + 1);
  return b.Let(Polynomial(b, b.Let(s * s), series) * s);
}

// sin(x + phase * pi). The multiples of pi are taken off in float64.
Expr Sine(Builder& b, const Expr& x, double phase) {
  constexpr double kPiHigh = 3.1415926218032837;
  constexpr double kPiLow = 3.1786509547056392e-8;
  const Expr wide = b.Let(Convert(x, DType::kFloat64));
  const Expr turns =
      Nearest(b, b.Let(wide * Like(wide, std::numbers::inv_pi) + Like(wide, phase)), 1);
  const Expr taken = b.Let(turns - Like(wide, phase));
  const Expr rest = wide - taken * Like(wide, kPiHigh) - taken * Like(wide, kPiLow);
  const Expr parity = Abs(b.Let(turns - Nearest(b, turns, 0.5) * Like(wide, 2)));
  const Expr r = Clamp(b, Convert(rest * (Like(wide, 1) - parity * Like(wide, 2)), DType::kFloat32),
                       -1.58, 1.58);
  Coefficients taylor = {1};
  for (int power = 3; power <= 13; power += 2)
    taylor.insert(taylor.begin(), -taylor[0] / (power * (power - 1)));
  return Polynomial(b, b.Let(r * r), taylor) * r;
}

}  // namespace

Expr Abs(const Expr& x) { return WithSignOf(x, x); }

Expr Round(Builder& b, const Expr& x) {
  const Expr whole = Like(x, std::ldexp(1, MantissaBits(x)));
  const Expr size = b.Let(Abs(x));
  return Select(size < whole, WithSignOf(size + whole - whole, x), x);
}

Expr Floor(Builder& b, const Expr& x) {
  const Expr nearest = b.Let(Round(b, x));
  return Select(x < nearest, nearest - Like(x, 1), nearest);
}

Expr Exp(Builder& b, const Expr& x) {
  // The ends overflow, or make the lowest exponent, which is zero.
  const Expr y = IsWide(x) ? Clamp(b, x, -709, 710) : Clamp(b, x, -88, 89);
  const Expr n = b.Let(Min(Nearest(b, y, std::numbers::log2e), Like(x, IsWide(x) ? 1023 : 127)));
  return ScaleByPower(ExpRemainder(b, y, n) + Like(x, 1), n);
}

Expr Log(Builder& b, const Expr& x) {
  const DType dtype = x.type().dtype;
  // x is m * 2^n, with m within a factor of the root of 2 from 1.
  const Expr n =
      b.Let(Shift(Operator::kShiftRight, Bits(Abs(x)) - Bits(Like(x, std::numbers::sqrt2 / 2)),
                  MantissaBits(x)));
  const Expr m =
      b.Let(Reinterpret(Bits(Abs(x)) - Shift(Operator::kShiftLeft, n, MantissaBits(x)), dtype));
  const Expr series =
      OddSeries(b, b.Let((m - Like(x, 1)) / (m + Like(x, 1))), IsWide(x) ? 11 : 5, 1);
  const Expr finite = MulAdd(Convert(n, dtype), Like(x, std::numbers::ln2), series);
  return Select(Like(x, 0) < x, Select(x < Like(x, INFINITY), finite, x),
                Select(Equal(x, Like(x, 0)), Like(x, -INFINITY), Like(x, NAN)));
}

Expr Sigmoid(Builder& b, const Expr& x) {
  return Like(x, 1) / (Like(x, 1) + BoundedExp(b, x, -1, 127));
}

Expr Tanh(Builder& b, const Expr& x) {
  const Expr y = Clamp(b, x + x, -20, 20);
  const Expr n = Nearest(b, y, std::numbers::log2e);
  const Expr power = b.Let(ScaleByPower(Like(x, 1), n));
  const Expr above_one = b.Let(MulAdd(ExpRemainder(b, y, n), power, power - Like(x, 1)));
  return above_one / (above_one + Like(x, 2));
}

Expr Erf(Builder& b, const Expr& x) {
  // A minimax fit within 3e-8, which passes 1 before its end.
  const Coefficients above = {1.98673512e-06, 0.000284566307, 0.00388344935,
                              0.0531020602,   0.193547783,    1.12837914};
  const Coefficients below = {3.74197079e-05, 0.00118559312, 0.0152074622,
                              0.115351084,    0.504859812,   1};
  const Expr y = Clamp(b, x, -4.25, 4.25);
  const Expr square = b.Let(y * y);
  const Expr numerator = Polynomial(b, square, above) * y;
  return Clamp(b, numerator / Polynomial(b, square, below), -1, 1);
}

Expr Softplus(Builder& b, const Expr& x) {
  const Expr u = b.Let(Exp(b, b.Let(Like(x, 0) - Abs(x))));
  return Max(Like(x, 0), x) + OddSeries(b, b.Let(u / (u + Like(x, 2))), 7, 1);
}

Expr TanhOfSoftplus(Builder& b, const Expr& x) {
  const Expr e = BoundedExp(b, x, 1, 30);
  const Expr n = b.Let(e * (e + Like(x, 2)));
  return n / (n + Like(x, 2));
}

Expr Sin(Builder& b, const Expr& x) { return Sine(b, x, 0); }

Expr Cos(Builder& b, const Expr& x) { return Sine(b, x, 0.5); }

Expr Atan(Builder& b, const Expr& x) {
  const Expr one = Like(x, 1);
  const Expr size = b.Let(Abs(x));
  const Expr t = b.Let(Select(one < size, one / size, size));
  const Expr half_angle = b.Let(t / (one + ir::Apply(Instruction::kSqrt, {MulAdd(t, t, one)})));
  const Expr angle = OddSeries(b, half_angle, 9, -1);
  return WithSignOf(Select(one < size, Like(x, std::numbers::pi / 2) - angle, angle), x);
}

Expr ToHalf(Builder& b, const Expr& x) {
  const Expr size = b.Let(Abs(x));
  const Expr bits = b.Let(Bits(size));
  const auto whole = [&](double value) { return Like(bits, value); };
  const Expr odd = Bitwise(Operator::kBitAnd, Shift(Operator::kShiftRight, bits, 13), whole(1));
  const Expr normal =
      Shift(Operator::kShiftRight, bits - whole(112 << 23) + whole(0xfff) + odd, 13);
  const Expr tiny = Convert(Nearest(b, size, 0x1p24), DType::kInt32);
  const Expr beyond = Select(Equal(x, x), whole(0x7c00), whole(0x7e00));
  const Expr half =
      Select(size < Like(x, 65520), Select(size < Like(x, 0x1p-14), tiny, normal), beyond);
  return Convert(Bitwise(Operator::kBitOr, half, Shift(Operator::kShiftRight, SignBit(x), 16)),
                 DType::kFloat16);
}

Expr FromHalf(Builder& b, const Expr& half) {
  const Expr all = b.Let(Convert(half, DType::kInt32));
  const auto whole = [&](double value) { return Like(all, value); };
  const Expr bits = b.Let(Bitwise(Operator::kBitAnd, all, whole(0x7fff)));
  const Expr bias = Select(bits < whole(0x7c00), whole(112 << 23), whole(224 << 23));
  const Expr normal = Reinterpret(Shift(Operator::kShiftLeft, bits, 13) + bias, DType::kFloat32);
  const Expr size = b.Let(
      Select(bits < whole(0x400), Convert(bits, DType::kFloat32) * Like(normal, 0x1p-24), normal));
  return Select(Equal(all, bits), size, size * Like(size, -1));
}

}  // namespace hone::math
