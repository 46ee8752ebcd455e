// The accuracy of paired terms on data that is not of one size. Templates' tests have only such.
#include <cmath>

#include "compiler/module/compile.h"
#include "compiler/module/loaded_module.h"
#include "compiler/program/spec.h"
#include "tests/support/support.h"

namespace hone {
namespace {

constexpr int64_t kDepth = 200;
constexpr int64_t kRows = 6;
constexpr int64_t kFilters = 40;

class PairingTest : public testing::Test {
 protected:
  double& X(int64_t row, int64_t level) { return x_[row * kDepth + level]; }
  double& W(int64_t filter, int64_t level) { return w_[filter * kDepth + level]; }

  std::vector<double> Multiply() {
    const Program program = ProgramOf(
        Must(ParseConvSpec(fmt::format("n={},c={},h=1,w=1,k={},kernel=1", kRows, kDepth, kFilters)))
            .graph);
    const auto paired = Schedules::For(program.steps.at(0).workload, {"paired", {{"rows", 4}}});
    Toolchain toolchain = Must(Toolchain::Create());
    const CompiledModule compiled = Must(CompileModule(program, paired, SettingFor("native"), "m",
                                                       toolchain, toolchain, Within(120)));
    const auto module = Must(LoadedModule::Load(Must(OpenForReading(compiled.library))));
    module->Bind({Tensor::FromDoubles(program.inputs[0].type, x_),
                  Tensor::FromDoubles(program.inputs[1].type, w_)});
    EXPECT_EQ(module->Run(), OkStatus());
    return module->TakeOutputs()[0].ToDoubles();
  }

  // Each result against its own terms, however large the others' are.
  void ExpectAccurate() {
    const std::vector<double> actual = Multiply();
    ForEachIndex({kRows, kFilters}, [&](const Shape& at) {
      double sum = 0;
      double size = 0;
      for (int64_t level = 0; level < kDepth; ++level) {
        sum += X(at[0], level) * W(at[1], level);
        size += std::abs(X(at[0], level) * W(at[1], level));
      }
      const double got = actual[at[0] * kFilters + at[1]];
      if (std::isfinite(sum)) {
        EXPECT_NEAR(got, sum, 2e-6 * size) << ToString(at);
      } else {
        EXPECT_FALSE(std::isfinite(got)) << ToString(at);
      }
    });
  }

 private:
  std::vector<double> x_ = Tensor::Random({kRows, kDepth}, 1, 0, 1).ToDoubles();
  std::vector<double> w_ = Tensor::Random({kFilters, kDepth}, 2).ToDoubles();
};

TEST_F(PairingTest, RowsAndFiltersOfAnySizeKeepTheirAccuracy) {
  const std::array<double, kRows> rows = {1, 1e-15, 1e18, 0, 255, 1e-3};
  for (int64_t level = 0; level < kDepth; ++level) {
    for (int64_t row = 0; row < kRows; ++row) X(row, level) *= rows.at(row);
    for (int64_t filter = 0; filter < kFilters; ++filter)
      W(filter, level) *= filter == 7 ? 0 : std::pow(2.3, filter - kFilters / 2);
  }
  ExpectAccurate();
}

TEST_F(PairingTest, AHugeChannelUnderTinyWeightsDrownsNoOther) {
  for (int64_t level = 0; level < kDepth; ++level) {
    const double size = std::pow(10, level % 13 - 6);
    for (int64_t row = 0; row < kRows; ++row) X(row, level) *= size;
    for (int64_t filter = 0; filter < kFilters; ++filter)
      W(filter, level) *= level % 50 == 12 ? 0 : 1 / size;
  }
  ExpectAccurate();
}

TEST_F(PairingTest, AnOutlierSpoilsOnlyItsOwnRowOrFilter) {
  W(3, 5) = 1e20;
  W(9, 20) = INFINITY;
  W(11, 70) = NAN;
  X(1, 33) = INFINITY;
  X(2, 1) = NAN;
  ExpectAccurate();
}

}  // namespace
}  // namespace hone
