// Quantised models: which kernels they become, and that those keep to ONNX's definitions.
#include "compiler/graph/quantization.h"
#include "compiler/passes/passes.h"
#include "compiler/reference/interpreter.h"
#include "compiler/wire/task.h"
#include "tests/support/any_target.h"
#include "tests/support/text_model.h"

namespace hone {
namespace {

using testing::ElementsAre;

Tensor Codes(DType dtype, const Shape& shape, uint64_t seed) {
  const auto low = static_cast<float>(LowestCode(dtype));
  return Tensor::FromDoubles({dtype, shape},
                             Tensor::Random(shape, seed, low, low + 256).ToDoubles());
}

// Scales a to d; zero points u0, u3 and u128 in uint8, and s0 and s5 in int8; and weights.
Graph ModelOf(const std::string& text) {
  const auto scalar = [](DType dtype, double value) {
    return Tensor::FromDoubles({dtype, {}}, {value});
  };
  return Must(ImportText(text, {{"a", scalar(DType::kFloat32, 0.02)},
                                {"b", scalar(DType::kFloat32, 0.11)},
                                {"c", scalar(DType::kFloat32, 0.17)},
                                {"d", scalar(DType::kFloat32, 0.004)},
                                {"u0", scalar(DType::kUint8, 0)},
                                {"u3", scalar(DType::kUint8, 3)},
                                {"u128", scalar(DType::kUint8, 128)},
                                {"s0", scalar(DType::kInt8, 0)},
                                {"s5", scalar(DType::kInt8, 5)},
                                {"w", Codes(DType::kInt8, {20, 20, 3, 3}, 1)},
                                {"wu", Codes(DType::kUint8, {20, 20, 3, 3}, 2)},
                                {"wd", Codes(DType::kUint8, {20, 1, 3, 3}, 3)},
                                {"wf", Tensor::Random({20, 20, 3, 3}, 4, -0.2F, 0.2F)},
                                {"m", Codes(DType::kInt8, {20, 20}, 5)},
                                {"ws", Tensor::Random({20}, 6, 0.001F, 0.002F)},
                                {"wz", Codes(DType::kUint8, {20}, 7)},
                                {"bias", Tensor::FromDoubles(
                                             {DType::kInt32, {20}},
                                             Tensor::Random({20}, 8, -9e4, 9e4).ToDoubles())}}))
      .graph;
}

std::vector<Tensor> InputsFor(const Graph& graph) {
  std::vector<Tensor> inputs;
  for (const ValueId input : graph.inputs) {
    const TensorType& type = graph.values[input].type;
    inputs.push_back(IsCode(type.dtype) ? Codes(type.dtype, type.shape, 20 + input)
                                        : Tensor::Random(type.shape, input));
  }
  return inputs;
}

// Each step, as its kind and the type that it writes.
std::vector<std::string> Steps(const Graph& graph) {
  std::vector<std::string> steps;
  for (const Step& step : ProgramOf(graph).steps) {
    const Stage& stage = step.workload.stage();
    if (step.name.ends_with("(layout)")) continue;
    const char* kind = stage.integer()
                           ? "integer"
                           : (stage.weights >= 0 ? "float" : (stage.windowed() ? "pool" : "map"));
    steps.push_back(fmt::format("{}>{}", kind, Name(step.workload.output.dtype)));
  }
  return steps;
}

// Codes may be one step from the definition, and only a few of them.
void ExpectDefined(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t index = 0; index < actual.size(); ++index) {
    if (!IsCode(expected[index].type().dtype)) {
      ExpectClose({actual[index]}, {expected[index]});
      continue;
    }
    const Shape got = actual[index].ToWholes();
    const Shape wanted = expected[index].ToWholes();
    ASSERT_EQ(actual[index].type(), expected[index].type());
    EXPECT_GT(std::set(wanted.begin(), wanted.end()).size(), 4) << "the case proves nothing";
    size_t differing = 0;
    for (size_t each = 0; each < got.size(); ++each) {
      ASSERT_LE(std::abs(got[each] - wanted[each]), 1) << each;
      differing += got[each] != wanted[each] ? 1 : 0;
    }
    EXPECT_LE(differing, got.size() / 100);
  }
}

struct Case {
  const char* name;
  const char* text;
  std::vector<std::string> steps;
};

const std::vector<Case> kCases = {
    {"residual",
     R"((uint8[1,20,9,9] x) => (uint8[] y) {
        f = DequantizeLinear(x, a, u3) k = DequantizeLinear<axis = 0>(w, ws)
        g = Conv<pads = [1, 1, 1, 1]>(f, k) q = QuantizeLinear(g, b, u128) h = DequantizeLinear(q, b, u128)
        s = Add(h, f) r = Relu(s) y = QuantizeLinear(r, c, u3) })",
     {"integer>uint8"}},
    {"signed_operators",
     R"((int8[1,20,9,9] x) => (int8[] y) {
        p = QLinearConv<pads = [1, 0, 2, 1]>(x, a, s5, w, ws, s0, b, s5, bias)
        q = MaxPool<kernel_shape = [2, 2]>(p) y = com.microsoft.QLinearSigmoid(q, b, s5, d, s0) })",
     {"map>uint8", "integer>uint8", "pool>int8"}},
    {"weight_zero_points",
     R"((uint8[1,20,7,7] x) => (uint8[] y) {
        y = QLinearConv<pads = [1, 1, 1, 1]>(x, a, u128, wu, ws, wz, c, u128, bias) })",
     {"integer>int32", "integer>uint8"}},
    {"depthwise_zero_points",
     R"((uint8[1,20,7,7] x) => (int32[] y) {
        y = ConvInteger<pads = [1, 1, 1, 1], group = 20>(x, wd, u3, wz) })",
     {"integer>int32", "integer>int32"}},
    {"fake_quantized_weights",
     R"((float[1,20,5,5] x) => (float[] y) {
        q = QuantizeLinear(x, d, s5) f = DequantizeLinear(q, d, s5)
        p = QuantizeLinear(wf, d, s0) k = DequantizeLinear(p, d, s0) y = Conv(f, k) })",
     {"map>uint8", "integer>float32"}},
    {"silu",
     R"((uint8[1,20,6,6] x) => (uint8[] y) {
        p = QLinearConv(x, a, u128, w, ws, s0, b, u128) s = com.microsoft.QLinearSigmoid(p, b, u128, d, u0)
        y = com.microsoft.QLinearMul(p, b, u128, s, d, u0, c, u3) })",
     {"integer>uint8"}},
    {"head",
     R"((uint8[8,20,3,3] x) => (uint8[] y) {
        p = com.microsoft.QLinearGlobalAveragePool(x, a, u128, d, u128) f = Flatten(p)
        y = com.microsoft.QGemm<transB = 1>(f, d, u128, m, ws, s0, bias, d, u128) })",
     {"pool>uint8", "integer>uint8"}},
    {"matmul_by_column",
     R"((uint8[3,5,20] x) => (uint8[] y) {
        f = DequantizeLinear(x, a, u128) t = Transpose<perm = [1, 0, 2]>(f) k = DequantizeLinear<axis = 1>(m, ws)
        g = MatMul(t, k) y = QuantizeLinear(g, a, u128) })",
     {"map>uint8", "integer>uint8"}},
    {"concat_in_place",
     R"((uint8[1,20,6,6] x) => (uint8[] y) {
        p = QLinearConv(x, a, u128, w, ws, s0, b, u128) q = QLinearConv(x, a, u3, w, ws, s0, c, u128)
        y = com.microsoft.QLinearConcat<axis = 1>(c, u128, p, b, u128, q, c, u128) })",
     {"integer>uint8", "integer>uint8"}},
    {"padded_mean",
     R"((uint8[1,20,6,6] x) => (uint8[] y) {
        y = com.microsoft.QLinearAveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(x, a, u128, d, u128) })",
     {"pool>uint8"}},
    {"integer_products",
     R"((int8[2,4,20] x, uint8[2,20,20] v) => (int32[] y) { y = MatMulInteger(x, v, s5, wz) })",
     {}},
    {"dynamic",
     R"((float[5,20] x) => (float[] y) { y = com.microsoft.DynamicQuantizeMatMul(x, m, ws) })",
     {}},
    {"shared_parts",
     R"((uint8[1,20,4,4] x, uint8[1,3,4,4] v) => (uint8[] y, uint8[] z) {
        y = com.microsoft.QLinearConcat<axis = 1>(b, u128, x, c, u128, v, a, u3)
        z = com.microsoft.QLinearAdd(x, c, u128, x, a, u0, b, u128) })",
     {}},
    {"transposed_conv",
     R"((uint8[1,20,4,4] x) => (float[] y) {
        f = DequantizeLinear(x, a, u3) k = DequantizeLinear<axis = 1>(w, ws) y = ConvTranspose<strides = [2, 2]>(f, k) })",
     {}}};

class QuantizedModelTest : public testing::TestWithParam<std::string> {};

TEST_P(QuantizedModelTest, KeepsToTheDefinitions) {
  if (!CanRun(GetParam())) GTEST_SKIP();
  for (const Case& each : kCases) {
    SCOPED_TRACE(each.name);
    const Graph graph = ModelOf(each.text);
    const std::vector<Tensor> inputs = InputsFor(graph);
    ExpectDefined(RunWith(GetParam(), graph, inputs), Must(Interpret(graph, inputs)));
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, QuantizedModelTest,
                         testing::Values("x86-64-v4+vnni", "x86-64-v3", "aarch64+dotprod", "opencl",
                                         "cuda"));

TEST(QuantizedPassesTest, TensorsStayCodesAndRequantisationFuses) {
  for (const Case& each : kCases) {
    if (each.steps.empty()) continue;
    EXPECT_EQ(Steps(ModelOf(each.text)), each.steps) << each.name;
  }
}

TEST(QuantizedPassesTest, LayersThatDifferOnlyInScalesAreOneTask) {
  const Program program = ProgramOf(ModelOf(R"((uint8[1,20,6,6] x) => (uint8[] y) {
      p = QLinearConv<pads = [1, 1, 1, 1]>(x, a, u128, w, ws, s0, b, u3, bias)
      y = QLinearConv<pads = [1, 1, 1, 1]>(p, b, u3, w, ws, s0, c, u128, bias) })"));
  const std::vector<Task> tasks = ExtractTasks(program, {});
  ASSERT_EQ(tasks.size(), 1);
  EXPECT_EQ(tasks[0].spec,
            "c=20,h=6,w=6,k=20,kernel=3x3,pad=1,dtype=int8,epilogue=bias,weights=hot");
}

TEST(QuantizedPassesTest, FixedPointNeedsNoFloats) {
  Graph graph = ModelOf(R"((uint8[1,20,6,6] x) => (uint8[] y) {
      p = QLinearConv<pads = [1, 1, 1, 1]>(x, a, u128, w, ws, s0, b, u128, bias) s = com.microsoft.QLinearSigmoid(p, b, u128, d, u0)
      y = com.microsoft.QLinearAdd(s, d, u0, x, d, u3, a, u3) })");
  const std::vector<Tensor> inputs = InputsFor(graph);
  const std::vector<Tensor> expected = Must(Interpret(graph, inputs));
  Optimize(graph);
  UseFixedPoint(graph);
  EXPECT_THAT(ToString(graph), testing::AllOf(HasSubstr("shift_right"), HasSubstr("table"),
                                              testing::Not(HasSubstr("float32"))));
  for (const char* isa : {"x86-64", "armv7", "opencl"})
    ExpectDefined(RunWith(isa, graph, inputs), expected);
}

TEST(QuantizeLinearTest, HalvesGoToEvenBeforeTheZeroPointAndTheEndsSaturate) {
  const Graph graph = Must(ImportText("(float[9] x) => (uint8[] y, int8[] z) { y = "
                                      "QuantizeLinear(x, s, u) z = QuantizeLinear(x, s, i) }",
                                      {{"s", Tensor::FromDoubles({}, {0.1})},
                                       {"u", Tensor::FromWholes({DType::kUint8, {}}, {3})},
                                       {"i", Tensor::FromWholes({DType::kInt8, {}}, {-1})}}))
                          .graph;
  const Tensor x = Tensor::FromDoubles({DType::kFloat32, {9}},
                                       {0.05, 0.25, 0.35, -0.25, -0.4, 3e9, -3e9, INFINITY, NAN});
  for (const char* isa : {"x86-64-v4", "x86-64-v3", "x86-64", "aarch64", "armv7", "opencl"}) {
    if (!CanRun(isa)) continue;
    const std::vector<Tensor> codes = RunWith(isa, graph, {x});
    EXPECT_THAT(codes.at(0).ToWholes(), ElementsAre(3, 5, 7, 1, 0, 255, 0, 255, 0)) << isa;
    EXPECT_THAT(codes.at(1).ToWholes(), ElementsAre(-1, 1, 3, -3, -5, 127, -128, 127, -128)) << isa;
  }
  EXPECT_THAT(Must(Interpret(graph, {x})).at(0).ToWholes(),
              ElementsAre(3, 5, 7, 1, 0, 255, 0, 255, 0));
}

TEST(QuantizeLinearTest, WhatDoesNotFitIsRefusedWithTheCause) {
  const auto reason = [](const std::string& node) {
    return Refusal(
        ImportText(
            "(uint8[2,3] x, int8 i, float s, float[4] many, uint8[2] rows) => (float[] y) { y = " +
            node + " }")
            .status());
  };
  EXPECT_THAT(reason("DequantizeLinear(x, s, i)"),
              HasSubstr("the zero point is int8, but the codes are uint8"));
  EXPECT_THAT(reason("DequantizeLinear(x, many)"),
              HasSubstr("shape [4] does not fit axis 1 of [2,3]"));
  EXPECT_THAT(reason("MatMulInteger(x, x, rows)"), HasSubstr("single zero point"));
  EXPECT_THAT(reason("QuantizeLinear(s, s, zero)"), HasSubstr("uint8 or int8, not int64"));
}

}  // namespace
}  // namespace hone
