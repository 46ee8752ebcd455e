// Layout, memory and whole models.
#include "bench/models/resnet.h"
#include "compiler/module/link.h"
#include "compiler/module/memory_plan.h"
#include "compiler/program/spec.h"
#include "compiler/reference/interpreter.h"
#include "compiler/wire/task.h"
#include "compiler/wire/wire.h"
#include "tests/support/dice.h"
#include "tests/support/support.h"

namespace hone {
namespace {

int64_t Copies(const Program& program) {
  return std::ranges::count_if(
      program.steps, [](const Step& step) { return step.workload.stage().elementwise(); });
}

class ResNetTest : public WithFolder, public testing::WithParamInterface<std::tuple<bool, bool>> {};

TEST_P(ResNetTest, IsAllConvsAndPoolsAndMatchesTheReference) {
  const auto [bottleneck, v2] = GetParam();
  const Graph graph =
      Must(ImportOnnx(Write("net.onnx", WriteResNet({bottleneck, v2, 8, 61, 10})))).graph;
  const Program program = ProgramOf(graph);
  EXPECT_EQ(Copies(program), 0);
  EXPECT_EQ(program.steps.size(), bottleneck ? 56 : 23);
  EXPECT_TRUE(std::ranges::any_of(program.steps,
                                  [](const Step& step) { return step.workload.overwrites >= 0; }));

  int64_t activations = 0;
  for (const Step& step : program.steps) activations += step.workload.output.extent_bytes();
  EXPECT_LT(Must(Link(program, {}, SettingFor("native"), BlobSource::kEmbedded)).model.arena_bytes,
            activations / 2);
  EXPECT_EQ(ModelFingerprint(Must(FromProto(ToProto(program)))), ModelFingerprint(program));
  ExpectMatchesReference(graph);
}

INSTANTIATE_TEST_SUITE_P(Small, ResNetTest, testing::Combine(testing::Bool(), testing::Bool()));

TEST(LayoutTest, ConvsWriteStraightIntoAConcat) {
  OnnxBuilder b;
  const std::string x = b.Input("x", {1, 3, 9, 9});
  const std::string joined =
      b.Node("Concat", {b.Conv(x, 3, 5, 1), b.Conv(x, 3, 18, 3)}, {{"axis", int64_t{1}}});
  b.Output(b.Node("GlobalAveragePool", {b.Conv(joined, 23, 7, 3)}));
  const Graph graph = Must(Import(b)).graph;
  EXPECT_EQ(Copies(ProgramOf(graph)), 0);
  ExpectMatchesReference(graph);
}

TEST(LayoutTest, OutputsMayBeInputsConstantsOrRepeated) {
  OnnxBuilder b;
  const std::string x = b.Input("x", {2, 3});
  const std::string relu = b.Node("Relu", {x});
  for (const std::string& name :
       {x, b.Random({4}), relu, b.Node("Identity", {relu}), b.Node("Transpose", {relu})})
    b.Output(name);
  ExpectMatchesReference(Must(Import(b)).graph);
}

// Views, copies, fusion and reuse of memory, in combinations that nobody would write by hand.
class GraphMaker {
 public:
  explicit GraphMaker(uint64_t seed) : dice_(seed) {}

  Graph Make() {
    const Shape shape = {dice_.Between(1, 2), dice_.Pick({3, 6, 16}), dice_.Between(2, 6), 4};
    known_ = {{b_.Input("x", shape), shape}};
    while (known_.size() < 16) {
      const Named next = Grow(dice_.OneIn(3) ? dice_.Pick(known_) : known_.back());
      if (ElementCount(next.shape) < 20000) known_.push_back(next);
    }
    for (const Named& each : known_) {
      if (&each == &known_.back() || dice_.OneIn(8)) b_.Output(each.name);
    }
    return Must(Import(b_)).graph;
  }

 private:
  struct Named {
    std::string name;
    Shape shape;
  };

  std::string SameShape(const Named& x) {
    std::vector<std::string> names;
    for (const Named& each : known_) {
      if (each.shape == x.shape) names.push_back(each.name);
    }
    return dice_.Pick(names);
  }

  Named Grow(Named x) {
    const int64_t axis = dice_.Between(0, 3);
    const int64_t other = (axis + dice_.Between(1, 3)) % 4;
    Shape shape = x.shape;
    switch (dice_.Between(0, 9)) {
      case 0:
        return {b_.Node(dice_.OneIn(2) ? "Relu" : "Sigmoid", {x.name}), shape};
      case 1:
        return {b_.BatchNorm(x.name, shape[1]), shape};
      case 2:
      case 3:
        return {b_.Node(dice_.OneIn(2) ? "Add" : "Sub", {SameShape(x), x.name}), shape};
      case 4:
        shape[axis] *= 2;
        return {b_.Node("Concat", {SameShape(x), x.name}, {{"axis", axis}}), shape};
      case 5: {
        Shape order = {0, 1, 2, 3};
        std::swap(order[axis], order[other]);
        std::swap(shape[axis], shape[other]);
        return {b_.Node("Transpose", {x.name}, {{"perm", order}}), shape};
      }
      case 6: {
        const int64_t factor = shape[axis] % 2 == 0 ? 2 : shape[axis];
        shape[axis] /= factor;
        shape[other] *= factor;
        return {b_.Node("Reshape", {x.name, b_.Constant(Tensor::Of(DType::kInt64, {4}, shape))}),
                shape};
      }
      case 7:
        return {b_.Node("AveragePool", {x.name},
                        {{"kernel_shape", Shape{3, 3}}, {"pads", Shape(4, 1)}}),
                shape};
      default:
        if (dice_.OneIn(3)) shape[1] = dice_.Pick({5, 16, 256});
        return {b_.Conv(x.name, x.shape[1], shape[1], x.shape[1] > 64 ? 1 : dice_.Pick({1, 3})),
                shape};
    }
  }

  Dice dice_;
  OnnxBuilder b_;
  std::vector<Named> known_;
};

TEST(LayoutTest, RandomGraphsMatchTheReference) {
  for (uint64_t round = 0; round < 30; ++round) {
    const Graph graph = GraphMaker(TestSeed() * 1000 + round).Make();
    SCOPED_TRACE(ToString(graph) + ToString(ProgramOf(graph)));
    ExpectMatchesReference(graph);
  }
}

TEST(MemoryPlanTest, WhatLivesTogetherLiesApart) {
  Dice dice(TestSeed());
  std::vector<Lifetime> lifetimes;
  lifetimes.reserve(300);
  for (int step = 0; step < 300; ++step) {
    lifetimes.push_back({dice.Between(1, 5000), step, step + static_cast<int>(dice.Between(0, 6))});
  }
  const MemoryPlan plan = PlanMemory(lifetimes);
  EXPECT_LT(plan.bytes, 8 * 5056);
  for (size_t a = 0; a < lifetimes.size(); ++a) {
    EXPECT_EQ(plan.offsets[a] % 64, 0);
    EXPECT_LE(plan.offsets[a] + lifetimes[a].bytes, plan.bytes);
    for (size_t b = a + 1; b < lifetimes.size() && lifetimes[b].first <= lifetimes[a].last; ++b) {
      EXPECT_TRUE(plan.offsets[a] + lifetimes[a].bytes <= plan.offsets[b] ||
                  plan.offsets[b] + lifetimes[b].bytes <= plan.offsets[a]);
    }
  }
}

TEST(SpecTest, WhatTasksPrintsParsesBack) {
  for (const std::string text :
       {"c=64,h=56,w=56,k=64,kernel=3x3,pad=1,weights=hot",
        "n=2,c=8,h=9,w=11,k=12,kernel=1x5,stride=2x1,pad=0x1x2x3,dilation=1x2,groups=4,weights=hot",
        "c=8,h=9,w=9,k=8,kernel=1x1,prologue=scale+bias+relu,epilogue=bias+add+silu,weights=hot"}) {
    const std::vector<Task> tasks =
        ExtractTasks(ProgramOf(Must(ParseConvSpec(text)).graph), SettingFor("native"));
    ASSERT_EQ(tasks.size(), 1);
    EXPECT_EQ(tasks[0].spec, text);
  }
}

TEST(SpecTest, MistakesAreNamed) {
  const auto reason = [](const std::string& more) {
    return Refusal(ParseConvSpec("c=8,h=4,w=4,k=8" + more).status());
  };
  EXPECT_THAT(reason(""), HasSubstr("'kernel' is missing"));
  EXPECT_THAT(reason(",kernel=5"), HasSubstr("does not fit"));
  EXPECT_THAT(reason(",kernel=1,groups=3"), HasSubstr("3 groups"));
  EXPECT_THAT(reason(",kernel=1,stride=0"), HasSubstr("positive"));
  EXPECT_THAT(reason(",kernel=1,epilogue=tanh"), HasSubstr("'tanh' is not known"));
  EXPECT_THAT(reason(",kernel=1,strides=2"), HasSubstr("'strides' is not a known field"));
  EXPECT_THAT(reason(",kernel=1,n=99999999999"), HasSubstr("limit"));
}

TEST(NumericsTest, ReluPassesNanOnAndDenormalsBecomeZero) {
  OnnxBuilder b;
  b.Output(b.Node(
      "Relu", {b.Node("Mul", {b.Input("x", {4}),
                              b.Constant(Tensor::Of(DType::kFloat32, {}, std::vector{0.5F}))})}));
  const Tensor x =
      Tensor::Of(DType::kFloat32, {4}, std::vector<float>{NAN, INFINITY, -INFINITY, 1.5e-38F});
  const Tensor y = CompileAndRun(Must(Import(b)).graph, {x}, SettingFor("native"))[0];
  EXPECT_THAT(y.ToDoubles(), testing::ElementsAre(testing::IsNan(), INFINITY, 0, 0));
}

TEST(NumericsTest, AnInfinityUnderWinogradIsNeverLostAndStaysNearby) {
  OnnxBuilder b;
  b.Output(b.Conv(b.Input("x", {1, 32, 32, 32}), 32, 32, 3));
  const Graph graph = Must(Import(b)).graph;
  std::vector<double> values = RandomInputs(graph)[0].ToDoubles();
  values[16 * 32 + 16] = INFINITY;
  const Tensor x = Tensor::FromDoubles(graph.values[graph.inputs[0]].type, values);
  const std::vector<double> y = CompileAndRun(graph, {x}, SettingFor("native"))[0].ToDoubles();
  for (int64_t index = 0; index < std::ssize(y); ++index) {
    const int64_t distance = std::max(std::abs(index / 32 % 32 - 16), std::abs(index % 32 - 16));
    EXPECT_TRUE(std::isfinite(y[index]) ? distance > 1 : distance <= 6) << index;
  }
}

}  // namespace
}  // namespace hone
