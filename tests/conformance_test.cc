// Folders in the layout of ONNX's conformance suite. A case passes or is refused by name.
#include <onnx/onnx-ml.pb.h>

#include <regex>

#include "compiler/onnx/tensor_proto.h"
#include "compiler/reference/interpreter.h"
#include "compiler/target/host.h"
#include "tests/support/support.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

std::vector<Tensor> ReadTensors(const Path& folder, const std::string& prefix) {
  std::vector<Tensor> tensors;
  while (true) {
    const Path path = folder / "test_data_set_0" / fmt::format("{}_{}.pb", prefix, tensors.size());
    if (!fs::exists(path)) return tensors;
    onnx::TensorProto proto;
    EXPECT_TRUE(proto.ParseFromString(Must(ReadFile(path))));
    tensors.push_back(Must(TakeTensor(proto, path)));
  }
}

// Returns how many cases ran. Those whose names match `required` may not be refused.
int RunCases(const Path& root, const std::string& required, const std::string& isa) {
  int ran = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(root)) {
    const std::string name = entry.path().filename();
    if (!fs::exists(entry.path() / "model.onnx")) continue;
    SCOPED_TRACE(name);
    const bool must_run = std::regex_match(name, std::regex(required));
    const StatusOr<Model> model = ImportOnnx(entry.path() / "model.onnx");
    if (!model.ok()) {
      EXPECT_FALSE(must_run) << model.status();
      EXPECT_THAT(Refusal(model.status()),
                  testing::ContainsRegex("unsupported operators|node '|input '|output '|tensor '"));
      continue;
    }
    if (!must_run && isa != "native") continue;
    const std::vector<Tensor> inputs = ReadTensors(entry.path(), "input");
    const std::vector<Tensor> expected = ReadTensors(entry.path(), "output");
    ExpectClose(Interpret(model->graph, inputs), expected);
    ExpectClose(CompileAndRun(model->graph, inputs, SettingFor(isa)), expected);
    ++ran;
  }
  return ran;
}

class ConformanceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!HostSupports(*SettingFor(GetParam()).target.isa)) GTEST_SKIP();
  }

  const Path suite_ = "/usr/share/libonnx-testdata/data";
};

TEST_P(ConformanceTest, NodeCases) {
  EXPECT_GE(RunCases(suite_ / "node",
                     "test_(basic_conv_.*|conv_with_.*|(average|max)pool_2d_(?!uint8).*|global("
                     "average|max)pool.*)",
                     GetParam()),
            31);
}

TEST_P(ConformanceTest, PyTorchCases) {
  EXPECT_GE(
      RunCases(suite_ / "pytorch-converted", "test_(Conv2d|AvgPool2d|MaxPool2d).*", GetParam()),
      15);
  EXPECT_GE(RunCases(suite_ / "pytorch-operator", "test_operator_(conv|maxpool)", GetParam()), 2);
}

TEST_P(ConformanceTest, SharedCasesAndModels) {
  if (!fs::exists(SharedFolder())) GTEST_SKIP() << "no shared material";
  EXPECT_GE(RunCases(SharedFolder() / "cases", "(avgpool|maxpool|weights|conv_(?!transpose)).*",
                     GetParam()),
            8);
  EXPECT_GE(RunCases(SharedFolder() / "models", "mnist", GetParam()), 1);
}

INSTANTIATE_TEST_SUITE_P(Targets, ConformanceTest, testing::Values("native", "x86-64-v3"));

}  // namespace
}  // namespace hone
