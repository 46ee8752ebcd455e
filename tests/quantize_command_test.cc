// `hone quantize`, and the commands on what it writes.
#include <cmath>
#include <random>

#include "cli/npy.h"
#include "compiler/target/host.h"
#include "proto/report.pb.h"
#include "quantizer/ranges.h"
#include "tests/support/command_test.h"
#include "tests/support/text_model.h"

namespace hone {
namespace {

class QuantizeTest : public CommandTest {
 protected:
  // A small detector, at an opset that has no scale for each filter. Its boxes are far larger than
  // its scores.
  QuantizeTest() {
    OnnxBuilder b(11, /*weights_as_inputs=*/true);
    const std::string stem =
        b.Node("Relu", {b.BatchNorm(b.Conv(b.Input("data", {0, 3, 24, 24}), 3, 16, 3), 16)});
    const std::string small =
        b.Node("MaxPool", {stem}, {{"kernel_shape", Shape{2, 2}}, {"strides", Shape{2, 2}}});
    const std::string block = b.Node(
        "Relu", {b.Node("Add", {b.Conv(b.Conv(small, 16, 16, 3, 1, 16), 16, 16, 1), small})});
    const std::string boxes = b.Node("Mul", {b.Conv(block, 16, 4, 1), b.Random({1}, 500, 501)});
    b.Output(b.Node("Concat", {boxes, b.Node("Sigmoid", {b.Conv(block, 16, 2, 1)})},
                    {{"axis", int64_t{1}}}));
    Write("m.onnx", b.Serialize());
    Write("samples.npy", NpyFile(Tensor::Random({6, 3, 24, 24}, 1)));
  }

  proto::QuantizeReport Quantize(const std::string& flags = "") {
    return Json<proto::QuantizeReport>("hone quantize m.onnx --calibration samples.npy -o q.onnx " +
                                       flags);
  }
};

TEST_F(QuantizeTest, EveryLayerRunsInIntegersAndTheDecodingInFloat) {
  const proto::QuantizeReport report = Quantize();
  EXPECT_EQ(report.samples(), 6);
  ASSERT_EQ(report.layers_size(), 5);
  for (const auto& layer : report.layers())
    EXPECT_THAT(layer.error(), testing::AllOf(testing::Gt(1e-4), testing::Lt(0.02)));
  EXPECT_LT(report.outputs(0).error(), 0.04);
  const auto compiled = Json<proto::CompileReport>("hone compile q.onnx -o q.so");
  EXPECT_EQ(compiled.int8_layers(), 5);
  EXPECT_THAT(compiled.float_layers(), testing::IsEmpty());
  EXPECT_TRUE(Json<proto::RunReport>("hone run q.so --check q.onnx").check_passed());
  EXPECT_TRUE(
      Json<proto::RunReport>("hone run q.onnx --requantize fixed --check q.onnx").check_passed());

  const Program program = ProgramOf(Must(ImportOnnx(In("q.onnx"))).graph);
  std::vector<DType> written;
  for (const Step& step : program.steps) {
    if (step.workload.stage().windowed()) written.push_back(step.workload.output.dtype);
  }
  EXPECT_THAT(written, testing::ElementsAre(DType::kUint8, DType::kUint8, DType::kUint8,
                                            DType::kUint8, DType::kFloat32, DType::kFloat32));
}

TEST_F(QuantizeTest, TheCheckStillFailsAnotherModel) {
  Quantize();
  Ok("hone compile q.onnx -o q.so");
  Quantize("--percentile 80");
  EXPECT_THAT(Fails(1, "hone run q.so --check q.onnx"), HasSubstr("the outputs differ"));
}

TEST_F(QuantizeTest, NamedAndWorstLayersStayInFloatAndCompileListsThem) {
  const proto::QuantizeReport all = Quantize("--method entropy --per-tensor");
  const auto worst =
      std::max_element(all.layers().begin() + 1, all.layers().end(),
                       [](const auto& a, const auto& b) { return a.error() < b.error(); });
  const std::string first = all.layers(0).name();
  const proto::QuantizeReport some =
      Quantize("--method entropy --per-tensor --keep-worst 1 --keep-float " + first);
  EXPECT_LT(some.outputs(0).error(), all.outputs(0).error());
  EXPECT_THAT(Json<proto::CompileReport>("hone compile q.onnx -o q.so").float_layers(),
              testing::ElementsAre(first, worst->name()));
}

TEST_F(QuantizeTest, AQuantisedModelIsTunedAndCompiledFromItsRecords) {
  Quantize();
  Ok("hone tune q.onnx --trials 30");
  EXPECT_EQ(
      Json<proto::CompileReport>("hone compile q.onnx -o q.so --require-tuned").tuned_layers(), 5);
  Ok("hone run q.so --check q.onnx");
  EXPECT_EQ(Json<proto::CompileReport>("hone compile m.onnx -o m.so").tuned_layers(), 0);
}

TEST_F(QuantizeTest, AFolderOfImagesCalibratesToo) {
  Ok(
      fmt::format("mkdir -p pictures/more && cp '{0}'/tests/data/*.png pictures && cp "
                  "'{0}'/tests/data/*.jpg pictures/more && echo x > pictures/notes.txt",
                  HONE_SOURCE_DIR));
  const Outcome outcome =
      Shell("hone quantize m.onnx --calibration pictures --scale 1/255 -o q.onnx");
  EXPECT_THAT(outcome.out, HasSubstr("5 of 5 layers in int8, calibrated on 4 samples"));
  EXPECT_THAT(outcome.err, HasSubstr("skipping 1 file"));
}

TEST_F(QuantizeTest, OldResizesAndSoftmaxesKeepTheirMeaning) {
  OnnxBuilder b(10);
  const std::string small = b.Conv(b.Input("data", {1, 3, 24, 24}), 3, 8, 3, 2);
  const std::string large = b.Node(
      "Resize", {small, b.Constant(Tensor::FromDoubles({DType::kFloat32, {4}}, {1, 1, 2, 2}))},
      {{"mode", std::string("linear")}});
  const std::string y = b.Conv(large, 8, 8, 3);
  b.Output(
      b.Node("Softmax", {b.Node("Reshape", {y, b.Node("Shape", {y})})}, {{"axis", int64_t{2}}}));
  Write("m.onnx", b.Serialize());
  EXPECT_LT(Quantize().outputs(0).error(), 0.04);
}

TEST_F(QuantizeTest, ValuesThatNoLayerReadsSetNoScale) {
  const auto error = [&](const std::string& between) {
    std::vector<double> bias(8);
    std::fill_n(bias.begin(), 4, -1000);
    Write("m.onnx",
          ModelFromText(
              "(float[1,3,24,24] data) => (float[] y, float[] other) { a = Conv(data, w, bias) " +
                  between + " }",
              {{"w", Tensor::Random({8, 3, 1, 1}, 1)},
               {"v", Tensor::Random({4, 4, 1, 1}, 2)},
               {"u", Tensor::Random({4, 8, 1, 1}, 3)},
               {"halves", Tensor::FromWholes({DType::kInt64, {2}}, {4})},
               {"bias", Tensor::FromDoubles({DType::kFloat32, {8}}, bias)}}));
    return Quantize().outputs(0).error();
  };
  EXPECT_LT(error("other, b = Split<axis = 1>(a, halves) y = Conv(b, v)"), 0.02);
  EXPECT_LT(
      error("p = MaxPool<kernel_shape = [2, 2]>(a) b = Relu(p) y = Conv(b, u) other = Identity(y)"),
      0.02);
}

TEST_F(QuantizeTest, TheCheckCountsClassesThatDiffer) {
  for (const int sign : {1, -1}) {
    std::vector<double> weights = Tensor::Random({16, 3, 3, 3}, 1).ToDoubles();
    for (double& weight : weights) weight *= sign;
    Write(
        "m.onnx",
        ModelFromText(
            "(float[1,3,24,24] data) => (int64[] y) { a = Conv(data, w) y = ArgMax<axis = 1>(a) }",
            {{"w", Tensor::FromDoubles({DType::kFloat32, {16, 3, 3, 3}}, weights)}}));
    Quantize();
    if (sign > 0) Ok("hone compile q.onnx -o q.so && hone run q.so --check q.onnx");
  }
  EXPECT_THAT(Fails(1, "hone run q.so --check q.onnx"), HasSubstr("the outputs differ"));
}

TEST_F(QuantizeTest, BadInputNamesItsCauseAndWritesNothing) {
  Write("turned.npy", NpyFile(Tensor::Random({6, 24, 24, 3}, 1)));
  Write("nan.npy", NpyFile(Tensor::FromDoubles({DType::kFloat32, {2, 1, 3, 24, 24}}, {NAN})));
  Ok("mkdir empty");
  for (const auto& [flags, cause] : std::map<std::string, std::string>{
           {"turned.npy", "transpose it"},
           {"nan.npy", "not finite for sample 0"},
           {"empty", "no JPEG or PNG"},
           {"m.onnx", "not an npz"},
           {"samples.npy --keep-float nothing", "no layer is called 'nothing'"},
           {"samples.npy --keep-worst 9", "nothing is left"},
           {"samples.npy --method entropy --percentile 99", "does not apply"},
           {"samples.npy -o m.onnx", "would replace m.onnx"}}) {
    EXPECT_THAT(Fails(2, "hone quantize m.onnx -o q.onnx --calibration " + flags),
                HasSubstr(cause));
  }
  EXPECT_FALSE(std::filesystem::exists(In("q.onnx")));
  Quantize();
  EXPECT_THAT(Fails(2, "hone quantize q.onnx -o again.onnx --calibration samples.npy"),
              HasSubstr("quantised already"));
}

TEST_F(QuantizeTest, AReducedPrecisionPrintsItsErrorOrNamesWhatItNeeds) {
  EXPECT_THAT(Fails(2, "hone compile m.onnx --target x86-64-v3 --precision bf16"),
              HasSubstr("AVX-512 BF16"));
  EXPECT_THAT(Ok("hone compile m.onnx --target pi5 --precision fp16"),
              HasSubstr("could not be measured here"));
  if (!HostSupports(*FindInstructionSet("x86-64-v4+vnni+bf16"))) return;
  const auto within = testing::AllOf(testing::Gt(1e-4), testing::Lt(1e-2));
  EXPECT_THAT(Json<proto::CompileReport>(
                  "hone compile --conv2d c=256,h=14,w=14,k=256,kernel=1 --precision bf16")
                  .error_against_fp32(),
              within);
  EXPECT_THAT(Ok("hone run m.onnx --precision bf16 --check m.onnx"),
              HasSubstr("In bf16, the relative L2 error against fp32"));
}

TEST(RangeTest, OutliersAreClippedOnlyByTheMethodsThatSaySo) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(400000);
  for (float& value : values) value = std::max(0.0F, normal(random));
  values[0] = 30;
  ValueRange range;
  ASSERT_TRUE(range.Cover(values));
  EXPECT_EQ(range.high, 30);
  EXPECT_EQ(range.zero_point(), 0);
  Histogram histogram(range);
  histogram.Add(values);
  EXPECT_NEAR(histogram.Percentile(99.8).high, 3.29, 0.1);
  EXPECT_THAT(histogram.LeastDivergent().high, testing::AllOf(testing::Gt(3.3), testing::Lt(8)));
  EXPECT_EQ((ValueRange{-1, 4}).zero_point(), 51);
  EXPECT_EQ(ValueRange().scale(), 1);
}

}  // namespace
}  // namespace hone
