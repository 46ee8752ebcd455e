// The CUDA back end, on the GPU of tests/simulated_cuda.
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "compiler/wire/task.h"
#include "compiler/wire/wire.h"
#include "tests/support/farm_test.h"
#include "tests/support/gpu_cases.h"
#include "tests/support/text_model.h"
#include "worker/worker.h"

namespace hone {
namespace {

using testing::AllOf;

// Only child processes get the simulated driver.
class CudaTest : public FarmTest {
 protected:
  CudaTest() {
    Set("LD_LIBRARY_PATH", Built("simulated_cuda"));
    Set("HONE_NVRTC", Built("simulated_cuda/libnvrtc.so"));
  }
  ~CudaTest() override {
    for (const auto& [name, value] : before_)
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  void Set(const std::string& name, const std::string& value) {
    const char* old = std::getenv(name.c_str());
    before_.emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    setenv(name.c_str(), value.c_str(), 1);
  }

  // Those in calls.log that succeeded.
  int64_t Calls(const std::string& function) {
    const std::vector<std::string> lines = absl::StrSplit(Must(ReadFile(In("calls.log"))), '\n');
    return std::ranges::count(lines, function + " 0");
  }

 private:
  std::map<std::string, std::optional<std::string>> before_;
};

class CudaTemplateTest : public CudaTest,
                         public testing::WithParamInterface<std::tuple<int, std::string>> {};

TEST_P(CudaTemplateTest, MatchesTheReference) {
  const auto [architecture, family] = GetParam();
  Set("SIMULATED_CUDA_ARCHITECTURE", std::to_string(architecture));
  Equipment equipment = Must(Equipment::Create({.target = "cuda"}));
  equipment.patience_seconds = 60;
  const Setting setting = {equipment.device.target};
  ASSERT_EQ(setting.target.isa->architecture, architecture);
  WorkloadMaker maker((TestSeed() * 100 + architecture) * 100 + family.size(), 16, 5000);
  for (int round = 0; round < (family == "gpu_mma" ? 13 : 5); ++round) {
    const GpuCase made = MakeGpuCase(maker, family, setting, 2, round % 3 == 0);
    ExpectRight(equipment, setting, made.workload, made.schedules);
  }
}

INSTANTIATE_TEST_SUITE_P(Random, CudaTemplateTest,
                         testing::Combine(testing::Values(75, 90), GpuFamilies()));

TEST_F(CudaTest, AnInt8ConvIsTunedAndKeepsItsSumsThroughASplit) {
  Equipment equipment = Must(Equipment::Create({.target = "cuda"}));
  equipment.patience_seconds = 60;
  const std::string spec = "n=2,c=64,h=5,w=6,k=32,kernel=3,pad=1,dtype=int8,epilogue=bias";
  ExpectRight(equipment, {equipment.device.target}, WorkloadOf(spec),
              {Must(ParseSchedule("gpu_mma:async=1,depth=32,slices=2,stages=3,split=2")),
               Must(ParseSchedule("gpu_gemm:async=1,split=3"))});
  EXPECT_THAT(Ok("hone tune --target cuda --trials 4 --conv2d " + spec), HasSubstr(" 0 failed"));
}

TEST_F(CudaTest, DeepPipelinesOptInToMoreSharedMemory) {
  Set("SIMULATED_CUDA_LOG", In("calls.log"));
  Equipment equipment = Must(Equipment::Create({.target = "cuda"}));
  equipment.patience_seconds = 60;
  for (const char* precision : {"tf32", "fp16"}) {
    Workload workload =
        WorkloadOf(fmt::format("c=96,h=7,w=9,k=40,kernel=3,pad=1,precision={}", precision));
    if (workload.precision == Precision::kFp16) workload.inputs[0].dtype = DType::kFloat16;
    ExpectRight(equipment, {equipment.device.target}, workload,
                {Must(ParseSchedule(
                    "gpu_mma:async=1,depth=64,rows=2,row_warps=2,vectors=2,stages=5,split=2"))});
  }
  EXPECT_EQ(Calls("cuFuncSetAttribute"), 2);
}

class CudaModelTest : public CudaTest, public testing::WithParamInterface<std::string> {};

TEST_P(CudaModelTest, IsTunedCompiledAndRun) {
  OnnxBuilder b;
  const std::string features = b.Node("Relu", {b.Conv(b.Input("x", {1, 3, 6, 6}), 3, 16, 3)});
  b.Output(b.Node("GlobalAveragePool", {b.Conv(features, 16, 16, 3)}));
  Write("cnn.onnx", b.Serialize());
  const std::string flags = " cnn.onnx --target cuda --precision " + GetParam();
  Ok("hone tune --trials 6" + flags);
  EXPECT_EQ(Ok("sqlite3 hone.db \"SELECT count(*), total(outcome = 'OK') FROM trials\""),
            "6|6.0\n");
  const auto compiled = Json<proto::CompileReport>("hone compile -o m.so --require-tuned" + flags);
  EXPECT_THAT(compiled.device_class(), HasSubstr("Simulated GPU/sm_90"));
  const auto run = Json<proto::RunReport>(
      "hone run m.so --fill-mode random --check cnn.onnx --profile --print-time --repeat 2");
  EXPECT_TRUE(run.check_passed());
  EXPECT_TRUE(run.on_gpu());
  EXPECT_EQ(run.precision(), GetParam());
  EXPECT_GT(run.min_ms(), 0);
  EXPECT_EQ(run.profile_size(), compiled.kernels());
  for (const auto& kernel : run.profile()) EXPECT_GT(kernel.ms(), 0) << kernel.name();
}

INSTANTIATE_TEST_SUITE_P(Precisions, CudaModelTest, testing::Values("fp32", "fp16"));

// Its numbers are small and whole, so the CPU's outputs are matched exactly.
class CudaModuleTest : public CudaTest {
 protected:
  void Compile(const std::string& text) {
    Set("SIMULATED_CUDA_DEVICES", "2");
    Write("model.onnx", ModelFromText(text));
    Ok("hone compile model.onnx --no-records -o cpu.so");
    Ok("hone compile model.onnx --no-records -o gpu.so --target cuda");
    expected_ = Ok("cuda-caller ./cpu.so host");
  }

  void ExpectRightAndTidy(const std::string& mode) {
    EXPECT_EQ(Ok(": >calls.log; SIMULATED_CUDA_LOG=calls.log cuda-caller ./gpu.so " + mode),
              expected_);
    for (const auto& [take, give] : std::map<std::string, std::string>{
             {"cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2"},
             {"cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease_v2"},
             {"cuGraphCreate", "cuGraphDestroy"},
             {"cuGraphInstantiateWithFlags", "cuGraphExecDestroy"},
             {"cuMemAlloc_v2", "cuMemFree_v2"},
             {"cuModuleLoadData", "cuModuleUnload"},
             {"cuStreamCreate", "cuStreamDestroy_v2"}}) {
      EXPECT_EQ(Calls(take), Calls(give)) << take;
    }
  }

  std::string expected_;
};

TEST_F(CudaModuleTest, EachRunIsOneGraphLaunchWhereverTheTensorsAre) {
  Compile(R"((float[1,4,5,5] x, float[6,4,3,3] w) => (float[] y) {
    c = Conv(x, w)
    p = MaxPool<kernel_shape = [2, 2]>(c)
    y = Neg(p) })");
  for (const std::string mode : {"host", "device", "stream", "legacy"}) {
    SCOPED_TRACE(mode);
    ExpectRightAndTidy(mode);
    EXPECT_EQ(Calls("cuGraphLaunch"), 3);
    EXPECT_EQ(Calls("cuGraphInstantiateWithFlags"), 1);
    // Only the readers of x and w and the writer of y, and only in the second run.
    EXPECT_EQ(Calls("cuGraphExecKernelNodeSetParams"), mode == "host" ? 0 : 3);
  }
}

TEST_F(CudaModuleTest, LoopsBranchesAndBoundedOutputsFollowTheData) {
  Compile(R"((float[3,5] x, float first) => (float[] y, int64[] found) {
    doubled = Loop(two, yes, x) <body = b (int64 i, bool c, float[] s) => (bool c, float[] next) {
      next = Add(s, s) }>
    negative = Less(first, nil)
    y = If(negative) <then_branch = t () => (float[] a) { a = Neg(doubled) },
                      else_branch = e () => (float[] b) { b = Mul(doubled, x) }>
    found = NonZero(y) })");
  for (const char* mode : {"host", "stream"}) {
    SCOPED_TRACE(mode);
    ExpectRightAndTidy(mode);
  }
}

TEST_F(CudaTest, WhatTheMachineLacksIsNamed) {
  Write("model.onnx", ModelFromText("(float[8] x) => (float[] y) { y = Neg(x) }"));
  const std::string compile = "hone compile model.onnx --no-records -o m.so --target ";
  EXPECT_THAT(Fails(1, "HONE_NVRTC=/absent.so " + compile + "cuda"),
              AllOf(HasSubstr("need NVRTC"), HasSubstr("/absent.so")));
  EXPECT_THAT(Fails(1, "SIMULATED_CUDA_ARCHITECTURE=61 hone tune tiny.onnx --target cuda"),
              HasSubstr("is sm_61, and hone supports"));
  Ok(compile + "'cuda -arch=sm_86'");
  Set("SIMULATED_CUDA_ARCHITECTURE", "89");
  const std::string run = " hone run m.so --fill-mode ones";
  Ok(run);
  Write("broken/libcuda.so.1", "");
  EXPECT_THAT(Fails(1, "LD_LIBRARY_PATH=broken" + run), HasSubstr("driver is not installed"));
  EXPECT_THAT(Fails(1, "SIMULATED_CUDA_DEVICES=0" + run), HasSubstr("finds no GPU"));
  EXPECT_THAT(Fails(2, run + " --gpu 1"), HasSubstr("there is no GPU 1: CUDA finds 1"));
  EXPECT_THAT(Fails(1, "SIMULATED_CUDA_DRIVER=12040" + run),
              HasSubstr("compiled with CUDA 13, and NVIDIA's driver is for CUDA 12"));
  for (const int other : {80, 87, 90}) {
    EXPECT_THAT(Fails(1, fmt::format("SIMULATED_CUDA_ARCHITECTURE={}{}", other, run)),
                AllOf(HasSubstr("is for sm_86"), HasSubstr(fmt::format("-arch=sm_{}", other))));
  }
}

class CudaFaultTest : public CudaTest {
 protected:
  // The second of three trials, whose kernel ends so at its `launch`.
  proto::Measurement Victim(const std::string& ending, int launch) {
    Set("SIMULATED_CUDA_FAULT", fmt::format("{} gemm {} {}", ending, launch, In("done").string()));
    Set("SIMULATED_CUDA_LOG", In("calls.log"));
    Equipment equipment = Must(Equipment::Create({.target = "cuda"}));
    equipment.patience_seconds = 2;
    proto::Lease lease;
    *lease.mutable_setting() = ToProto(Setting{equipment.device.target});
    proto::Lease::Trials* work = lease.mutable_trials();
    *work->mutable_workload() = ToProto(WorkloadOf("c=8,h=4,w=4,k=8,kernel=1"));
    work->set_default_schedule("gpu_direct");
    work->set_holder("gpu_direct");
    work->add_candidates("gpu_gemm");
    work->add_candidates("gpu_direct:rows=2");
    const proto::LeaseResult result = Worker(std::move(equipment), "").Execute(lease);
    EXPECT_EQ(result.error(), "");
    for (const proto::Measurement& other : {result.holder(), result.trials().at(1)}) {
      EXPECT_EQ(other.outcome(), proto::OK) << other.reason();
      EXPECT_GE(other.seconds_size(), 2);
    }
    EXPECT_EQ(Calls("cuDevicePrimaryCtxRetain"), 2);
    EXPECT_EQ(result.trials().at(0).seconds_size(), 0);
    return result.trials().at(0);
  }
};

TEST_F(CudaFaultTest, AnIllegalAccessWhileTimingCostsOneTrial) {
  const proto::Measurement trial = Victim("fault", 3);
  EXPECT_EQ(trial.outcome(), proto::CRASHED);
  EXPECT_THAT(trial.reason(), HasSubstr("illegal memory access"));
}

TEST_F(CudaFaultTest, AHangCostsOneTrial) {
  EXPECT_EQ(Victim("hang", 1).outcome(), proto::TIMED_OUT);
}

TEST_F(CudaTest, WorkersTakeTurnsOnOneGpuAndNotOnTwo) {
  Set("SIMULATED_CUDA_DEVICES", "2");
  StartServer("--lease-timeout 5m");
  StartWorker("holder", "--key lab --target cuda --gpu 0");
  Detach("tiny.onnx --time-budget 1h");
  AwaitDevices("busy");
  Signal("holder", "STOP");  // It keeps its lease.
  StartWorker("same", "--key lab --target cuda --gpu 0");
  StartWorker("other", "--key lab --target cuda --gpu 1");
  std::map<std::string, std::multiset<std::string>> states;  // By the GPU's UUID.
  for (const Deadline deadline = Within(60);
       states.size() < 2 || !states.rbegin()->second.contains("busy");) {
    ASSERT_OK(deadline.Check());
    const auto list = Json<proto::DeviceList>(Admin("devices"));
    states.clear();
    for (const auto& each : list.devices()) states[each.info().machine()].insert(each.state());
  }
  using testing::ElementsAre, testing::Pair, testing::StartsWith;
  EXPECT_THAT(states, ElementsAre(Pair(StartsWith("0101"), ElementsAre("busy", "idle")),
                                  Pair(StartsWith("0202"), ElementsAre("busy"))));
}

}  // namespace
}  // namespace hone
