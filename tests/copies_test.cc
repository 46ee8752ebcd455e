// What exporters write around convs must cost no kernel of its own.
#include "tests/support/support.h"

namespace hone {
namespace {

using testing::ElementsAre;

class CopiesTest : public testing::Test {
 protected:
  // Requires the right numbers, and returns a word for each step.
  std::vector<std::string> Steps(const std::string& output) {
    // Ending in one pixel keeps the copy to the caller's layout out of the picture.
    b_.Output(b_.Node("GlobalMaxPool", {output}));
    const Graph graph = Must(Import(b_)).graph;
    ExpectMatchesReference(graph);
    program_ = ProgramOf(graph);
    std::vector<std::string> words;
    for (const Step& step : program_.steps) {
      const Stage& stage = step.workload.stage();
      words.emplace_back(step.workload.conv() != nullptr       ? "conv"
                         : stage.windowed()                    ? "pool"
                         : stage.epilogue == Formula::Input(0) ? "copy"
                                                               : "other");
    }
    words.pop_back();
    return words;
  }

  std::string Ints(const Shape& values) {
    return b_.Constant(Tensor::FromWholes({DType::kInt64, {std::ssize(values)}}, values));
  }
  std::string Scalar(double value) {
    return b_.Constant(Tensor::FromDoubles({DType::kFloat32, {}}, {value}));
  }
  std::string Transposed(const std::string& x, const Shape& order) {
    return b_.Node("Transpose", {x}, {{"perm", order}});
  }
  std::string Channels(const std::string& x, int64_t begin, int64_t end) {
    return b_.Node("Slice", {x, Ints({begin}), Ints({end}), Ints({1})});
  }

  OnnxBuilder b_{20};
  const std::string x_ = b_.Conv(b_.Input("x", {1, 3, 10, 10}), 3, 16, 3);
  Program program_;
};

TEST_F(CopiesTest, TransposesAndPadsOfAnNhwcModelCancel) {
  const std::string biased = b_.Node("Add", {Transposed(x_, {0, 2, 3, 1}), b_.Random({16})});
  const std::string padded =
      b_.Node("Pad", {b_.Node("Mish", {biased}), Ints({0, 1, 1, 0, 0, 0, 2, 0})});
  EXPECT_THAT(Steps(b_.Conv(Transposed(padded, {0, 3, 1, 2}), 16, 8, 1, 2)),
              ElementsAre("conv", "conv"));
  EXPECT_EQ(Identity(program_.steps[1].workload),
            "c=16,h=10,w=10,k=8,kernel=1x1,stride=2,pad=1x1x0x2");
}

TEST_F(CopiesTest, ZerosAroundAMaxPoolAreNotItsPadding) {
  const std::string padded = b_.Node("Pad", {x_, Ints({0, 0, 0, 1, 0, 0, 0, 0})});
  EXPECT_THAT(Steps(b_.Node("MaxPool", {padded}, {{"kernel_shape", Shape{2, 2}}})),
              ElementsAre("conv", "copy", "pool"));
}

TEST_F(CopiesTest, ASplitAndItsConcatStayInPlace) {
  const std::string second = Channels(x_, 8, 16);
  EXPECT_THAT(Steps(b_.Node("Concat", {Channels(x_, 0, 8), second, b_.Conv(second, 8, 8, 3)},
                            {{"axis", int64_t{1}}})),
              ElementsAre("conv", "conv"));
}

TEST_F(CopiesTest, ADenseBlockGrowsInPlace) {
  std::vector<std::string> features = {x_};
  const auto all = [&] { return b_.Node("Concat", features, {{"axis", int64_t{1}}}); };
  for (int layer = 0; layer < 3; ++layer) features.push_back(b_.Conv(all(), 16 + 4 * layer, 4, 3));
  EXPECT_THAT(Steps(all()), ElementsAre("conv", "conv", "conv", "conv"));
}

TEST_F(CopiesTest, DetectionHeadsWriteIntoTheirConcat) {
  const auto head = [&](int64_t stride) {
    return b_.Node("Reshape",
                   {Transposed(b_.Conv(x_, 16, 12, 3, stride), {0, 2, 3, 1}), Ints({1, -1, 4})});
  };
  const std::string boxes = b_.Node("Concat", {head(1), head(2)}, {{"axis", int64_t{1}}});
  EXPECT_THAT(Steps(Transposed(boxes, {0, 2, 1})), ElementsAre("conv", "conv", "conv"));
}

TEST_F(CopiesTest, AChannelShuffleIsOneCopy) {
  const std::string groups =
      Transposed(b_.Node("Reshape", {x_, Ints({1, 2, 8, 10, 10})}), {0, 2, 1, 3, 4});
  EXPECT_THAT(Steps(b_.Conv(b_.Node("Reshape", {groups, Ints({1, 16, 10, 10})}), 16, 16, 3, 1, 16)),
              ElementsAre("conv", "copy", "conv"));
}

TEST_F(CopiesTest, AnMlpWithGeluSpelledOutIsTwoConvs) {
  const std::string wide = b_.Node(
      "Add",
      {b_.Random({32}), b_.Node("MatMul", {Transposed(x_, {0, 2, 3, 1}), b_.Random({16, 32})})});
  const std::string gate =
      b_.Node("Add", {b_.Node("Erf", {b_.Node("Div", {wide, Scalar(1.41421)})}), Scalar(1)});
  const std::string narrow = b_.Node(
      "MatMul", {b_.Node("Mul", {b_.Node("Mul", {wide, gate}), Scalar(0.5)}), b_.Random({32, 16})});
  EXPECT_THAT(Steps(b_.Node("Add", {x_, Transposed(narrow, {0, 3, 1, 2})})),
              ElementsAre("conv", "conv", "conv"));
}

TEST_F(CopiesTest, ATransposedConvTakesItsBatchNormAndPrelu) {
  const std::string up = b_.Node("ConvTranspose", {x_, b_.Random({16, 8, 4, 4})},
                                 {{"strides", Shape{2, 2}}, {"pads", Shape{1, 1, 1, 1}}});
  EXPECT_THAT(Steps(b_.Node("PRelu", {b_.BatchNorm(up, 8), b_.Random({8, 1, 1})})),
              ElementsAre("conv", "conv", "copy"));
}

TEST_F(CopiesTest, UnrolledStepsShareOneCopyOfTheirWeights) {
  const std::string weights = b_.Random({24, 24}, -0.2F, 0.2F);
  std::string state = b_.Node("Flatten", {b_.Node("GlobalAveragePool", {b_.Conv(x_, 16, 24, 1)})});
  for (int step = 0; step < 12; ++step)
    state = b_.Node("Gemm", {state, weights, b_.Random({24})}, {{"alpha", 0.5F}});
  Steps(b_.Node("Unsqueeze", {state, Ints({2})}));
  EXPECT_EQ(std::ranges::count(program_.buffers, 24 * 24 * 4, &Buffer::bytes), 1);
  EXPECT_EQ(program_.weight_bytes(), 4 * (16 * 3 * 9 + 24 * 16 + 24 * 24));
}

}  // namespace
}  // namespace hone
