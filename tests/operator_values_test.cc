// What ONNX's own test cases leave open: old opsets, ties, edges and refusals.
#include <cmath>

#include "compiler/ops/operators.h"
#include "tests/support/support.h"

namespace hone {
namespace {

using testing::ElementsAre;
using testing::IsNan;
using Attributes = std::map<std::string, Attribute>;
using Inputs = std::vector<std::optional<Tensor>>;

constexpr auto kAbsent = std::nullopt;

Tensor Floats(const Shape& shape, const std::vector<double>& values) {
  return Tensor::FromDoubles({DType::kFloat32, shape}, values);
}

Tensor List(const std::vector<double>& values) { return Floats({std::ssize(values)}, values); }

Tensor Wholes(const Shape& values, DType dtype = DType::kInt64) {
  return Tensor::FromWholes({dtype, {std::ssize(values)}}, values);
}

// The first output of an operator on constants.
Tensor Evaluate(const std::string& op, int opset, const Inputs& inputs,
                const Attributes& attributes, size_t outputs = 1) {
  Graph graph;
  GraphBuilder g(graph);
  std::vector<ValueId> values;
  for (const auto& input : inputs)
    values.push_back(input ? g.Constant(*input) : NodeImporter::kAbsent);
  NodeImporter node(g, opset, values, std::vector(outputs, true), attributes);
  const std::optional<Tensor> result = g.constant(FindOperator(op)->import(node, g)[0]);
  node.CheckAttributesUsed();
  if (!result) Refuse("the output is not a constant");
  return *result;
}

std::vector<double> Values(const std::string& op, int opset, const Inputs& inputs,
                           const Attributes& attributes = {}) {
  std::vector<double> values;
  EXPECT_EQ(Attempt([&] { values = Evaluate(op, opset, inputs, attributes).ToDoubles(); }),
            OkStatus());
  return values;
}

std::string Reason(const std::string& op, int opset, const Inputs& inputs,
                   const Attributes& attributes = {}, size_t outputs = 1) {
  return Refusal(Attempt([&] { Evaluate(op, opset, inputs, attributes, outputs); }));
}

auto Near(const std::vector<double>& values) {
  return testing::Pointwise(testing::DoubleNear(1e-6), values);
}

TEST(ResizeTest, OldOpsetsAreAsymmetric) {
  EXPECT_THAT(
      Values("Upsample", 7, {List({0, 4})}, {{"mode", "linear"}, {"scales", std::vector{2.0F}}}),
      ElementsAre(0, 2, 4, 4));
  EXPECT_THAT(Values("Upsample", 9, {List({1, 2}), List({1.5})}), ElementsAre(1, 1, 2));
  EXPECT_THAT(Values("Resize", 10, {List({0, 1, 2, 3}), List({0.75})}), ElementsAre(0, 2, 3));
}

TEST(ResizeTest, ATieGoesWhereNearestModeSays) {
  const Inputs halved = {List({0, 1, 2, 3}), kAbsent, List({0.5})};
  EXPECT_THAT(Values("Resize", 13, halved), ElementsAre(0, 2));
  EXPECT_THAT(Values("Resize", 13, halved, {{"nearest_mode", "round_prefer_ceil"}}),
              ElementsAre(1, 3));
}

TEST(ResizeTest, ATieSurvivesRoundingErrors) {
  // The middle of 19 outputs lies between inputs 6 and 7 of 14.
  const Tensor ramp = Tensor::FromWholes({DType::kFloat32, {14}}, Iota(14));
  EXPECT_EQ(Values("Resize", 13, {ramp, kAbsent, kAbsent, Wholes({19})}).at(9), 6);
}

TEST(ResizeTest, TheLengthIsAProductInFloat32) {
  EXPECT_EQ(Values("Resize", 13, {Floats({10}, {1}), kAbsent, List({0.7})}).size(), 7);
}

TEST(ResizeTest, BytesAreRoundedAndSaturate) {
  const Inputs step = {Wholes({0, 255}, DType::kUint8), kAbsent, List({2})};
  EXPECT_THAT(Values("Resize", 13, step, {{"mode", "linear"}}), ElementsAre(0, 64, 191, 255));
  EXPECT_THAT(Values("Resize", 13, step, {{"mode", "cubic"}}), ElementsAre(0, 58, 197, 255));
}

TEST(ResizeTest, BadScalesAreRefused) {
  const auto reason = [](double scale) {
    return Reason("Resize", 18, {List({1, 2, 3, 4}), kAbsent, List({scale})});
  };
  EXPECT_THAT(reason(NAN), HasSubstr("not above zero"));
  EXPECT_THAT(reason(1e30), HasSubstr("out of range"));
  EXPECT_THAT(reason(1e8), HasSubstr("over the limit"));
}

TEST(ResizeTest, FractionalLengthsGiveWhatOnnxRuntimeDoes) {
  const Tensor x = List({1, 2, 3, 4});
  EXPECT_THAT(Values("Resize", 11, {x, kAbsent, List({0.6})},
                     {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}}),
              ElementsAre(1, 4));
  EXPECT_THAT(Values("Resize", 11, {x, kAbsent, List({1.1})}, {{"mode", "linear"}}),
              ElementsAre(1, 2, 3, 4));
}

TEST(LegacyTest, OldExportersAreUnderstood) {
  const Tensor x = Floats({1, 2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  EXPECT_THAT(Values("ImageScaler", 7, {x}, {{"scale", 2.0F}, {"bias", std::vector{0.0F, -10.0F}}}),
              ElementsAre(2, 4, 6, 8, 0, 2, 4, 6));
  EXPECT_THAT(Values("Crop", 7, {x}, {{"border", Shape{1, 0, 0, 0}}}), ElementsAre(2, 4, 6, 8));
  EXPECT_THAT(
      Values(
          "MaxPool", 7, {x},
          {{"kernel_shape", Shape{1, 2}}, {"auto_pad", "SAME_UPPER"}, {"pads", Shape{0, 0, 0, 1}}}),
      ElementsAre(2, 2, 4, 4, 6, 6, 8, 8));
  EXPECT_THAT(Values("Slice", 10,
                     {List({1, 2, 3}), Wholes({-1}), Wholes({INT64_MAX}), kAbsent, Wholes({-1})}),
              ElementsAre(3, 2, 1));
}

TEST(ArithmeticTest, ARemainderIsExactOrRefused) {
  const Attributes fmod = {{"fmod", int64_t{1}}};
  EXPECT_THAT(Values("Mod", 13, {List({1e9, -1e9}), List({7})}, fmod), ElementsAre(6, -6));
  EXPECT_THAT(Reason("Mod", 13, {List({1e20}), List({7})}, fmod), HasSubstr("too large"));
  EXPECT_THAT(Values("Pow", 13, {List({4, -2}), List({-2})}), ElementsAre(0.0625, 0.25));
}

TEST(SoftmaxTest, OldOpsetsSpanAllLaterAxes) {
  const Tensor x = Floats({1, 2, 2}, {5});
  EXPECT_THAT(Values("Softmax", 11, {x}), Near({0.25, 0.25, 0.25, 0.25}));
  EXPECT_THAT(Values("Softmax", 13, {x}, {{"axis", int64_t{1}}}), Near({0.5, 0.5, 0.5, 0.5}));
  EXPECT_THAT(Values("Hardmax", 11, {Floats({1, 2, 2}, {0, 1, 3, 3})}), ElementsAre(0, 0, 1, 0));
}

TEST(ReduceTest, ANanIsTheExtreme) {
  const Tensor x = List({1, NAN, 7, NAN, 0});
  EXPECT_THAT(Values("ArgMax", 13, {x}), ElementsAre(1));
  EXPECT_THAT(Values("ArgMin", 13, {x}, {{"select_last_index", int64_t{1}}}), ElementsAre(3));
  EXPECT_THAT(Values("ReduceMax", 13, {x}), ElementsAre(IsNan()));
}

TEST(ReduceTest, NoValuesGiveTheNeutralOne) {
  EXPECT_THAT(Values("ReduceProd", 13, {List({})}), ElementsAre(1));
  EXPECT_THAT(Values("ReduceMax", 13, {Wholes({}, DType::kInt32)}), ElementsAre(INT32_MIN));
  EXPECT_THAT(Values("ReduceMin", 13, {Wholes({}, DType::kUint8)}), ElementsAre(255));
  EXPECT_THAT(Values("ReduceLogSumExp", 13, {List({})}), ElementsAre(-HUGE_VAL));
}

TEST(ReduceTest, NoAxesStillApplyTheFunction) {
  EXPECT_THAT(
      Values("ReduceSumSquare", 18, {List({2, -3})}, {{"noop_with_empty_axes", int64_t{1}}}),
      ElementsAre(4, 9));
}

TEST(ReduceTest, AMeanOfWholeNumbersDoesNotOverflow) {
  EXPECT_THAT(Values("ReduceMean", 13, {Wholes({INT32_MAX, INT32_MAX - 2}, DType::kInt32)}),
              ElementsAre(INT32_MAX - 1));
}

TEST(NormalizationTest, ALargeMeanDoesNotHideTheVariance) {
  EXPECT_THAT(Values("LayerNormalization", 17, {List({99'999, 100'001}), List({1, 1})},
                     {{"epsilon", 0.0F}}),
              Near({-1, 1}));
}

TEST(NormalizationTest, GroupsHaveTheirOwnScaleBeforeOpset21) {
  const Tensor x = Floats({1, 4}, {0, 2, 10, 30});
  const Attributes two = {{"num_groups", int64_t{2}}, {"epsilon", 0.0F}};
  EXPECT_THAT(Values("GroupNormalization", 18, {x, List({2, 3}), List({0, 1})}, two),
              Near({-2, 2, -2, 4}));
  EXPECT_THAT(Values("GroupNormalization", 21, {x, List({1, 2, 3, 4}), Floats({4}, {0})}, two),
              Near({-1, 2, -3, 4}));
}

TEST(NormalizationTest, BatchNormTakesStatisticsForEachElementButDoesNotTrain) {
  const Inputs inputs = {Floats({1, 1, 2}, {3, 3}), Floats({1, 2}, {1, 2}), Floats({1, 2}, {0, 10}),
                         Floats({1, 2}, {1, 2}), Floats({1, 2}, {4, 1})};
  const Attributes attributes = {{"spatial", int64_t{0}}, {"epsilon", 0.0F}};
  EXPECT_THAT(Values("BatchNormalization", 7, inputs, attributes), Near({1, 12}));
  EXPECT_THAT(Reason("BatchNormalization", 7, inputs, attributes, 5), HasSubstr("training"));
}

TEST(NormalizationTest, AnEvenLrnWindowReachesFurtherAhead) {
  EXPECT_THAT(Values("LRN", 13, {Floats({1, 2}, {1, 2})},
                     {{"size", int64_t{2}}, {"alpha", 2.0F}, {"beta", 1.0F}, {"bias", 0.0F}}),
              Near({0.2, 0.5}));
}

// With weights of one and no squashing, an RNN is a running sum.
TEST(RecurrentTest, EachDirectionKeepsToTheSequenceLengths) {
  const Tensor ones = Floats({2, 1, 1}, {1});
  Inputs inputs = {Floats({3, 1, 1}, {1, 2, 4}), ones, ones, kAbsent, Wholes({2}, DType::kInt32)};
  const Attributes attributes = {{"direction", "bidirectional"},
                                 {"activations", std::vector<std::string>{"Relu", "Affine"}},
                                 {"activation_alpha", std::vector{10.0F}}};
  EXPECT_THAT(Values("RNN", 14, inputs, attributes), ElementsAre(1, 210, 3, 20, 0, 0));
  inputs.back() = Wholes({4}, DType::kInt32);
  EXPECT_THAT(Reason("RNN", 14, inputs, attributes), HasSubstr("sequence_lens"));
}

TEST(RecurrentTest, GruResetsBeforeOrAfterItsProduct) {
  // Both gates are one half, the state is 4, and the candidate's weight and bias are 1 and 2.
  const Inputs inputs = {Floats({1, 1, 1}, {0}),
                         Floats({1, 3, 1}, {0}),
                         Floats({1, 3, 1}, {0, 0, 1}),
                         Floats({1, 6}, {0, 0, 0, 0, 0, 2}),
                         kAbsent,
                         Floats({1, 1, 1}, {4})};
  Attributes attributes = {{"activations", std::vector<std::string>{"Sigmoid", "Relu"}}};
  EXPECT_THAT(Values("GRU", 14, inputs, attributes), Near({4}));
  attributes["linear_before_reset"] = int64_t{1};
  EXPECT_THAT(Values("GRU", 14, inputs, attributes), Near({3.5}));
}

TEST(AttentionTest, ACausalQueryAveragesWhatItMaySee) {
  const Tensor zeros = Floats({1, 1, 3, 1}, {0});
  const Tensor mask = Tensor::FromWholes({DType::kBool, {3}}, {0, 1, 1});
  EXPECT_THAT(Values("Attention", 23, {zeros, zeros, Floats({1, 1, 3, 1}, {1, 2, 4}), mask},
                     {{"is_causal", int64_t{1}}}),
              Near({0, 2, 3}));
}

TEST(SamplingTest, ZeroPaddingIgnoresTheEdgePixel) {
  const Inputs inputs = {Floats({1, 1, 3}, {HUGE_VAL, 2, 4}), Floats({1, 3, 1}, {-9, 0.5, 1.5})};
  EXPECT_THAT(Values("GridSample", 20, inputs, {{"align_corners", int64_t{1}}}), Near({0, 3, 2}));
}

TEST(PositionalTest, OneHotCountsFromTheEndSinceOpset11) {
  const Inputs inputs = {Wholes({-1}), Wholes({2}), List({5, 7})};
  EXPECT_THAT(Values("OneHot", 9, inputs), ElementsAre(5, 5));
  EXPECT_THAT(Values("OneHot", 11, inputs), ElementsAre(5, 7));
}

}  // namespace
}  // namespace hone
