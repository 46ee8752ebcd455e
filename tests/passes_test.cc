#include "compiler/passes/passes.h"

#include "compiler/reference/interpreter.h"
#include "tests/support/support.h"

namespace hone {
namespace {

using testing::ElementsAre;

class PassTest : public testing::Test {
 protected:
  // Runs the passes, requires the same numbers, and returns each remaining node as text.
  std::vector<std::string> After(const std::vector<void (*)(Graph&)>& passes) {
    const Graph before = Must(Import(b_)).graph;
    graph_ = before;
    for (const auto pass : passes) {
      pass(graph_);
      RemoveDeadCode(graph_);
    }
    const std::vector<Tensor> inputs = RandomInputs(before);
    ExpectClose(Must(Interpret(graph_, inputs)), Must(Interpret(before, inputs)));
    std::vector<std::string> nodes;
    for (const Node& node : graph_.nodes) {
      const Stage* stage = node.stage();
      if (stage == nullptr || stage->elementwise()) {
        nodes.push_back(stage == nullptr ? "move" : ToString(stage->epilogue));
      } else {
        nodes.push_back(ToString(stage->prologue) + " > " + ToString(stage->epilogue));
      }
    }
    return nodes;
  }

  OnnxBuilder b_;
  const std::string x_ = b_.Input("x", {1, 4, 6, 6});
  Graph graph_;
};

TEST_F(PassTest, DeadNodesAndTheirWeightsGo) {
  b_.Conv(x_, 4, 4, 3);
  b_.Output(b_.Node("Relu", {x_}));
  EXPECT_THAT(After({RemoveDeadCode}), ElementsAre("max(0 in0)"));
  EXPECT_TRUE(std::ranges::none_of(graph_.values,
                                   [](const Value& value) { return value.constant.has_value(); }));
}

TEST_F(PassTest, ConstantsFold) {
  const std::string product = b_.Node("Mul", {b_.Random({6, 6}), b_.Random({6})});
  b_.Output(b_.Node("Add", {x_, b_.Node("Transpose", {product})}));
  EXPECT_THAT(After({FoldConstants}), ElementsAre("add(in0 in1)"));
}

TEST_F(PassTest, AMeanMovesBeforeAPointwiseConvOnlyIfThatChangesNothing) {
  const auto moves = [&](const std::string& op, int64_t kernel, int64_t pad, int64_t counted) {
    std::map<std::string, Attribute> attributes = {
        {"kernel_shape", Shape{3, 2}}, {"strides", Shape{3, 2}}, {"pads", Shape{pad, 0, 0, 0}}};
    if (counted != 0) attributes["count_include_pad"] = counted;
    const std::string conv = b_.Node("Conv", {x_, b_.Random({7, 4, kernel, 1}), b_.Random({7})});
    b_.Output(b_.Node(op, {conv}, attributes));
    After({FoldConstants, PoolBeforeConvs});
    return std::holds_alternative<Conv>(graph_.nodes.back().stage()->anchor);
  };
  EXPECT_TRUE(moves("AveragePool", 1, 0, 1));
  EXPECT_TRUE(moves("AveragePool", 1, 1, 0));
  EXPECT_FALSE(moves("AveragePool", 1, 1, 1));
  EXPECT_FALSE(moves("AveragePool", 2, 0, 0));
  EXPECT_FALSE(moves("MaxPool", 1, 0, 0));
}

TEST_F(PassTest, TapsThatOnlyMeetPaddingGo) {
  const auto conv = [&](const Shape& image, const Shape& weights,
                        const std::map<std::string, Attribute>& attributes) {
    const std::string input = b_.Input("image" + ToString(image), image);
    b_.Output(b_.Node("Conv", {input, b_.Random(weights), b_.Random({weights[0]})}, attributes));
  };
  const Shape ones = {1, 1, 1, 1};
  conv({1, 4, 1, 1}, {5, 4, 3, 3}, {{"pads", ones}});
  conv({1, 4, 2, 2}, {5, 4, 3, 3}, {{"pads", ones}, {"strides", Shape{2, 2}}});
  conv({1, 4, 1, 7}, {5, 4, 3, 3}, {{"pads", ones}});
  conv({1, 4, 5, 9}, {5, 4, 3, 3}, {{"pads", Shape{6, 6, 6, 6}}, {"dilations", Shape{6, 6}}});
  conv({1, 4, 2}, {5, 4, 7}, {{"pads", Shape{3, 3}}});
  After({TrimPaddedTaps});
  std::vector<Shape> weights;
  for (const Node& node : graph_.nodes) {
    if (node.stage() != nullptr)
      weights.push_back(graph_.shape(node.inputs[node.stage()->weights]));
  }
  EXPECT_THAT(weights, ElementsAre(Shape{5, 4, 1, 1}, Shape{5, 4, 2, 2}, Shape{5, 4, 1, 3},
                                   Shape{5, 4, 1, 3}, Shape{5, 4, 3}));
}

TEST_F(PassTest, BatchNormFoldsIntoWeightsAndBias) {
  b_.Output(b_.BatchNorm(b_.Node("Conv", {x_, b_.Random({5, 4, 3, 3}), b_.Random({5})}), 5));
  EXPECT_THAT(After({FoldConstants, FoldBatchNorm}), ElementsAre("in0 > add(result0 in2)"));
}

TEST_F(PassTest, BatchNormStaysIfTheConvHasAnotherReader) {
  const std::string conv = b_.Conv(x_, 4, 4, 1);
  b_.Output(b_.BatchNorm(conv, 4));
  b_.Output(conv);
  EXPECT_THAT(After({FoldConstants, FoldBatchNorm}),
              ElementsAre("in0 > result0", "mul(in0 in1)", "add(in0 in1)"));
}

TEST_F(PassTest, FoldingLeavesSharedWeightsAndSpatialConstantsAlone) {
  const std::string weights = b_.Random({4, 4, 1, 1});
  b_.Output(b_.BatchNorm(b_.Node("Conv", {x_, weights}), 4));
  b_.Output(b_.Node("Mul", {b_.Node("Conv", {x_, weights}), b_.Random({6})}));
  EXPECT_THAT(After({FoldConstants, FoldBatchNorm}),
              ElementsAre("in0 > add(result0 in2)", "in0 > result0", "mul(in0 in1)"));
}

TEST_F(PassTest, ResidualAndActivationJoinTheLaterConv) {
  const std::string first = b_.Conv(x_, 4, 4, 3);
  b_.Output(b_.Node("Relu", {b_.Node("Add", {first, b_.Conv(x_, 4, 4, 1)})}));
  EXPECT_THAT(After({FuseEpilogues}),
              ElementsAre("in0 > result0", "in0 > max(0 add(result0 in2))"));
}

TEST_F(PassTest, ADiamondFusesWhole) {
  const std::string conv = b_.Conv(x_, 4, 4, 3);
  b_.Output(b_.Node("Mul", {conv, b_.Node("Sigmoid", {conv})}));
  EXPECT_THAT(After({FuseEpilogues}), ElementsAre("in0 > mul(result0 sigmoid(result0))"));
}

TEST_F(PassTest, AValueThatIsBothInputAndResidualIsKept) {
  const std::string relu = b_.Node("Relu", {x_});
  b_.Output(b_.Node("Add", {b_.Conv(relu, 4, 4, 3), relu}));
  EXPECT_THAT(After({FuseEpilogues, FusePrologues}),
              ElementsAre("max(0 in0)", "in0 > add(result0 in0)"));
}

TEST_F(PassTest, FormulasStayBounded) {
  std::string y = x_;
  for (int depth = 0; depth < 40; ++depth) y = b_.Node("Mul", {y, b_.Node("Sigmoid", {y})});
  b_.Output(y);
  EXPECT_LT(After({FuseEpilogues}).size(), 20);
  for (const Node& node : graph_.nodes) EXPECT_LE(node.stage()->epilogue.size(), kMaxFormulaSize);
}

TEST_F(PassTest, PreActivationJoinsEveryConvThatReadsIt) {
  const std::string activated = b_.Node("Relu", {b_.BatchNorm(x_, 4)});
  b_.Output(b_.Conv(activated, 4, 4, 3));
  b_.Output(b_.Conv(activated, 4, 8, 1, 2));
  const std::string fused = "max(0 add(mul(in0 in1) in2)) > result0";
  EXPECT_THAT(After({FoldConstants, FuseEpilogues, FusePrologues}), ElementsAre(fused, fused));
}

}  // namespace
}  // namespace hone
