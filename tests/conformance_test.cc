// Folders in the layout of ONNX's conformance suite. A case passes or is refused by name.
#include <regex>

#include "bench/conformance/runner.h"
#include "compiler/ops/operators.h"
#include "tests/support/any_target.h"

namespace hone {
namespace {

constexpr int kShards = 4;

// The only cases of the suite that may be refused although hone has all of their operators.
constexpr const char* kOutOfScope =
    ".*(int16|uint32|uint64|BFLOAT16|STRING|_opt|_sequence|_seq|training|_zero|zero_size|allowzero|"
    "out_of_bounds|maxunpool_export_with_output_shape|sequence_"
    "map|sequence_insert|scan_sum).*";

// Later releases of ONNX corrected these answers to ONNX Runtime's, which hone gives for constant
// scales. As they stand, their scales are inputs.
constexpr const char* kCorrectedSince =
    "test_resize_downsample_scales_(cubic|linear)_align_corners";

class SuiteTest : public testing::TestWithParam<int> {};

TEST_P(SuiteTest, EachCasePassesOrIsRefusedByName) {
  Toolchain toolchain = Must(Toolchain::Create());
  const Setting setting = SettingFor("native");
  int passed = 0;
  for (int count = 0;
       const char* suite : {"node", "pytorch-converted", "pytorch-operator", "simple"}) {
    for (const Path& folder : ListCases(Path("/usr/share/libonnx-testdata/data") / suite)) {
      if (count++ % kShards != GetParam()) continue;
      const std::string name = folder.filename();
      if (std::regex_match(name, std::regex(kCorrectedSince))) {
        EXPECT_THAT(Refusal(ImportOnnx(folder / "model.onnx").status()), HasSubstr("'scales'"));
        continue;
      }
      const Verdict verdict = RunCase(folder, setting, toolchain);
      EXPECT_NE(verdict.kind, Verdict::Kind::kWrong) << name << ": " << verdict.detail;
      if (verdict.kind != Verdict::Kind::kRefused) {
        ++passed;
      } else if (std::regex_match(name, std::regex(kOutOfScope))) {
        EXPECT_THAT(verdict.detail,
                    testing::ContainsRegex("unsupported operators: |(node|input|output|tensor) '"))
            << name;
      } else {
        EXPECT_THAT(verdict.detail, HasSubstr("unsupported operators: ")) << name;
      }
    }
  }
  EXPECT_GE(passed, 180);
}

INSTANTIATE_TEST_SUITE_P(Shards, SuiteTest, testing::Range(0, kShards));

class SharedTest : public testing::TestWithParam<std::string> {};

TEST_P(SharedTest, EveryCaseAndModelPasses) {
  if (!std::filesystem::exists(SharedFolder()) || (GetParam() != "native" && !CanRun(GetParam())))
    GTEST_SKIP();
  const Setting setting = SettingFor(GetParam());
  Toolchain toolchain = Must(Toolchain::Create());
  for (const char* root : {"cases", "models"}) {
    const std::vector<Path> folders = ListCases(SharedFolder() / root);
    EXPECT_FALSE(folders.empty());
    for (const Path& folder : folders) {
      const Verdict verdict = RunCase(folder, setting, toolchain);
      EXPECT_EQ(verdict.kind, Verdict::Kind::kPassed) << folder << ": " << verdict.detail;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, SharedTest, testing::Values("native", "x86-64-v3"));
INSTANTIATE_TEST_SUITE_P(Gpu, SharedTest, testing::Values("opencl", "cuda"));

TEST(OperatorTableTest, TheManualHasTheCurrentOne) {
  EXPECT_THAT(Must(ReadFile(Path(HONE_SOURCE_DIR) / "docs/operators.md")),
              HasSubstr(OperatorTable()))
      << "`make operator-table` rewrites it";
}

}  // namespace
}  // namespace hone
