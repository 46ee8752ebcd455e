// Integer convs and 16-bit floats under random legal schedules, for each way to multiply them.
#include <algorithm>

#include "tests/support/any_target.h"
#include "tests/support/text_model.h"
#include "tests/support/workloads.h"
#include "worker/checker.h"
#include "worker/rig.h"

namespace hone {
namespace {

std::vector<Schedule> AnySchedules(Dice& dice, const Workload& workload, const Setting& setting,
                                   const std::string& only = "") {
  std::vector<Candidate> space = Space(workload, setting);
  if (!only.empty())
    std::erase_if(space, [&](const Candidate& each) { return each.schedule.algorithm != only; });
  std::vector<Schedule> schedules = {DefaultSchedule(workload, setting)};
  while (!space.empty() && schedules.size() < 3) {
    schedules.push_back(Wander(dice, dice.Pick(space).schedule,
                               {"rows", "vectors", "unroll", "blocks", "filter_parts", "slices",
                                "input", "prefetch", "columns", "channel_parts"},
                               {0, 1, 1, 2, 2, 3, 4, 5, 7}, workload, setting));
  }
  return schedules;
}

class IntegerTemplateTest : public testing::TestWithParam<std::string> {};

TEST_P(IntegerTemplateTest, MatchesTheReference) {
  if (!CanRun(GetParam())) GTEST_SKIP() << "this CPU lacks " << GetParam();
  Equipment equipment = EquipmentFor(GetParam());
  Setting setting = {equipment.device.target};
  WorkloadMaker maker(TestSeed() * 10000 + GetParam().size() * 256 + GetParam().back(),
                      setting.target.lanes());
  for (int round = 0; round < 4; ++round) {
    for (const char* family : {"direct", "direct", "pointwise", "depthwise", "grouped", "pool"}) {
      const Workload workload = maker.Quantized(maker.Make(family, round == 0));
      ASSERT_OK(CheckWorkload(workload));
      setting.threads = static_cast<int>(maker.dice().Between(1, 3));
      ExpectRight(equipment, setting, workload, AnySchedules(maker.dice(), workload, setting));
    }
  }
}

TEST_P(IntegerTemplateTest, TheLargestProductsDoNotSaturate) {
  if (!CanRun(GetParam())) GTEST_SKIP() << "this CPU lacks " << GetParam();
  const Graph graph =
      Must(ImportText("(uint8[1,600,3,3] x) => (int32[] y) { y = ConvInteger(x, w) }",
                      {{"w", Tensor::FromWholes({DType::kInt8, {2, 600, 1, 1}}, {-128})}}))
          .graph;
  const Tensor x = Tensor::FromWholes({DType::kUint8, {1, 600, 3, 3}}, {255});
  EXPECT_EQ(RunWith(GetParam(), graph, {x}).at(0).ToWholes(), Shape(18, -19584000));
}

INSTANTIATE_TEST_SUITE_P(Random, IntegerTemplateTest,
                         testing::Values("x86-64-v4+vnni", "x86-64-v4", "x86-64-v3+vnni",
                                         "x86-64-v3", "x86-64", "aarch64", "aarch64 as max",
                                         "aarch64+dotprod", "aarch64+dotprod as max",
                                         "aarch64+dotprod+i8mm", "armv7", "armv7 as max"));

class NarrowTemplateTest : public testing::TestWithParam<std::string> {};

TEST_P(NarrowTemplateTest, MatchesTheReference) {
  if (!CanRun(GetParam())) GTEST_SKIP() << "this CPU lacks " << GetParam();
  Equipment equipment = EquipmentFor(GetParam());
  const Setting setting = {equipment.device.target, 2};
  const bool half = setting.target.isa->narrow_float == DType::kFloat16;
  WorkloadMaker maker(TestSeed() * 100 + GetParam().size(), setting.target.lanes());
  for (int round = 0; round < 4; ++round) {
    for (const std::string family : {"direct", "direct", "pointwise", "winograd", "depthwise"}) {
      Workload workload = maker.Make(family, round == 0);
      workload.precision = half ? Precision::kFp16 : Precision::kBf16;
      if (half) maker.Narrow(workload);
      const bool own = family == "winograd" || family == "depthwise";
      ExpectRight(equipment, setting, workload,
                  AnySchedules(maker.dice(), workload, setting, own ? "" : "direct16"));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Random, NarrowTemplateTest,
                         testing::Values("x86-64-v4+vnni+bf16", "aarch64+dotprod",
                                         "aarch64+dotprod as max"));

TEST(IntegerCheckerTest, SeededCodesUseTheirRangeAndOneWrongByteFails) {
  Equipment equipment = EquipmentFor("x86-64");
  const Workload workload = WorkloadOf("c=96,h=6,w=6,k=32,kernel=3x3,dtype=int8,epilogue=bias");
  Checker checker(workload);
  const Setting setting = {equipment.device.target};
  Rig rig(equipment, checker.program(), setting, checker.contents());
  ASSERT_OK(rig.Build({Schedules()}));
  std::string output = Must(rig.Run(0)).at(0);
  EXPECT_GT(std::ranges::count_if(output, [](char code) { return code != 0 && code != '\xff'; }),
            std::ssize(output) / 2);
  ASSERT_OK(checker.Adopt(output, *setting.target.isa));
  output[77] ^= 1;
  EXPECT_THAT(Message(checker.Check(output)), HasSubstr("byte 77"));
}

}  // namespace
}  // namespace hone
