// Which activations reduced precision narrows.
#include "compiler/wire/task.h"
#include "compiler/wire/wire.h"
#include "tests/support/support.h"
#include "tests/support/text_model.h"

namespace hone {
namespace {

using testing::ElementsAre;

Program ProgramIn(Precision precision, const std::string& text) {
  Program program =
      ProgramOf(Must(ImportText(text, {{"w", Tensor::Random({16, 16, 1, 1}, 1)}})).graph);
  ApplyPrecision(program, precision);
  return Must(FromProto(ToProto(program)));
}

// For each conv, whether its output is stored in float16.
std::vector<bool> Narrowed(const Program& program) {
  std::vector<bool> narrowed;
  for (const Step& step : program.steps) {
    if (step.workload.conv() != nullptr)
      narrowed.push_back(step.workload.output.dtype == DType::kFloat16);
  }
  return narrowed;
}

constexpr const char* kChain = R"((float[1,16,1,1] x) => (float[] y) {
    a = Conv(x, w) b = Conv(a, w) c = Softmax<axis = 1>(b) d = Conv(c, w) y = Conv(d, w) })";

TEST(PrecisionTest, OnlyWhatConvsReadIsNarrowed) {
  EXPECT_THAT(Narrowed(ProgramIn(Precision::kFp16, kChain)), ElementsAre(true, false, true, false));
  EXPECT_THAT(Narrowed(ProgramIn(Precision::kTf32, kChain)), testing::Each(false));
}

TEST(PrecisionTest, SquaresAndWhatIsShiftedFirstKeepTheirRange) {
  const auto narrowed = [](const std::string& between) -> bool {
    return Narrowed(
        ProgramIn(Precision::kFp16,
                  "(float[1,16,4,4] x, float[16,1,1] mean) => (float[] y) { a = Conv(x, w) " +
                      between + " y = Conv(b, w) }"))[0];
  };
  EXPECT_TRUE(narrowed("b = MaxPool<kernel_shape = [2, 2]>(a)"));
  EXPECT_FALSE(narrowed("b = GlobalLpPool(a)"));
  EXPECT_FALSE(narrowed("m = GlobalAveragePool(a) b = Sub(a, m)"));
}

TEST(PrecisionTest, AMaskThatAConvAddsKeepsItsRange) {
  const Program program = ProgramIn(Precision::kFp16, R"(
    (float[1,16,1,1] x, bool[1,16,1,1] hide, float[1] lowest) => (float[] y) {
      mask = Where(hide, lowest, nil) a = Conv(x, w) y = Add(a, mask) })");
  ASSERT_EQ(program.steps.size(), 2);
  EXPECT_FALSE(program.steps[1].workload.HasNarrowed());
}

TEST(PrecisionTest, EachHasRecordsOfItsOwnAndNeedsAGpu) {
  std::set<std::string> identities;
  for (const Precision precision : {Precision::kFp32, Precision::kTf32, Precision::kFp16}) {
    const Program program = ProgramIn(precision, kChain);
    identities.insert(ExtractTasks(program, {})[0].key.identity());
    EXPECT_EQ(CheckSupport(program, SettingFor("native").target).ok(),
              precision == Precision::kFp32);
  }
  const std::string plain = "c=16,h=1,w=1,k=16,kernel=1x1";
  EXPECT_THAT(identities, ElementsAre(plain, plain + ",precision=fp16", plain + ",precision=tf32"));
}

}  // namespace
}  // namespace hone
