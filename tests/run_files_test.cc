// What `hone run` reads, makes up and reports, without a module.
#include <stb_image_write.h>

#include "cli/inputs.h"
#include "cli/npy.h"
#include "cli/top.h"
#include "tests/support/support.h"

namespace hone {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

constexpr std::array kAllTypes = {DType::kFloat32, DType::kFloat16, DType::kFloat64, DType::kInt64,
                                  DType::kInt32,   DType::kInt8,    DType::kUint8,   DType::kBool};

class RunFilesTest : public WithFolder {
 protected:
  StatusOr<Tensor> Input(const TensorType& type) const {
    HONE_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, GatherInputs(options_, {{"x", type}}));
    EXPECT_EQ(inputs[0].type(), type);
    return inputs[0];
  }
  std::vector<double> Values(const Shape& shape, DType dtype = DType::kFloat32) const {
    return Must(Input({dtype, shape})).ToDoubles();
  }
  std::string Reason(const Shape& shape, DType dtype = DType::kFloat32) const {
    return Refusal(Input({dtype, shape}).status());
  }

  // `descr` and `shape` are as NumPy spells them.
  void SaveArray(const std::string& descr, const std::string& shape, const std::string& bytes,
                 const char* fortran = "False") {
    const std::string header =
        fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}}}", descr, fortran, shape);
    options_.inputs =
        Write("a.npy", std::string(kNpyMagic) +
                           std::string{1, 0, static_cast<char>(header.size()), 0} + header + bytes);
  }
  void SaveArray(const Tensor& tensor) { options_.inputs = Write("a.npy", NpyFile(tensor)); }

  void SavePng(int width, int height, const std::vector<uint8_t>& pixels) {
    options_.inputs = In("a.png");
    ASSERT_NE(stbi_write_png(options_.inputs.c_str(), width, height,
                             static_cast<int>(pixels.size()) / width / height, pixels.data(), 0),
              0);
  }

  Options options_;
};

TEST_F(RunFilesTest, EveryTypeIsFilledWrittenAndReadBack) {
  options_.fill_mode = "random";
  for (const DType dtype : kAllTypes) {
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{5}, Shape{2, 0, 3}, Shape{2, 3}}) {
      const Tensor tensor = Must(Input({dtype, shape}));
      ASSERT_OK(WriteOutputs(In("o.npz"), {tensor}));
      EXPECT_EQ(Must(ReadInputs(In("o.npz"), {{"output_0", tensor.type()}}))[0].bytes(),
                tensor.bytes());
    }
  }
}

TEST_F(RunFilesTest, RandomIntegersAre0Or1) {
  for (const DType dtype : kAllTypes) {
    options_.fill_mode = "random";
    const std::vector<double> values = Values({64}, dtype);
    const std::set<double> distinct(values.begin(), values.end());
    if (IsFloat(dtype)) {
      EXPECT_GT(distinct.size(), 32);
    } else {
      EXPECT_THAT(distinct, ElementsAre(0, 1));
    }
    options_.fill_mode = "ones";
    EXPECT_THAT(Values({}, dtype), ElementsAre(1));
    options_.fill_mode = "zeros";
    EXPECT_THAT(Values({2}, dtype), ElementsAre(0, 0));
  }
}

TEST_F(RunFilesTest, ArraysConvertIfNothingIsLost) {
  SaveArray(">i2", "(2, 2)", "\xff\xfe\x01\x01\x02\x01\x03\x01", "True");
  EXPECT_THAT(Values({2, 2}, DType::kInt64), ElementsAre(-2, 513, 257, 769));
  EXPECT_THAT(Reason({2, 2}, DType::kInt8), HasSubstr("holds 513, but the model takes int8"));
  EXPECT_THAT(Reason({2, 2}), HasSubstr("scale it as the model expects"));
  SaveArray("<u8", "()", std::string(8, '\xff'));
  EXPECT_THAT(Reason({}, DType::kInt64), HasSubstr("18446744073709551615"));
  SaveArray("|b1", "(1,)", "\x02");
  EXPECT_THAT(Values({1}), ElementsAre(1));
  SaveArray("<c8", "(1,)", "12345678");
  EXPECT_THAT(Reason({1}, DType::kInt64), HasSubstr("dtype '<c8'"));

  SaveArray(Tensor::FromWholes({DType::kInt64, {2}}, {-1, INT32_MAX}));
  EXPECT_THAT(Values({2}, DType::kInt32), ElementsAre(-1, INT32_MAX));
  EXPECT_THAT(Reason({2}, DType::kBool), HasSubstr("holds -1"));
  SaveArray(Tensor::FromWholes({DType::kInt64, {}}, {INT64_MAX}));
  EXPECT_THAT(Reason({}, DType::kInt32), HasSubstr("holds 9223372036854775807"));
  SaveArray(Tensor::FromDoubles({DType::kFloat64, {2}}, {1, 70000}));
  EXPECT_THAT(Values({2}, DType::kInt32), ElementsAre(1, 70000));
  EXPECT_THAT(Reason({2}, DType::kFloat16), HasSubstr("holds 70000"));
  SaveArray(Tensor::FromDoubles({DType::kFloat64, {}}, {0.1}));
  EXPECT_THAT(Values({}), ElementsAre(0.1F));
  EXPECT_THAT(Reason({}, DType::kInt64), HasSubstr("holds 0.1"));
}

TEST_F(RunFilesTest, AnImageTakesTheLayoutOfThePort) {
  SavePng(2, 1, {10, 20, 30, 0, 40, 50, 60, 128});
  EXPECT_THAT(Values({1, 3, 1, 2}), ElementsAre(10, 40, 20, 50, 30, 60));
  EXPECT_THAT(Values({3, 1, 2}, DType::kUint8), ElementsAre(10, 40, 20, 50, 30, 60));
  EXPECT_THAT(Values({1, 2, 2, 3}), ElementsAre(10, 20, 30, 40, 50, 60, 10, 20, 30, 40, 50, 60));
  EXPECT_THAT(Values({2, 1, 1, 2}), Pointwise(DoubleNear(1), {18, 48, 18, 48}));
  EXPECT_THAT(Values({1, 3, 1, 1}), ElementsAre(25, 35, 45));
  EXPECT_THAT(Reason({1, 784}), HasSubstr("an image needs"));
  EXPECT_THAT(Reason({1, 4, 2, 2}), HasSubstr("an image needs"));
  const NamedType port = {"x", {DType::kFloat32, {1, 3, 1, 2}}};
  EXPECT_THAT(Refusal(GatherInputs(options_, {port, port}).status()), HasSubstr("has 2 inputs"));
}

TEST_F(RunFilesTest, MeanAndScaleFollowTheModelsChannelOrder) {
  SavePng(1, 1, {10, 20, 30});
  const Shape shape = {1, 3, 1, 1};
  options_.bgr = true;
  options_.mean = "[2, 4, 14]";
  options_.scale = "1/4";
  EXPECT_THAT(Values(shape), ElementsAre(7, 4, -1));
  EXPECT_THAT(Values(shape, DType::kInt8), ElementsAre(7, 4, -1));
  EXPECT_THAT(Reason(shape, DType::kUint8), HasSubstr("comes to -1"));
  EXPECT_THAT(Reason({1, 1, 1, 1}), HasSubstr("has 3 numbers, but the model takes 1 channel"));
  options_.deviation = "1,2,4";
  EXPECT_THAT(Values(shape), ElementsAre(28, 8, -1));
  options_.deviation = "0";
  EXPECT_THAT(Reason(shape), HasSubstr("divides by 0"));
  options_.mean = "imagenet";
  EXPECT_THAT(Reason(shape), HasSubstr("'imagenet' is not a number"));
  options_.inputs = "";
  EXPECT_THAT(Reason(shape), HasSubstr("need a JPEG or PNG"));
}

// Pillow wrote these. Upright, each is 3 by 2 blocks of 8 pixels, in greys from 0 to 250.
Path Picture(const std::string& name) { return Path(HONE_SOURCE_DIR) / "tests/data" / name; }

std::vector<double> Blocks(const std::vector<double>& pixels) {
  return {pixels[0], pixels[8], pixels[16], pixels[192], pixels[200], pixels[208]};
}

TEST_F(RunFilesTest, EveryKindOfPictureGivesTheSamePixels) {
  for (const char* name : {"palette.png", "grey16.png", "turned.png", "progressive.jpg"}) {
    options_.inputs = Picture(name);
    EXPECT_THAT(Blocks(Values({1, 3, 16, 24})),
                Pointwise(DoubleNear(1), {0, 50, 100, 150, 200, 250}))
        << name;
    const std::string bytes = Must(ReadFile(Picture(name)));
    options_.inputs = Write("cut", bytes.substr(0, bytes.size() - 20));
    EXPECT_THAT(Reason({1, 3, 16, 24}), HasSubstr("truncated")) << name;
  }
}

TEST_F(RunFilesTest, ExifOrientationIsApplied) {
  using std::string_literals::operator""s;
  const std::string jpeg = Must(ReadFile(Picture("progressive.jpg")));
  // The top left and top right corners, for orientations 1 to 8.
  const std::vector<std::vector<double>> corners = {{0, 100}, {100, 0}, {250, 150}, {150, 250},
                                                    {0, 150}, {150, 0}, {250, 100}, {100, 250}};
  for (char orientation = 1; orientation <= 8; ++orientation) {
    const std::string exif =
        "\xff\xe1\0\x22"
        "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s +
        orientation + std::string(6, '\0');
    options_.inputs =
        Write("a.jpg", jpeg.substr(0, 2) + "\xff\xe3\0\x03?"s + exif + jpeg.substr(2));
    const std::vector<double> pixels = Values({1, 1, 10, 12});
    EXPECT_THAT((std::vector{pixels[0], pixels[11]}),
                Pointwise(DoubleNear(1), corners[orientation - 1]));
  }
}

TEST_F(RunFilesTest, AFlatPictureStaysFlatAtAnySize) {
  options_.mean = "200";
  SavePng(303, 1, std::vector<uint8_t>(303, 200));
  for (int64_t width = 1; width < 640; ++width) {
    ASSERT_THAT(Values({1, 1, 2, width}), testing::Each(DoubleNear(0, 0.01))) << width;
  }
}

TEST_F(RunFilesTest, AHugePictureIsRefusedByItsHeader) {
  std::string png = Must(ReadFile(Picture("grey16.png")));
  png[18] = png[22] = 0x50;
  options_.inputs = Write("huge.png", png);
  EXPECT_THAT(Reason({1, 3, 8, 8}), HasSubstr("the image is 20504x20496, and the limit"));
}

TEST(TopTest, EachRowHasItsLargestValuesInOrder) {
  proto::RunReport report;
  ReportTop(Tensor::FromDoubles({DType::kFloat16, {2, 4, 1}}, {1, 3, 3, 2, 9, -1, NAN, 0}), 3,
            report);
  ReportTop(Tensor::FromWholes({DType::kInt64, {2}}, {4, 5}), 3, report);
  ReportTop(Tensor::FromWholes({DType::kInt64, {0, 3}}, {}), 3, report);
  ASSERT_EQ(report.top_size(), 3);
  EXPECT_THAT(report.top(0).indices(), ElementsAre(1, 2, 3));
  EXPECT_THAT(report.top(0).values(), ElementsAre(3, 3, 2));
  EXPECT_THAT(report.top(1).indices(), ElementsAre(2, 0, 3));
  EXPECT_THAT(report.top(2).values(), ElementsAre(5, 4));
}

}  // namespace
}  // namespace hone
