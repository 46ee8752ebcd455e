// Random workloads under random legal schedules, on buffers that end at a guard page, against the
// reference at every element.
#include <algorithm>

#include "compiler/target/host.h"
#include "compiler/templates/toom_cook.h"
#include "tests/support/any_target.h"
#include "tests/support/workloads.h"

namespace hone {
namespace {

const std::vector<const char*> kKnobNames = {
    "rows",   "vectors", "unroll", "blocks",  "filter_parts", "slices",  "input",        "prefetch",
    "tile_h", "tile_w",  "shared", "compact", "compact",      "columns", "channel_parts"};

using Case = std::tuple<std::string, std::string>;
class TemplateTest : public testing::TestWithParam<Case> {};

TEST_P(TemplateTest, MatchesTheReference) {
  const auto [isa, family] = GetParam();
  if (!CanRun(isa)) GTEST_SKIP() << "this CPU lacks " << isa;
  Equipment equipment = EquipmentFor(isa);
  Setting setting = {equipment.device.target};
  WorkloadMaker maker(TestSeed() * 100 + family.size() + isa.back(), setting.target.lanes());
  for (int round = 0; round < (isa == "x86-64" ? 4 : (IsEmulated(isa) ? 8 : 14)); ++round) {
    const Workload workload = maker.Make(family);
    ASSERT_OK(CheckWorkload(workload));
    setting.threads = static_cast<int>(maker.dice().Between(1, 3));
    std::vector<Candidate> space = Space(workload, setting);
    if (family == "winograd" &&
        ElementCount(workload.output.shape) > 4 * workload.conv()->filters) {
      std::erase_if(space,
                    [](const Candidate& each) { return each.schedule.algorithm != "winograd"; });
    }
    if (family == "grouped") {
      std::erase_if(space,
                    [](const Candidate& each) { return each.schedule.algorithm != "sliding"; });
    }
    if (family == "paired") {
      // Legal on every CPU, though only some gain by it.
      space = {{{"paired"}, {}}};
      if (!Estimate(workload, setting, space[0].schedule).ok()) continue;
    }
    if (space.empty()) continue;
    std::vector<Schedule> schedules(family == "elementwise" ? 1 : 3);
    for (Schedule& schedule : schedules) {
      schedule = Wander(maker.dice(), maker.dice().Pick(space).schedule, kKnobNames,
                        {0, 0, 1, 1, 2, 2, 3, 4, 5, 6, 7}, workload, setting);
    }
    ExpectRight(equipment, setting, workload, schedules);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Random, TemplateTest,
    testing::Combine(testing::Values("x86-64-v4", "x86-64-v3", "x86-64", "aarch64", "armv7"),
                     testing::Values("direct", "pointwise", "winograd", "paired", "grouped",
                                     "depthwise", "pool", "elementwise")));

TEST(ToomCookTest, EveryTileComputesTheCorrelation) {
  for (int64_t kernel = 2; kernel < kMaxWinogradPoints; ++kernel) {
    for (int64_t tile = 1; tile + kernel - 1 <= kMaxPointsAlone; ++tile) {
      const ToomCook f(tile, kernel);
      ForEachIndex({tile, kernel, tile + kernel - 1}, [&](const Shape& at) {
        double sum = 0;
        for (size_t point = 0; point < f.input.size(); ++point) {
          sum += f.output[at[0]][point] * f.filter[point][at[1]] * f.input[point][at[2]];
        }
        EXPECT_NEAR(sum, at[0] + at[1] == at[2] ? 1 : 0, 1e-12) << tile << " " << kernel;
      });
    }
  }
}

TEST(ScheduleTest, IllegalOnesAreRefusedWithTheReason) {
  const Workload workload = WorkloadOf("c=16,h=8,w=8,k=16,kernel=3x3,pad=1");
  const auto reason = [&](const std::string& text) {
    return Refusal(Generate(workload, SettingFor("x86-64-v3"), Must(ParseSchedule(text))).status());
  };
  EXPECT_THAT(reason("direct:rows=14,vectors=2,input=1"), HasSubstr("registers"));
  EXPECT_THAT(reason("direct:rows=2"), HasSubstr("staged"));
  EXPECT_THAT(reason("direct:input=1,blocks=0"), HasSubstr("'blocks' must be from 1"));
  EXPECT_THAT(reason("direct:colour=1"), HasSubstr("no knob 'colour'"));
  EXPECT_THAT(reason("winograd:tile_h=7"), HasSubstr("accuracy"));
  EXPECT_THAT(reason("sliding"), HasSubstr("no template 'sliding'"));
}

TEST(ScheduleTest, TermsArePairedOnlyOnCoresWithSpareAdders) {
  const auto algorithm = [](const std::string& chip) {
    return DefaultSchedule(WorkloadOf("c=384,h=20,w=20,k=384,kernel=1"),
                           {{FindInstructionSet("x86-64-v4"), chip}, 2})
        .algorithm;
  };
  EXPECT_EQ(algorithm("AMD EPYC 9654"), "paired");
  EXPECT_EQ(algorithm("Intel Xeon Gold 6338"), "direct");
}

TEST(ScheduleTest, DefaultsUseWinogradOnlyWhereItSavesWork) {
  const Setting setting = {{FindInstructionSet("x86-64-v3")}, 2};
  EXPECT_EQ(DefaultSchedule(WorkloadOf("c=96,h=40,w=40,k=96,kernel=3x3,pad=1"), setting).algorithm,
            "winograd");
  const auto stem = [&](const std::string& kernel) {
    return DefaultSchedule(WorkloadOf("c=3,h=200,w=200,k=64,stride=2,kernel=" + kernel), setting)
        .algorithm;
  };
  EXPECT_EQ(stem("7x7"), "winograd");
  EXPECT_EQ(stem("3x3"), "direct");
  EXPECT_EQ(
      DefaultSchedule(WorkloadOf("c=96,h=40,w=40,k=96,kernel=3x3,groups=96"), setting).algorithm,
      "sliding");
}

}  // namespace
}  // namespace hone
