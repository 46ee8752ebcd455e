// The GPU templates against the reference: on whatever OpenCL and CUDA find here, under Oclgrind,
// and through NVRTC for each generation.
#include "compiler/module/device_code.h"
#include "compiler/module/nvrtc.h"
#include "tests/support/any_target.h"
#include "tests/support/gpu_cases.h"

namespace hone {
namespace {

uint64_t SeedFor(const std::string& family) {
  return TestSeed() * 1000 + family.size() * 100 + family.back();
}

using Case = std::tuple<std::string, std::string>;
class GpuTemplateTest : public testing::TestWithParam<Case> {};

TEST_P(GpuTemplateTest, MatchesTheReference) {
  const auto [target, family] = GetParam();
  if (!CanRun(target)) GTEST_SKIP() << "there is no GPU for " << target;
  Equipment equipment = EquipmentFor(target);
  const Setting setting = {equipment.device.target};
  WorkloadMaker maker(SeedFor(family), 16);
  for (int round = 0; round < (setting.target.gpu.software ? 8 : 40); ++round) {
    const GpuCase made = MakeGpuCase(maker, family, setting, 2, round % 3 == 0);
    ExpectRight(equipment, setting, made.workload, made.schedules);
  }
}

INSTANTIATE_TEST_SUITE_P(Random, GpuTemplateTest,
                         testing::Combine(testing::Values("opencl", "cuda"), GpuFamilies()));

class OclgrindTest : public WithFolder, public testing::WithParamInterface<std::string> {};

TEST_P(OclgrindTest, FindsNoRaceAndNoStrayAccess) {
  Equipment equipment = Must(
      Equipment::Create({.target = "opencl",
                         .launcher = "oclgrind --data-races --uniform-writes --check-api --log " +
                                     In("log").string()}));
  ASSERT_THAT(equipment.device.target.chip, HasSubstr("Oclgrind"));
  Setting setting = {equipment.device.target};
  setting.target.gpu.group_threads = 128;
  WorkloadMaker maker(SeedFor(GetParam()) + 1, 8, 400);
  for (int round = 0; round < 6; ++round) {
    const GpuCase made = MakeGpuCase(maker, GetParam(), setting, 1, round % 3 == 0);
    ExpectRight(equipment, setting, made.workload, made.schedules);
    ASSERT_EQ(Must(ReadFile(In("log"), 0, 4000)), "")
        << Describe(made.workload) << " " << ToString(made.schedules[0]);
  }
}

INSTANTIATE_TEST_SUITE_P(Random, OclgrindTest, GpuFamilies());

Setting GenericSetting(const std::string& target) {
  return {Must(Must(ParseTarget(target)).Generic(Abis()[0]))};
}

class GpuCompilerTest : public testing::TestWithParam<std::string> {};

TEST_P(GpuCompilerTest, NvrtcTakesEveryTemplate) {
  Toolchain toolchain = Must(Toolchain::Create());
  if (!toolchain.nvrtc().ok()) GTEST_SKIP() << "NVRTC is not installed";
  const Setting setting = GenericSetting("cuda -arch=" + GetParam());
  WorkloadMaker maker(SeedFor(GetParam()), 16);
  std::vector<std::pair<SourceFile, Nvrtc::Cubin>> cubins;
  constexpr int kInInt8 = 3;
  for (int count = 0;
       const char* family : {"gpu_gemm", "gpu_mma", "depthwise", "gpu_direct", "gpu_gemm",
                             "gpu_mma", "gpu_mma", "depthwise", "pool"}) {
    const GpuCase made = MakeGpuCase(maker, family, setting, 1, count++ < kInInt8);
    DeviceCode code(*setting.target.isa);
    code.AddModule(
        "model", Must(Link(Isolate(made.workload), Schedules::For(made.workload, made.schedules[0]),
                           setting, BlobSource::kLastInput))
                     .model);
    for (const SourceFile& file : code.files())
      cubins.emplace_back(file, Must(toolchain.nvrtc())->Start(file));
  }
  for (const auto& [file, cubin] : cubins)
    EXPECT_THAT(Must(Nvrtc::Await(cubin, Within(120))), testing::StartsWith("\177ELF"))
        << file.text;
}

INSTANTIATE_TEST_SUITE_P(Generations, GpuCompilerTest,
                         testing::Values("sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90"));

std::string SourceOf(const std::string& spec, const std::string& target) {
  Workload workload = WorkloadOf(spec);
  if (workload.precision == Precision::kFp16) workload.inputs[0].dtype = DType::kFloat16;
  const Setting setting = GenericSetting(target);
  DeviceCode code(*setting.target.isa);
  code.AddModule("model", Must(Link(Isolate(workload), {}, setting, BlobSource::kLastInput)).model);
  return code.files().at(0).text;
}

TEST(GpuScheduleTest, TensorCoresAreUsedOnlyWhereAskedForAndPresent) {
  using testing::Not;
  const std::string conv = "n=8,c=96,h=40,w=40,k=128,kernel=3x3,pad=1";
  EXPECT_THAT(SourceOf(conv, "cuda -arch=sm_90"), Not(HasSubstr("mma.sync")));
  EXPECT_THAT(SourceOf(conv + ",precision=fp16", "cuda -arch=sm_87"),
              testing::AllOf(HasSubstr("m16n8k16"), HasSubstr("ldmatrix"), HasSubstr("cp.async")));
  EXPECT_THAT(SourceOf(conv + ",precision=tf32", "cuda -arch=sm_80"), HasSubstr("f32.tf32.tf32"));
  EXPECT_THAT(SourceOf(conv + ",precision=fp16", "cuda -arch=sm_75"),
              testing::AllOf(HasSubstr("m16n8k8"), Not(HasSubstr("cp.async"))));
  EXPECT_THAT(SourceOf(conv + ",precision=tf32", "cuda -arch=sm_75"), Not(HasSubstr("mma")));
  EXPECT_THAT(SourceOf(conv + ",dtype=int8", "cuda -arch=sm_90"),
              testing::AllOf(HasSubstr("m16n8k32"), HasSubstr("cp.async")));
  EXPECT_THAT(SourceOf(conv + ",dtype=int8", "cuda -arch=sm_75"), HasSubstr("m8n8k16"));
  EXPECT_THAT(SourceOf(conv + ",precision=fp16", "opencl"), Not(HasSubstr("mma")));
}

TEST(GpuScheduleTest, EveryCandidateIsWithinTheDevicesLimits) {
  for (const char* target : {"opencl", "cuda -arch=sm_86"}) {
    Setting setting = GenericSetting(target);
    setting.target.gpu.group_threads = 64;
    setting.target.gpu.local_bytes = 6000;
    for (const char* spec :
         {"c=64,h=28,w=28,k=96,kernel=3x3,pad=1,precision=fp16", "c=512,h=1,w=1,k=1000,kernel=1",
          "c=48,h=9,w=9,k=48,kernel=7,groups=48"}) {
      const Workload workload = WorkloadOf(spec);
      const std::vector<Candidate> space = Space(workload, setting);
      for (size_t index = 0; index < space.size(); index += 1 + space.size() / 40) {
        const ir::Function function =
            Must(Generate(workload, setting, space[index].schedule)).kernel.phases[0].function;
        EXPECT_LE(function.threads, 64) << ToString(space[index].schedule);
        EXPECT_LE(function.local_bytes, 6000) << ToString(space[index].schedule);
      }
    }
  }
}

TEST(GpuScheduleTest, IllegalOnesAreRefusedWithTheReason) {
  const Workload workload = WorkloadOf("c=16,h=8,w=8,k=16,kernel=3x3,pad=1");
  const auto reason = [&](const std::string& text) {
    return Refusal(
        Generate(workload, GenericSetting("opencl"), Must(ParseSchedule(text))).status());
  };
  EXPECT_THAT(reason("gpu_direct:row_threads=128"), HasSubstr("more threads than the GPU allows"));
  EXPECT_THAT(reason("gpu_gemm:depth=64,rows=4,stages=3"), HasSubstr("more local memory"));
  EXPECT_THAT(reason("gpu_gemm:split=10"), HasSubstr("no work"));
  EXPECT_THAT(reason("gpu_mma"), HasSubstr("no template 'gpu_mma'"));
  EXPECT_THAT(reason("winograd"), HasSubstr("no template 'winograd'"));
}

}  // namespace
}  // namespace hone
