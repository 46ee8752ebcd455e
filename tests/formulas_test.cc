// Generated code for each operation and type, element by element against the reference.
#include <cmath>
#include <limits>

#include "compiler/ops/graph_builder.h"
#include "compiler/reference/interpreter.h"
#include "tests/support/any_target.h"

namespace hone {
namespace {

using F = const Formula&;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

class FormulasTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!CanRun(GetParam())) GTEST_SKIP();
  }

  Formula Input(const Tensor& tensor) {
    inputs_.push_back(tensor);
    return g_.In(graph_.inputs.emplace_back(graph_.AddValue({"", tensor.type()})));
  }

  // Both signs of every size from 1e-20 to 1e9, densely around 1, and the special values.
  Formula Sweep(DType dtype) {
    std::vector<double> values = {0,   kInfinity, -kInfinity, NAN,   0.5,   -0.5,
                                  1.5, 2.5,       1,          65519, 65520, 88.5};
    for (int step = -200; step <= 90; ++step)
      values.insert(values.end(), {std::pow(10, step / 10.0), -std::pow(10, step / 10.0)});
    for (int step = -1200; step <= 1200; ++step) values.push_back(step * 0.0101);
    return Input(Tensor::FromDoubles({dtype, {std::ssize(values)}}, values));
  }

  void Expect(ValueId value, double relative = 0, double absolute = 0) {
    graph_.outputs.push_back({ToString(*graph_.nodes.back().stage()), value});
    tolerances_.emplace_back(relative, absolute);
  }

  void TearDown() override {
    if (IsSkipped()) return;
    const std::vector<Tensor> actual = RunWith(GetParam(), graph_, inputs_);
    const std::vector<Tensor> expected = Must(Interpret(graph_, inputs_));
    for (size_t output = 0; output < actual.size(); ++output) {
      SCOPED_TRACE(graph_.outputs[output].name + " as " + ToString(expected[output].type()));
      if (!IsFloat(expected[output].type().dtype)) {
        EXPECT_EQ(actual[output].bytes(), expected[output].bytes());
        continue;
      }
      const auto [relative, absolute] = tolerances_[output];
      for (int64_t index = 0; index < ElementCount(actual[output].shape()); ++index) {
        const double got = actual[output].Real(index);
        const double wanted = expected[output].Real(index);
        if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
        if (std::isfinite(wanted) &&
            std::abs(got - wanted) <= relative * std::abs(wanted) + absolute)
          continue;
        ADD_FAILURE() << "element " << index << " is " << got << ", not " << wanted;
        break;
      }
    }
  }

  Graph graph_;
  GraphBuilder g_{graph_};

 private:
  std::vector<Tensor> inputs_;
  std::vector<std::pair<double, double>> tolerances_;
};

TEST_P(FormulasTest, FunctionsOfFloats) {
  constexpr double kFewRoundings = 6e-7;
  constexpr double kDenormal = 1.2e-38;
  const Formula x = Sweep(DType::kFloat32);
  for (const auto exact : {Floor, Round, Abs, Sqrt}) Expect(g_.Map(exact(x)));
  for (const auto function : {Exp, Logarithm, Tanh, Erf, Softplus, Atan}) {
    Expect(g_.Map(function(x)), kFewRoundings, kDenormal);
  }
  for (const auto bounded : {Sin, Cos, Sigmoid}) Expect(g_.Map(bounded(x)), 0, 3e-7);
  Expect(g_.Map(Tanh(Softplus(x))), 0, 3e-7);
  Expect(g_.Map(Tanh(Logarithm(Exp(x) + 1))), 0, 3e-7);
  const Formula half = g_.In(g_.Map(Cast(x, DType::kFloat16)));

  Expect(g_.Map(Cast(half, DType::kFloat32)));
}

TEST_P(FormulasTest, FunctionsOfDoubles) {
  const Formula x = Sweep(DType::kFloat64);
  for (const auto exact : {Floor, Round, Abs, Sqrt}) Expect(g_.Map(exact(x)));
  for (const auto function : {Exp, Logarithm}) Expect(g_.Map(function(x)), 2e-15, 2.3e-308);
}

TEST_P(FormulasTest, WholeNumbersAndBools) {
  const Shape values = {0,    1,         -1,        2,         7,         -7, 127, -128, 255,
                        1000, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, -3, 5,   9};
  for (const DType dtype : {DType::kInt8, DType::kUint8, DType::kInt32, DType::kInt64}) {
    const Formula a = Input(Tensor::FromWholes({dtype, {std::ssize(values), 1}}, values));
    const Formula b = Input(Tensor::FromWholes({dtype, {std::ssize(values)}}, values));
    Expect(g_.Map(a * b - a + Abs(b)));
    Expect(g_.Map(a / b));
    Expect(g_.Map(Xor(Max(a, b), And(Not(a), Min(a, b)))));
    const Formula less = g_.In(g_.Map(Less(a, b)));
    Expect(g_.Map(Equal(Or(less, Equal(a, b)), Cast(b, DType::kBool))));
    Expect(
        g_.Map(Select(less, Cast(a, DType::kFloat32), Cast(Less(b, b.Like(3)), DType::kFloat32))));
    for (const auto kind :
         {Reduce::Kind::kSum, Reduce::Kind::kProduct, Reduce::Kind::kMax, Reduce::Kind::kMin}) {
      Expect(g_.Reduced(kind, Or(a, b), {dtype == DType::kInt32 ? 0 : 1}));
    }
  }
}

TEST_P(FormulasTest, LongReductionsAreAccurateAndKeepNans) {
  const Formula x = Input(Tensor::Random({3, 200003}, 1, 1, 2));
  Expect(g_.Reduced(Reduce::Kind::kSum, x, {0, 1}), 1e-6);
  Expect(g_.Reduced(Reduce::Kind::kSum, x, {1}), 1e-6);
  Expect(g_.Reduced(Reduce::Kind::kSum, g_.In(g_.Reshaped(x.index, {200003, 3})), {0}), 1e-6);
  Expect(g_.Reduced(Reduce::Kind::kMax, Sweep(DType::kFloat32), {0}));
}

INSTANTIATE_TEST_SUITE_P(Targets, FormulasTest, TestedInstructionSets());

}  // namespace
}  // namespace hone
