// Random workloads under random legal schedules, on buffers that end at a guard page, against the
// reference at every element.
#include <algorithm>
#include <numeric>

#include "compiler/program/spec.h"
#include "compiler/target/host.h"
#include "compiler/templates/toom_cook.h"
#include "tests/support/any_target.h"
#include "tests/support/dice.h"
#include "worker/checker.h"
#include "worker/rig.h"

namespace hone {
namespace {

class WorkloadMaker {
 public:
  WorkloadMaker(uint64_t seed, int lanes) : dice_(seed), lanes_(lanes) {}

  Dice& dice() { return dice_; }

  // Small enough that the checker compares every element.
  Workload Make(const std::string& family) {
    while (true) {
      workload_ = {};
      const Anchor anchor = MakeAnchor(family);
      if (!CheckAnchor(anchor).ok()) continue;
      Fill(anchor);
      if (ElementCount(workload_.output.shape) <= 20000 && workload_.flops() <= 4e6)
        return workload_;
    }
  }

 private:
  int64_t Channels() {
    return dice_.OneIn(3) ? dice_.Between(1, 5)
                          : dice_.Between(1, 5) * lanes_ + dice_.Pick({-1, 0, 0, 1, 5});
  }

  Window MakeWindow(bool dense) {
    Window window = {dice_.Between(1, 20), dice_.Pick({1, 2, 3, 3, 3, 4, 5, 7})};
    if (!dense) window.stride = dice_.Pick({1, 1, 2, 3});
    if (!dense) window.dilation = dice_.Pick({1, 1, 1, 2, 3});
    if (dice_.OneIn(4)) return window;
    window.pad_begin = dice_.Between(0, 3);
    window.pad_end = dice_.Between(0, 3);
    return window;
  }

  Anchor MakeAnchor(const std::string& family) {
    const int64_t batch = dice_.Pick({1, 1, 2, 3});
    if (family == "elementwise") return Map{};
    if (family == "pointwise") {
      return Conv{batch, Channels(), Channels(), 1, {dice_.Between(1, 6)}, {dice_.Between(1, 9)}};
    }
    std::array windows = {MakeWindow(family == "winograd"), MakeWindow(family == "winograd")};
    const int64_t channels = Channels();
    if (family == "depthwise")
      return Conv{batch, channels + 1, channels + 1, channels + 1, windows[0], windows[1]};
    if (family == "winograd") {
      if (windows[0].kernel * windows[1].kernel == 1) windows[1].kernel = 3;
      return Conv{batch, channels + 8, Channels(), 1, windows[0], windows[1]};
    }
    if (family == "pool") {
      for (Window& window : windows) {
        window.ceil_mode = dice_.OneIn(2);
        window.pad_begin %= window.span();
        window.pad_end %= window.span();
      }
      return Pool{static_cast<Pool::Kind>(dice_.Between(1, 3)), batch, channels, windows[0],
                  windows[1]};
    }
    const int64_t groups = dice_.Pick({1, 1, 1, 2, 3});
    return Conv{batch,  channels * groups, (Channels() + 1) * groups,
                groups, windows[0],        windows[1]};
  }

  // Mostly channels last, sometimes with gaps, and now and then in any order.
  Operand Lay(const Shape& shape) {
    Shape order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    if (shape.size() == kImageRank && !dice_.OneIn(5)) {
      order = {0, 2, 3, 1};
    } else if (dice_.OneIn(2)) {
      for (int64_t& axis : order) std::swap(axis, order[dice_.Between(0, std::ssize(order) - 1)]);
    }
    Operand operand = {DType::kFloat32, shape, Shape(shape.size())};
    int64_t stride = 1;
    std::ranges::reverse(order);
    for (const int64_t axis : order) {
      if (shape[axis] > 1) operand.strides[axis] = stride;
      stride = stride * shape[axis] + (dice_.OneIn(5) ? dice_.Between(1, 17) : 0);
    }
    return operand;
  }

  Formula Input(const Operand& operand) {
    workload_.inputs.push_back(operand);
    return Formula::Input(static_cast<int>(workload_.inputs.size()) - 1);
  }

  Formula Broadcasting(Shape shape) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (dice_.OneIn(5) == (axis == kChannelAxis)) shape[axis] = 1;
    }
    return Input(Lay(shape));
  }

  Formula Epilogue(Formula x) {
    const Shape shape = workload_.output.shape;
    if (!dice_.OneIn(3)) x = x + Broadcasting(shape);
    if (dice_.OneIn(3)) {
      const bool in_place = dice_.OneIn(2);
      if (in_place) workload_.overwrites = static_cast<int>(workload_.inputs.size());
      x = x + Input(in_place ? workload_.output : Lay(shape));
    }
    if (dice_.OneIn(8)) x = x / Formula::Apply(Formula::Op::kSqrt, {Broadcasting(shape)});
    return dice_.Pick(std::array{x, x, Relu(x), HardSwish(x), x * Sigmoid(x)});
  }

  void Fill(const Anchor& anchor) {
    Stage stage = {anchor};
    if (stage.elementwise()) {
      Shape shape(dice_.Between(0, 5));
      for (int64_t& extent : shape) extent = dice_.OneIn(2) ? Channels() : dice_.Between(1, 7);
      workload_.output = Lay(shape);
      const Formula x = Input(Lay(shape));
      stage.epilogue = dice_.OneIn(2) ? x : Epilogue(x);
    } else {
      const Shape image = InputImage(anchor);
      workload_.output = Lay(OutputImage(anchor));
      stage.prologue = Input(Lay(image));
      if (dice_.OneIn(3)) {
        const Formula scaled = stage.prologue * Broadcasting(image);
        stage.prologue = Relu(scaled + Broadcasting(image));
      }
      if (const auto* conv = std::get_if<Conv>(&anchor))
        stage.weights = Input(Operand::Dense(conv->weight_shape())).index;
      stage.epilogue = Epilogue(Formula::Result());
    }
    workload_.stages = {stage};
  }

  Dice dice_;
  int64_t lanes_;
  Workload workload_;
};

// From the space, and then with knobs moved to any values that stay legal.
Schedule RandomSchedule(Dice& dice, const std::vector<Candidate>& space, const Workload& workload,
                        const Setting& setting) {
  const std::array<const char*, 15> names = {"rows",         "vectors", "unroll",       "blocks",
                                             "filter_parts", "slices",  "input",        "prefetch",
                                             "tile_h",       "tile_w",  "shared",       "compact",
                                             "compact",      "columns", "channel_parts"};
  Schedule schedule = dice.Pick(space).schedule;
  for (int64_t left = dice.Between(0, 40); left > 0; --left) {
    Schedule moved = schedule;
    moved.knobs[dice.Pick(names)] = dice.Between(0, dice.Pick({2, 7}));
    if (Estimate(workload, setting, moved).ok()) schedule = moved;
  }
  return schedule;
}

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
    if (space.empty()) continue;
    std::vector<Schedules> variants(family == "elementwise" ? 1 : 3);
    for (Schedules& variant : variants)
      variant[WorkloadKey(workload)] = RandomSchedule(maker.dice(), space, workload, setting);
    const Checker fresh(workload);
    Rig rig(equipment, fresh.program(), setting, fresh.contents());
    ASSERT_OK(rig.Build(variants));
    for (size_t variant = 0; variant < variants.size(); ++variant) {
      SCOPED_TRACE(ToString(fresh.program()) + ToString(variants[variant].begin()->second));
      const std::vector<std::string> outputs = Must(rig.Run(variant));
      ASSERT_TRUE(rig.ok(variant)) << rig.result(variant).reason();
      EXPECT_EQ(Checker(fresh).Adopt(outputs[0]), OkStatus());
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Random, TemplateTest,
                         testing::Combine(TestedInstructionSets(),
                                          testing::Values("direct", "pointwise", "winograd",
                                                          "depthwise", "pool", "elementwise")));

TEST(ToomCookTest, EveryTileComputesTheCorrelation) {
  for (int64_t kernel = 2; kernel < kMaxWinogradPoints; ++kernel) {
    for (int64_t tile = 1; tile + kernel - 1 <= kMaxWinogradPoints; ++tile) {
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

Workload WorkloadOf(const std::string& spec) {
  const Program program = ProgramOf(Must(ParseConvSpec(spec)).graph);
  return std::ranges::find_if(program.steps,
                              [](const Step& step) { return step.workload.conv() != nullptr; })
      ->workload;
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

TEST(ScheduleTest, DefaultsUseWinogradOnlyWhereItSavesWork) {
  const Setting setting = SettingFor("x86-64-v3");
  EXPECT_EQ(DefaultSchedule(WorkloadOf("c=96,h=40,w=40,k=96,kernel=3x3,pad=1"), setting).algorithm,
            "winograd");
  EXPECT_EQ(
      DefaultSchedule(WorkloadOf("c=96,h=40,w=40,k=96,kernel=3x3,stride=2"), setting).algorithm,
      "direct");
  EXPECT_EQ(
      DefaultSchedule(WorkloadOf("c=96,h=40,w=40,k=96,kernel=3x3,groups=96"), setting).algorithm,
      "sliding");
}

}  // namespace
}  // namespace hone
