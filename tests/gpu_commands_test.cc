// Whole models on a GPU, through the commands, the farm and the module's API.
#include "bench/models/resnet.h"
#include "compiler/module/device_code.h"
#include "tests/support/any_target.h"
#include "tests/support/farm_test.h"
#include "tests/support/text_model.h"
#include "tests/support/twin.h"

namespace hone {
namespace {

using testing::AllOf;

class GpuCommandTest : public CommandTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (!CanRun(GetParam())) GTEST_SKIP() << "there is no GPU for " << GetParam();
  }
  static std::string On(const std::string& line) { return line + " --target " + GetParam(); }
};

TEST_P(GpuCommandTest, TunesCompilesAndRuns) {
  const auto tuned = Json<proto::Progress>(On("hone tune tiny.onnx --trials 8 --precision fp16"));
  EXPECT_EQ(tuned.trials(), 8);
  EXPECT_EQ(tuned.failed_trials(), 0);
  EXPECT_GT(tuned.tuned_ms(), 0);
  EXPECT_THAT(Ok(On("hone compile tiny.onnx --precision fp16 -o half.so")),
              AllOf(HasSubstr("from hone.db"), testing::Not(HasSubstr("0 of"))));
  EXPECT_THAT(Ok(On("hone compile tiny.onnx -o single.so")), HasSubstr("0 of"));
  EXPECT_THAT(Fails(2, On("hone compile tiny.onnx --tuning-records hone.db")),
              HasSubstr("no record of this conv in fp32"));
  const auto run = Json<proto::RunReport>(
      "hone run half.so --fill-mode random --check tiny.onnx --print-time --profile");
  EXPECT_TRUE(run.on_gpu());
  EXPECT_EQ(run.precision(), "fp16");
  EXPECT_GT(run.median_ms(), 0);
  EXPECT_GT(run.profile(0).ms(), 0);
  EXPECT_THAT(run.outputs(0).relative_l2_error(), AllOf(testing::Gt(1e-6), testing::Lt(2e-3)));
  EXPECT_THAT(Ok("readelf -d half.so | grep NEEDED | grep -v 'libc.so\\|ld-linux' || true"), "");
  EXPECT_THAT(Fails(2, "hone run half.so --precision fp32"), HasSubstr("compiled in fp16"));
  EXPECT_THAT(Fails(2, "hone run half.so --device cpu"), HasSubstr("not for cpu"));
  EXPECT_THAT(Fails(2, "hone run half.so --gpu 99"), HasSubstr("there is no GPU 99"));
}

TEST_P(GpuCommandTest, ResNetsMatchTheReference) {
  for (const bool v2 : {false, true}) {
    Write("r.onnx",
          WriteResNet({.bottleneck = v2, .v2 = v2, .width = 8, .image = 32, .classes = 10}));
    const auto run =
        Json<proto::RunReport>(On("hone run r.onnx --fill-mode random --check r.onnx"));
    EXPECT_LT(run.outputs(0).relative_l2_error(), 1e-5) << "fp32 must be true fp32";
  }
}

TEST_P(GpuCommandTest, LoopsLengthsAndFailuresAreAsOnTheCpu) {
  Twin twin(R"((int64 n, float[2,3] x, int64[1] i) => (float[] y, int64[] places, float[] picked) {
    y = Loop(n, yes, x) <body = b (int64 turn, bool go, float[2,3] v) => (bool on, float[] w) {
      on = Identity(go) w = Add(v, x) }>
    places = NonZero(y) picked = Gather(x, i) })",
            {}, GetParam());
  const std::vector<double> x = {0, 1, 0, 2, 0, 3};
  EXPECT_THAT(twin.Fail({{2}, x, {2}}), HasSubstr("layer 'picked'"));
  EXPECT_THAT(twin.Run({{2}, x, {1}}),
              testing::ElementsAre(Is({2, 3}, {0, 3, 0, 6, 0, 9}), Is({2, 3}, {0, 1, 1, 1, 0, 2}),
                                   Is({1, 3}, {2, 0, 3})));
}

INSTANTIATE_TEST_SUITE_P(Targets, GpuCommandTest, testing::Values("opencl", "cuda"));

TEST_F(CommandTest, FlagsForGpusThatDisagreeAreRefused) {
  for (const char* command : {"tune", "compile", "run"}) {
    EXPECT_THAT(Fails(2, fmt::format("hone {} tiny.onnx --precision fp16", command)),
                HasSubstr("fp16 needs a GPU"));
  }
  EXPECT_THAT(Fails(2, "hone tune tiny.onnx --device cl --target cuda"), HasSubstr("does not run"));
  EXPECT_THAT(Fails(2, "hone tune tiny.onnx --target opencl --threads 2"), HasSubstr("--threads"));
  EXPECT_THAT(Fails(2, "CUDA_VISIBLE_DEVICES= hone compile tiny.onnx --target cuda"),
              HasSubstr("cuda -arch=sm_90"));
}

TEST_F(CommandTest, AGpuIsNotChosenForTheCpu) {
  for (const char* command : {"tune tiny.onnx", "compile tiny.onnx", "run tiny.onnx"}) {
    EXPECT_THAT(Fails(2, fmt::format("hone {} --gpu 1", command)),
                HasSubstr("--gpu 1 needs --target cuda or opencl"));
  }
  Ok("hone compile tiny.onnx -o m.so");
  EXPECT_THAT(Fails(2, "hone run m.so --gpu 1"), HasSubstr("--gpu is for GPUs"));
  EXPECT_THAT(Fails(2, "hone run m.so --gpu -1"), HasSubstr("not in range 0 to 255"));
}

// docs/gpu.md lists them.
TEST(OpenClTest, FewOperatorsNeedFloat64) {
  const auto needs = [&](const std::string& nodes) {
    const Program program = ProgramOf(
        Must(ImportText("(float[1,4,3,3] x, float[3] z) => (float[] y) {" + nodes + "}")).graph);
    const Setting setting = {Must(Must(ParseTarget("opencl")).Generic(Abis()[0]))};
    DeviceCode code(*setting.target.isa);
    code.AddModule("model", Must(Link(program, {}, setting, BlobSource::kLastInput)).model);
    return code.files().at(0).text.find("f64x4") != std::string::npos;
  };
  for (const char* op : {"Tan(x)", "Sinh(x)", "Atanh(x)", "Pow(x, z)", "Mod<fmod = 1>(x, z)"})
    EXPECT_TRUE(needs(fmt::format("y = {}", op))) << op;
  for (const char* op : {"Tanh(x)", "Erf(x)", "Elu(x)", "Softplus(x)", "Softmax(x)", "Log(x)",
                         "LRN<size = 3>(x)", "LayerNormalization(x, z)", "GlobalLpPool(x)"})
    EXPECT_FALSE(needs(fmt::format("y = {}", op))) << op;
}

// Oclgrind stores 255 for an optimised comparison of vectors.
TEST_F(CommandTest, OclgrindFindsNoFaultInReductionsAndRoutines) {
  Write("m.onnx", ModelFromText(R"((float[1,21,4] boxes, float[1,2,21] scores, float[3,301,5] x)
      => (float[] across, float[] along, float[] all, int64[] kept, int64[] places, float[] put) {
    across = ReduceSum(x, at1) along = ReduceSum(x, last) all = ReduceMax(x)
    kept = NonMaxSuppression(boxes, scores, at2)
    positive = Greater(scores, nil) places = NonZero(positive)
    best, where = TopK(scores, at2) got = GatherElements<axis = 2>(scores, where)
    twice = Add(best, got) put = ScatterElements<axis = 2>(scores, where, twice) })"));
  Ok("oclgrind --data-races --check-api --build-options -cl-opt-disable --log log "
     "hone run m.onnx --target opencl --fill-mode random --check m.onnx");
  EXPECT_EQ(Ok("cat log"), "");
}

TEST_F(CommandTest, AnOpenClModuleIsBuiltForABoardAndNamesAMissingDriver) {
  EXPECT_THAT(Ok("hone compile tiny.onnx -o b.so --target 'opencl -mtriple=aarch64-linux-gnu'"),
              HasSubstr("generic/opencl/aarch64"));
  EXPECT_THAT(Ok("readelf -h b.so"), HasSubstr("AArch64"));
  Ok("mkdir none && OCL_ICD_VENDORS=$PWD/none hone compile tiny.onnx -o m.so --target opencl");
  EXPECT_THAT(Fails(1, "OCL_ICD_VENDORS=$PWD/none hone run m.so"), HasSubstr("finds no device"));
  Ok("hone run m.so --fill-mode random --check tiny.onnx");
}

TEST_F(CommandTest, AnOpenClModuleTakesTheCallersQueueAndBuffers) {
  Ok("hone compile tiny.onnx --target opencl -o model.tar && tar xf model.tar");
  Write("main.c", R"(
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "model.h"

int main(void) {
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context cl = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  const hone_module* m = model_module();
  hone_options options = {sizeof options};
  options.stream = clCreateCommandQueue(cl, device, 0, NULL);
  hone_context* context;
  hone_error error;
  if (m->create(m, &options, &context, &error)) return puts(error.message), 1;

  size_t in_bytes = m->inputs[0].bytes, out_bytes = m->outputs[0].bytes;
  float *data = malloc(in_bytes), *by_host = malloc(out_bytes), *by_device = malloc(out_bytes);
  for (size_t i = 0; i < in_bytes / 4; ++i) data[i] = i % 7;
  hone_tensor in = m->inputs[0].tensor, out = m->outputs[0].tensor;
  in.data = data;
  out.data = by_host;
  if (m->run(context, &in, &out, &error)) return puts(error.message), 1;

  in.device = out.device = HONE_DEVICE_OPENCL;
  in.data = clCreateBuffer(cl, CL_MEM_COPY_HOST_PTR, in_bytes, data, NULL);
  out.data = clCreateBuffer(cl, 0, out_bytes - 4, NULL, NULL);
  if (m->run(context, &in, &out, &error)) puts(error.message);
  out.data = clCreateBuffer(cl, 0, out_bytes, NULL, NULL);
  if (m->run(context, &in, &out, &error)) return puts(error.message), 1;
  clEnqueueReadBuffer(options.stream, out.data, 1, 0, out_bytes, by_device, 0, NULL, NULL);
  float size = 0;
  for (size_t i = 0; i < out_bytes / 4; ++i) size += by_host[i] * by_host[i];
  puts(size > 0 && !memcmp(by_host, by_device, out_bytes) ? "same" : "different");
  in.device = HONE_DEVICE_CUDA;
  if (m->run(context, &in, &out, &error)) puts(error.message);
  m->destroy(context);
})");
  EXPECT_THAT(Ok("cc main.c ./model.so -lOpenCL -o main && ./main"),
              testing::ContainsRegex("is too small\nsame\n.* has the wrong device"));
}

TEST_F(FarmTest, AWorkerServesItsOpenClDevice) {
  StartServer();
  StartWorker("gpu", "--key mali --target opencl");
  StartWorker("cpu", "--key host");
  const auto tuned =
      Json<proto::Progress>(Admin("tune tiny.onnx --target opencl --trials 6 --output best.json"));
  EXPECT_THAT(tuned.device_class(), HasSubstr("/opencl/"));
  EXPECT_EQ(tuned.failed_trials(), 0);
  const auto run = Json<proto::RunReport>(
      Admin("run tiny.onnx --device mali --fill-mode random --check tiny.onnx --print-time"));
  EXPECT_TRUE(run.check_passed() && run.on_gpu());
  EXPECT_EQ(Json<proto::CompileReport>(
                "hone compile tiny.onnx --tuning-records best.json --device mali -o m.so")
                .target(),
            "opencl");
  EXPECT_THAT(Fails(2, Admin("tune tiny.onnx --device host --precision fp16")),
              HasSubstr("fp16 needs a GPU"));
  const std::string waiting = Detach("tiny.onnx --device late --precision fp16");
  StartWorker("late", "--key late");
  EXPECT_THAT(Fails(1, Admin("watch " + waiting)), HasSubstr("fp16 needs a GPU"));
}

}  // namespace
}  // namespace hone
