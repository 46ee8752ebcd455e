#include <onnx/onnx-ml.pb.h>

#include "compiler/reference/interpreter.h"
#include "tests/support/support.h"

namespace hone {
namespace {

using testing::AllOf;
using testing::ElementsAre;

class ImportTest : public WithFolder {
 protected:
  ImportTest() { b_.Output(b_.Conv(b_.Input("data", {0, 3, 8, 8}), 3, 4, 3)); }

  onnx::GraphProto& graph() { return *b_.proto().mutable_graph(); }
  std::string Reason(const InputShapes& shapes = {}) {
    return Refusal(Import(b_, shapes).status());
  }

  // Moves the weights to a file, and returns the model's path.
  Path WithExternalData(const std::string& location) {
    onnx::TensorProto& weights = *graph().mutable_initializer(0);
    Write("model/" + location, "padding" + weights.raw_data());
    weights.clear_raw_data();
    weights.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] :
         std::map<std::string, std::string>{{"location", location}, {"offset", "7"}}) {
      weights.add_external_data()->set_key(key);
      weights.mutable_external_data()->rbegin()->set_value(value);
    }
    return Write("model/m.onnx", b_.Serialize());
  }

  OnnxBuilder b_;
};

TEST_F(ImportTest, AnOpenBatchBecomesOneWithANotice) {
  const Model model = Must(Import(b_));
  EXPECT_EQ(model.graph.shape(model.graph.outputs[0].value), (Shape{1, 4, 8, 8}));
  EXPECT_THAT(model.notices, ElementsAre(HasSubstr("open batch size; using 1")));
  EXPECT_TRUE(Must(Import(b_, {{"data", {5, 3, 8, 8}}})).notices.empty());
}

TEST_F(ImportTest, ADeclaredZeroIsAnEmptyAxis) {
  b_.Input("none", {1, 3});
  auto& type = *graph().mutable_input(1)->mutable_type()->mutable_tensor_type();
  type.mutable_shape()->mutable_dim(0)->set_dim_value(0);
  EXPECT_THAT(Reason(), HasSubstr("input 'none': it is empty"));
}

TEST_F(ImportTest, AnotherOpenAxisShowsTheFlagToAdd) {
  b_.Input("mask", {0, 1, 0});
  EXPECT_THAT(Reason(), HasSubstr("--input-shapes \"mask:[1,1,N]\""));
}

TEST_F(ImportTest, WrongInputShapesAreNamed) {
  EXPECT_THAT(Reason({{"image", {1, 3, 8, 8}}}), AllOf(HasSubstr("'image'"), HasSubstr("'data'")));
  EXPECT_THAT(Reason({{"data", {3, 8, 8}}}), HasSubstr("declares [N,3,8,8]"));
  EXPECT_THAT(Reason({{"data", {1, 8, 8, 3}}}), HasSubstr("has 8 channels"));
  EXPECT_THAT(Reason({{"data", {1, 3, 1 << 20, 1 << 20}}}), HasSubstr("over the limit"));
}

TEST_F(ImportTest, AllUnsupportedOperatorsAreListedAtOnce) {
  b_.Node("Det", {b_.Node("Bernoulli", {b_.Node("Det", {"data"})})});
  b_.Node("Relu", {"data"});
  graph().mutable_node()->rbegin()->set_domain("com.example");
  EXPECT_THAT(Reason(),
              HasSubstr("unsupported operators: Bernoulli, Det (2 nodes), com.example.Relu"));
}

TEST_F(ImportTest, AnUnusedAttributeIsAnError) {
  b_.Node("Relu", {"data"}, {{"slope", 0.5F}});
  EXPECT_THAT(Reason(), HasSubstr("Relu node 'Relu1': attribute 'slope'"));
}

TEST_F(ImportTest, MissingTensorsAndShortDataAreNamed) {
  b_.Node("Relu", {"ghost"});
  EXPECT_THAT(Reason(), HasSubstr("tensor 'ghost'"));
  graph().mutable_node()->RemoveLast();
  graph().mutable_initializer(0)->mutable_raw_data()->resize(10);
  EXPECT_THAT(Reason(), HasSubstr("has 10 bytes of data, but float32[4,3,3,3] needs 432"));
}

TEST_F(ImportTest, EveryTruncationIsRefused) {
  const std::string bytes = b_.Serialize();
  for (size_t length = 0; length < bytes.size(); ++length) {
    EXPECT_THAT(Refusal(ImportOnnx(Write("cut.onnx", bytes.substr(0, length))).status()),
                HasSubstr("cut.onnx"));
  }
}

TEST_F(ImportTest, ExternalDataGivesTheSameResult) {
  const Graph inside = Must(Import(b_)).graph;
  const std::vector<Tensor> inputs = RandomInputs(inside);
  ExpectClose(Must(Interpret(Must(ImportOnnx(WithExternalData("m.data"))).graph, inputs)),
              Must(Interpret(inside, inputs)));
}

TEST_F(ImportTest, ExternalDataIsFoundInADownloadCache) {
  WithExternalData("m.data");
  std::filesystem::create_directory(In("snapshot"));
  for (const char* name : {"m.onnx", "m.data"})
    std::filesystem::create_symlink(In("model") / name, In("snapshot") / name);
  EXPECT_EQ(ImportOnnx(In("snapshot/m.onnx")).status(), OkStatus());
}

TEST_F(ImportTest, ExternalDataOutsideTheFolderIsRefused) {
  EXPECT_THAT(Refusal(ImportOnnx(WithExternalData("../other.data")).status()),
              HasSubstr("outside the model's folder"));
}

TEST_F(ImportTest, AnAttributeDoesNotMakeLargeConstants) {
  const std::string boxes = b_.Constant(Tensor::Random({1, 4}, 1));
  const std::string images = b_.Constant(Tensor::Of(DType::kInt64, {1}, Shape{0}));
  b_.Output(b_.Node("RoiAlign", {"data", boxes, images},
                    {{"output_width", int64_t{1} << 24}, {"sampling_ratio", int64_t{1}}}));
  const Model model = Must(Import(b_, {{"data", {1, 3, 8, 8}}}));
  int64_t bytes = 0;
  for (const Value& value : model.graph.values) bytes += value.constant ? value.type.bytes() : 0;
  EXPECT_LT(bytes, 1 << 20);
}

TEST_F(ImportTest, ShapeArithmeticOfAViewFoldsAway) {
  const auto ints = [&](const Shape& shape, const Shape& values) {
    return b_.Constant(Tensor::Of(DType::kInt64, shape, values));
  };
  const std::string batch = b_.Node("Gather", {b_.Node("Shape", {"data"}), ints({}, {0})});
  const std::string shape =
      b_.Node("Concat", {b_.Node("Unsqueeze", {batch, ints({1}, {0})}), ints({1}, {-1})},
              {{"axis", int64_t{0}}});
  b_.Output(b_.Node("Reshape", {"data", shape}));
  const Graph result = Must(Import(b_, {{"data", {2, 3, 8, 8}}})).graph;
  EXPECT_EQ(result.shape(result.outputs[1].value), (Shape{2, 192}));
}

}  // namespace
}  // namespace hone
