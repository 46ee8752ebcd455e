// If, Loop and Scan, and runs that fail.
#include "compiler/wire/task.h"
#include "compiler/wire/wire.h"
#include "tests/support/twin.h"

namespace hone {
namespace {

using testing::AllOf;
using testing::ElementsAre;

std::map<std::string, Tensor> Weights() {
  return {{"w", Tensor::Random({16, 16, 3, 3}, 1, -0.1F, 0.1F)},
          {"v", Tensor::Random({16, 16, 3, 3}, 2, -0.1F, 0.1F)},
          {"forever", Tensor::FromWholes({DType::kInt64, {}}, {INT64_MAX})}};
}

std::string Refused(const std::string& text) {
  return Refusal(ImportText(text, Weights()).status());
}

TEST(ControlTest, ABadIndexFailsOneRun) {
  Twin twin("(float[3] x, int64[2] i) => (float[] picked) { picked = Gather(x, i) }");
  EXPECT_EQ(twin.Fail({{5, 6, 7}, {0, 3}}), "an index is outside an axis of 3, in layer 'picked'");
  EXPECT_THAT(twin.Run({{5, 6, 7}, {-1, 0}}), ElementsAre(Is({2}, {7, 5})));
}

TEST(ControlTest, OnlyTheBranchThatIsTakenRuns) {
  Twin twin(R"((bool c, float[3] x, int64[1] i) => (float[] y, float[] z) {
    y, z = If(c) <then_branch = t () => (float[] a, float[] b) { a = Gather(x, i) b = Neg(x) },
                  else_branch = e () => (float[] x, float[] x) {}> })");
  EXPECT_THAT(twin.Run({{1}, {5, 6, 7}, {1}}), ElementsAre(Is({1}, {6}), Is({3}, {-5, -6, -7})));
  EXPECT_THAT(twin.Run({{0}, {5, 6, 7}, {9}}), ElementsAre(Is({3}, {5, 6, 7}), Is({3}, {5, 6, 7})));
  EXPECT_THAT(twin.Fail({{1}, {5, 6, 7}, {9}}), HasSubstr("layer 'a'"));
}

TEST(ControlTest, AKnownConditionLeavesTheOtherBranchUnread) {
  const Model model = Must(ImportText(R"((float[3] x) => (float[] y) {
    y = If(yes) <then_branch = t () => (float[] a) { a = Neg(x) },
                 else_branch = e () => (float[] b) { b = Unheard(x) }> })"));
  EXPECT_THAT(ProgramOf(model.graph).controls, testing::IsEmpty());
}

TEST(ControlTest, AResidualLoopIsTwoTasksAndCopiesNothing) {
  Twin twin(R"((float[1,16,7,7] x, int64 n) => (float[] y) {
    h = Relu(x)
    a = Loop(n, yes, h) <body = b (int64 i, bool c, float[] s) => (bool c, float[] next) {
      p = Conv<pads = [1, 1, 1, 1]>(s, w)
      r = Relu(p)
      q = Conv<pads = [1, 1, 1, 1]>(r, v)
      next = Add(q, s) }>
    y = Add(a, h) })",
            Weights());
  for (const double turns : {0, 1, 3}) twin.Run({Noise(784), {turns}});
  const Program& program = twin.program();
  EXPECT_EQ(ExtractTasks(program, SettingFor("native")).size(), 2);
  const auto [begin, end] = program.Loops().at(0);
  const auto on_images = [](const Step& step) { return step.workload.output.shape.size() == 4; };
  EXPECT_EQ(std::count_if(program.steps.begin() + begin, program.steps.begin() + end, on_images), 2)
      << ToString(program);
}

TEST(ControlTest, CarriedValuesChangeAllAtOnce) {
  Twin twin(
      R"((float[2,2] x, float[2,2] y, int64 n) => (float[] a, float[] b, float[] c, float[] d, float[] e, float[] all) {
    a, b, c, d, e, all = Loop(n, yes, x, y, x, x, y) <body = b
        (int64 i, bool k, float[] p, float[] q, float[] r, float[] s, float[] t) =>
        (bool k, float[] q, float[] p, float[] turned, float[] sum, float[] s, float[] t) {
      turned = Transpose(r)
      sum = Add(s, t) }> })");
  EXPECT_THAT(
      twin.Run({{1, 2, 3, 4}, {1}, {3}}),
      ElementsAre(Is({2, 2}, {1, 1, 1, 1}), Is({2, 2}, {1, 2, 3, 4}), Is({2, 2}, {1, 3, 2, 4}),
                  Is({2, 2}, {5, 8, 11, 14}), Is({2, 2}, {3, 5, 7, 9}),
                  Is({3, 2, 2}, {1, 1, 1, 1, 1, 2, 3, 4, 2, 3, 4, 5})));
  EXPECT_THAT(twin.Run({{1, 2, 3, 4}, {1}, {0}}).back(), Is({0, 2, 2}, {}));
  EXPECT_THAT(twin.Fail({{1}, {1}, {5000}}), HasSubstr("room for 4096 turns"));
}

TEST(ControlTest, AConditionEndsALoop) {
  Twin twin(R"((float x, float limit) => (float[] y, int64[] turns) {
    y, turns = Loop(forever, yes, x) <body = b (int64 i, bool c, float s) => (bool more, float next, int64 i) {
      next = Add(s, s)
      more = Less(next, limit) }> })",
            Weights());
  EXPECT_THAT(twin.Run({{1}, {10}}), ElementsAre(Is({}, {16}), Is({4}, {0, 1, 2, 3})));
}

TEST(ControlTest, WhatANestedRegionCapturesOutlastsEveryTurn) {
  Twin twin(R"((float[1,16,7,7] x, int64 n) => (float[] y) {
    h = Conv<pads = [1, 1, 1, 1]>(x, w)
    y = Loop(n, yes, x) <body = outer (int64 i, bool c, float[] s) => (bool c, float[] next) {
      rest = Mod(i, two)
      odd = Equal(rest, one)
      next = If(odd) <then_branch = t () => (float[] a) {
          a = Loop(two, yes, s) <body = inner (int64 j, bool d, float[] p) => (bool d, float[] r) {
            q = Conv<pads = [1, 1, 1, 1]>(p, v)
            r = Add(q, h) }> },
        else_branch = e () => (float[] b) {
          f = Conv<pads = [1, 1, 1, 1]>(s, w)
          g = Sub(f, h)
          b = Conv<pads = [1, 1, 1, 1]>(g, v) }> }> })",
            Weights());
  twin.Run({Noise(784), {5}});
}

TEST(ControlTest, AScanMayFeedItsOwnNextRound) {
  Twin twin(R"((float[3,2] x, float[2] h) => (float[] y) {
    y = Loop(two, yes, x) <body = rounds (int64 i, bool c, float[] rows) => (bool c, float[] sums) {
      total, sums = Scan(h, rows) <num_scan_inputs = 1, scan_input_directions = [1],
          body = b (float[] s, float[] row) => (float[] next, float[] next) { next = Add(s, row) }> }> })");
  EXPECT_THAT(twin.Run({{1, 0, 2, 0, 3, 1}, {0}}), ElementsAre(Is({3, 2}, {6, 1, 11, 2, 14, 3})));
}

constexpr const char* kGrowing = R"((float[1] x, int64 n) => (float[] y, float[] sums) {{
  none = SequenceEmpty()
  y, list = Loop({}, yes, x, none) <body = b (int64 i, bool c, float[] s, float[] l) => (bool c, float[] longer, float[] more) {{
    twice = Add(s, s)
    longer = Concat<axis = 0>(s, twice)
    more = SequenceInsert(l, twice) }}>
  sums = ConcatFromSequence<axis = 0>(list) }})";

TEST(ControlTest, ShapesMayChangeOnlyInALoopThatUnrolls) {
  EXPECT_THAT(Twin(fmt::format(kGrowing, "two")).Run({{1}, {0}}),
              ElementsAre(Is({4}, {1, 2, 2, 4}), Is({3}, {2, 2, 4})));
  EXPECT_THAT(Refused(fmt::format(kGrowing, "n")),
              AllOf(HasSubstr("Loop node 'y'"), HasSubstr("no fixed shape")));
}

TEST(ControlTest, RefusesWhatCannotRun) {
  EXPECT_THAT(Refused(R"((float x) => (float[] y) {
    y = Loop(forever, yes, x) <body = b (int64 i, bool c, float s) => (bool c, float s) {}> })"),
              HasSubstr("never ends"));
  EXPECT_THAT(Refused(R"((float x) => (float[] y) {
    y = Loop(two, yes, x) <body = b (int64 i, bool c) => (bool c, float x) {}> })"),
              HasSubstr("takes 2 inputs, not 3"));
  EXPECT_THAT(Refused(R"((bool c, float[2] x) => (float[] y) {
    y = If(c) <then_branch = t () => (float[] x) {}, else_branch = e () => (float[] nil) {}> })"),
              HasSubstr("its branches give"));
  EXPECT_THAT(Refused("(float[2] x) => (float[] y) { l = SequenceConstruct(x) y = Neg(l) }"),
              HasSubstr("is a sequence"));
}

TEST(ControlTest, AControlFromTheWireStaysInsideItsProgram) {
  const proto::Program right = ToProto(ProgramOf(
      Must(ImportText("(float[3] x, int64[2] i) => (float[] y) { y = Gather(x, i) }")).graph));
  proto::Program wrong = right;
  wrong.mutable_controls(0)->set_target(1);
  EXPECT_THAT(Refusal(FromProto(wrong).status()), HasSubstr("out of place"));
  wrong = right;
  wrong.mutable_controls(0)->mutable_condition()->set_offset(1);
  EXPECT_THAT(Refusal(FromProto(wrong).status()), HasSubstr("outside its buffer"));
}

}  // namespace
}  // namespace hone
