// Functions on vectors of floats, from plain arithmetic, because a module links no math library.
// Each is within a few roundings of the true value, and passes a NaN on.
#pragma once

#include "compiler/kernel/builder.h"

namespace hone::math {

using ir::Builder;
using ir::Expr;

// On float32 and float64. `x` is a variable, here and below.
Expr Abs(const Expr& x);
Expr Round(Builder& b, const Expr& x);
Expr Floor(Builder& b, const Expr& x);
Expr Exp(Builder& b, const Expr& x);
Expr Log(Builder& b, const Expr& x);

// On float32.
Expr Sigmoid(Builder& b, const Expr& x);
Expr Tanh(Builder& b, const Expr& x);
Expr Erf(Builder& b, const Expr& x);
Expr Softplus(Builder& b, const Expr& x);
Expr TanhOfSoftplus(Builder& b, const Expr& x);
Expr Sin(Builder& b, const Expr& x);
Expr Cos(Builder& b, const Expr& x);
Expr Atan(Builder& b, const Expr& x);

Expr ToHalf(Builder& b, const Expr& x);
Expr FromHalf(Builder& b, const Expr& half);

}  // namespace hone::math
