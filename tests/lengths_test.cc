// Operators that pick or place elements by the data, and the lengths that come of them.
#include <cmath>

#include "compiler/reference/interpreter.h"
#include "tests/support/any_target.h"
#include "tests/support/twin.h"

namespace hone {
namespace {

using testing::AllOf;
using testing::ElementsAre;

// Few distinct values, so that many tie.
std::vector<double> Coarse(int64_t count, double scale, uint64_t seed = 1) {
  std::vector<double> values = Noise(count, seed);
  for (double& value : values) value = std::round(value * scale);
  return values;
}

TEST(SelectionTest, TopKOrdersTiesByPositionAndNansHighest) {
  Twin twin(R"((float[6] x, int64[1] k) => (int64[] high, int64[] low) {
    a, high = TopK(x, k)
    b, low = TopK<largest = 0>(x, k) })");
  const std::vector<double> x = {0, -2, NAN, -0.0, INFINITY, -2};
  EXPECT_THAT(twin.Run({x, {6}}),
              ElementsAre(Is({6}, {2, 4, 0, 3, 1, 5}), Is({6}, {1, 5, 0, 3, 4, 2})));
  EXPECT_THAT(twin.Run({x, {3}}), ElementsAre(Is({3}, {2, 4, 0}), Is({3}, {1, 5, 0})));
  EXPECT_THAT(twin.Run({x, {0}}), ElementsAre(Is({0}, {}), Is({0}, {})));
  EXPECT_THAT(twin.Fail({x, {7}}), HasSubstr("K is negative, or more"));
}

TEST(SelectionTest, WhatAMaskKeptCanBeReversedSearchedAndEdited) {
  Twin twin(R"((float[5] x, int64[1,1] at) => (float[] reversed, int64[] best, float[] edited) {
    mask = Greater(x, nil)
    kept = Compress<axis = 0>(x, mask)
    reversed = Slice(kept, last, open, at0, last)
    best = ArgMin(kept)
    edited = ScatterND(kept, at, nine) })",
            {{"open", Tensor::FromWholes({DType::kInt64, {1}}, {INT64_MAX})},
             {"nine", Tensor::FromDoubles({DType::kFloat32, {1}}, {9})}});
  const std::vector<double> x = {3, -1, 2, -5, 4};
  EXPECT_THAT(twin.Run({x, {-1}}),
              ElementsAre(Is({3}, {4, 2, 3}), Is({1}, {1}), Is({3}, {3, 2, 9})));
  EXPECT_THAT(twin.Fail({x, {3}}), HasSubstr("real length"));
}

TEST(SelectionTest, TopKTakesAnyAxisAndType) {
  Twin twin(R"((double[3,200,5] x, int64[3,200,5] y, int8[3,200,5] z, int64[1] k) =>
      (double[] a, int64[] i, int64[] b, int64[] j, int8[] c, int64[] l) {
    a, i = TopK<axis = 1>(x, k)
    b, j = TopK<axis = 1, largest = 0>(y, k)
    c, l = TopK<axis = 0>(z, at2) })");
  EXPECT_EQ(twin.Run({Coarse(3000, 50), Coarse(3000, 0x1p50), Coarse(3000, 5), {17}})[0].shape(),
            (Shape{3, 17, 5}));
}

TEST(SelectionTest, SuppressionKeepsTheBestOfOverlappingBoxes) {
  Twin twin(
      R"((float[1,4,4] boxes, float[1,2,4] scores, int64 most, float overlap, float least) => (int64[] kept) {
    kept = NonMaxSuppression(boxes, scores, most, overlap, least) })");
  // The second is the first's left half, with its corners swapped.
  const std::vector<double> boxes = {0, 0, 2, 2, 2, 1, 0, 0, 5, 5, 6, 6, 5, 5, 6, 6};
  const std::vector<double> scores = {9, 8, 7, 7, 1, 2, 0, 3};
  EXPECT_THAT(twin.Run({boxes, scores, {1e18}, {0.4}, {1}})[0],
              Is({4, 3}, {0, 0, 0, 0, 0, 2, 0, 1, 3, 0, 1, 1}));
  EXPECT_THAT(twin.Run({boxes, scores, {2}, {0.5}, {3}})[0], Is({2, 3}, {0, 0, 0, 0, 0, 1}));
  EXPECT_THAT(twin.Run({boxes, scores, {-1}, {0.5}, {0}})[0], Is({0, 3}, {}));
  EXPECT_THAT(twin.Fail({boxes, scores, {2}, {2}, {0}}), HasSubstr("iou_threshold"));
}

TEST(SelectionTest, ADetectorsTailGivesAsManyAsItFinds) {
  Twin twin(R"((float[2,150,4] boxes, float[2,3,150] scores, float least) => (float[] rows) {
    kept = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, overlap, least)
    chances = GatherND(scores, kept)
    found = Shape(chances)
    both = Concat<axis = 0>(found, most)
    k = ReduceMin(both)
    best, order = TopK(chances, k)
    ranked = Gather(kept, order)
    places = Gather<axis = 1>(ranked, image_and_box)
    corners = GatherND(boxes, places)
    column = Unsqueeze(best, at1)
    table = Concat<axis = 1>(corners, column)
    rows = Unsqueeze(table, at0) })",
            {{"most", Tensor::FromWholes({DType::kInt64, {1}}, {40})},
             {"overlap", Tensor::FromDoubles({}, {0.2})},
             {"image_and_box", Tensor::FromWholes({DType::kInt64, {2}}, {0, 2})}});
  EXPECT_EQ(twin.program().outputs[0].type.shape, (Shape{1, 40, 5}));
  std::vector<double> boxes = Noise(1200);
  for (double& each : boxes) each = std::abs(each);
  const auto found = [&](double least) {
    return twin.Run({boxes, Coarse(900, 100, 2), {least}})[0].shape()[1];
  };
  EXPECT_EQ(found(-200), 40);
  EXPECT_THAT(found(97), AllOf(testing::Gt(0), testing::Lt(40)));
  EXPECT_EQ(found(100), 0);
}

TEST(SelectionTest, NonZeroIsDenseAtItsRealShape) {
  Twin twin(
      "(int32[2,3] x, bool[7,3001] y) => (int64[] a, int64[] b) { a = NonZero(x) b = NonZero(y) }");
  EXPECT_THAT(twin.Run({{0, 4, 0, -1, 0, 2}, Coarse(21007, 1)})[0], Is({2, 3}, {0, 1, 1, 1, 0, 2}));
  EXPECT_THAT(twin.Run({{0}, {1}})[0], Is({2, 0}, {}));
}

class RoutineTest : public testing::TestWithParam<std::string> {};

// Sums over what was selected, so that every output has a fixed shape.
TEST_P(RoutineTest, MatchesTheReferenceOnGuardedBuffers) {
  if (!CanRun(GetParam())) GTEST_SKIP();
  const Graph graph =
      Must(
          ImportText(
              R"((float[1,301,4] boxes, float[1,3,301] scores, int64[301] wide, int64[301] places) =>
      (int64[] high, int64[] low, int64[] wide_order, int64[] kept_sum, int64[] found_sum, int64[] totals) {
    a, high = TopK(scores, at2)
    b, low = TopK<largest = 0>(scores, at2)
    c, wide_order = TopK(wide, at2)
    kept = NonMaxSuppression(boxes, scores, most, overlap, nil)
    kept_sum = ReduceSum(kept, at0)
    found = NonZero(scores)
    found_sum = ReduceSum(found, at1)
    totals = ScatterElements<reduction = "add">(wide, places, wide) })",
              {{"most", Tensor::FromWholes({DType::kInt64, {1}}, {37})},
               {"overlap", Tensor::FromDoubles({}, {0.25})}}))
          .graph;
  std::vector<Tensor> inputs;
  for (const double scale : {64.0, 50.0, 0x1p50, 300.0}) {
    const TensorType& type = graph.values[graph.inputs[inputs.size()]].type;
    inputs.push_back(
        Tensor::FromDoubles(type, Coarse(ElementCount(type.shape), scale, inputs.size())));
  }
  ExpectClose(RunWith(GetParam(), graph, inputs), Must(Interpret(graph, inputs)));
}

INSTANTIATE_TEST_SUITE_P(Targets, RoutineTest, TestedInstructionSets());

constexpr const char* kPickedRows =
    "(float[4,2] x, bool[4] mask) => ({}) {{ rows = Compress<axis = 0>(x, mask) {} }}";

TEST(LengthTest, OperatorsSeeTheRealLength) {
  Twin twin(fmt::format(kPickedRows,
                        "float[] sum, float[] tail, float[] joined, float[] flat, float[] product, "
                        "int64[] steps, float[] zeros",
                        R"(
    sum = ReduceSum(rows, at0)
    count = Size(rows)
    end = Unsqueeze(count, at0)
    tail = Slice(rows, last, end)
    joined = Concat<axis = 0>(rows, sum, tail)
    flat = Reshape(rows, last)
    column = Transpose(sum)
    product = MatMul(rows, column)
    steps = Range(one, count, two)
    shape = Shape(rows)
    zeros = ConstantOfShape(shape))"));
  const std::vector<double> x = {1, 2, NAN, NAN, 3, 4, NAN, NAN};
  EXPECT_THAT(twin.Run({x, {1, 0, 1, 0}}),
              ElementsAre(Is({1, 2}, {4, 6}), Is({1, 2}, {3, 4}),
                          Is({4, 2}, {1, 2, 3, 4, 4, 6, 3, 4}), Is({4}, {1, 2, 3, 4}),
                          Is({2, 1}, {16, 36}), Is({2}, {1, 3}), Is({2, 2}, {0, 0, 0, 0})));
  EXPECT_THAT(twin.Run({x, {0}}),
              ElementsAre(Is({1, 2}, {0, 0}), Is({0, 2}, {}), Is({1, 2}, {0, 0}), Is({0}, {}),
                          Is({0, 1}, {}), Is({0}, {}), Is({0, 2}, {})));
}

TEST(LengthTest, MeansAndExtremesLeaveOutWhatIsPastTheLength) {
  Twin twin(fmt::format(kPickedRows, "float[] mean, float[] most, float[] shares", R"(
    mean = ReduceMean(rows)
    most = ReduceMax(rows, at0)
    shares = Softmax<axis = 0>(rows))"));
  EXPECT_THAT(
      twin.Run({{9, 9, -1, -2, -1, -2, 9, 9}, {0, 1, 1, 0}}),
      ElementsAre(Is({1, 1}, {-1.5}), Is({1, 2}, {-1, -2}), Is({2, 2}, {0.5, 0.5, 0.5, 0.5})));
}

TEST(LengthTest, IndicesAreCountedAndCheckedAgainstTheRealLength) {
  Twin twin(fmt::format(kPickedRows, "float[] y", "y = Gather(rows, last)"));
  EXPECT_THAT(twin.Run({{1, 2, 3, 4, 5, 6, 7, 8}, {1, 1, 0, 0}})[0], Is({1, 2}, {3, 4}));
  EXPECT_THAT(twin.Fail({{1}, {0}}), HasSubstr("outside the real length"));
}

TEST(LengthTest, TheFixedExtentsOfABoundedShapeFold) {
  const Graph graph = Must(ImportText(fmt::format(kPickedRows, "float[] y", R"(
    shape = Shape(rows)
    width = Gather(shape, at1)
    wanted = Concat<axis = 0>(width, last)
    y = Reshape(x, wanted))")))
                          .graph;
  EXPECT_EQ(graph.shape(graph.outputs[0].value), (Shape{2, 4}));
}

TEST(LengthTest, NoOperatorTakesTheBoundForTheLength) {
  for (const char* use :
       {"y = Tile(rows, twos)", "y = Add(rows, x)", "y = Concat<axis = 1>(rows, x)",
        "y, z = Split(rows)", "t = Transpose(rows) y = Reshape(t, last)",
        "t = Transpose(rows) y = MatMul(t, x)",
        "wide = Concat<axis = 0>(at2, last) y = Reshape(rows, wide)"}) {
    const StatusOr<Model> model =
        ImportText(fmt::format(kPickedRows, "float[] y", use),
                   {{"twos", Tensor::FromWholes({DType::kInt64, {2}}, {2})}});
    EXPECT_THAT(Refusal(model.status()),
                AllOf(HasSubstr("node 'y'"), HasSubstr("depends on the data")))
        << use;
  }
}

TEST(ScatterTest, UpdatesOfOneElementApplyInOrder) {
  Twin twin(
      R"((int32[4] x, int64[3] i, int32[3] u) => (int32[] a, int32[] b, int32[] c, int32[] d, int32[] e, int32[] f) {
    a = ScatterElements(x, i, u)
    b = ScatterElements<reduction = "add">(x, i, u)
    c = ScatterElements<reduction = "mul">(x, i, u)
    d = ScatterElements<reduction = "max">(x, i, u)
    e = ScatterElements<reduction = "min">(x, i, u)
    f = ScatterElements<reduction = "mean">(x, i, u) })");
  EXPECT_THAT(twin.Run({{1, 2, 3, 4}, {1, -1, 1}, {5, -7, 3}}),
              ElementsAre(Is({4}, {1, 3, 3, -7}), Is({4}, {1, 10, 3, -3}), Is({4}, {1, 30, 3, -28}),
                          Is({4}, {1, 5, 3, 4}), Is({4}, {1, 2, 3, -7}), Is({4}, {1, 3, 3, -2})));
  EXPECT_THAT(twin.Fail({{1}, {4}, {1}}), HasSubstr("outside an axis of 4"));
}

TEST(ScatterTest, ThreadsMayShareARowAndUpdatesMayBeBounded) {
  Twin twin(
      R"((float[101,93] x, int64[300,1] i, float[300,93] u, bool[300] mask) => (float[] a, float[] b) {
    a = ScatterND(x, i, u)
    places = Compress<axis = 0>(i, mask)
    updates = Compress<axis = 0>(u, mask)
    negated = Neg(x)
    b = ScatterND<reduction = "max">(negated, places, updates) })");
  twin.Run({Noise(9393), Coarse(300, 100), Noise(27900, 2), Coarse(300, 1, 3)});
}

}  // namespace
}  // namespace hone
