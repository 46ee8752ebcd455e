#include <onnx/onnx-ml.pb.h>

#include "cli/npz.h"
#include "compiler/target/host.h"
#include "proto/report.pb.h"
#include "proto/service.pb.h"
#include "tests/support/command_test.h"

namespace hone {
namespace {

using testing::AllOf;
using testing::Not;

constexpr const char* kConv = "c=16,h=12,w=12,k=16,kernel=3x3,pad=1";

TEST_F(CommandTest, TvmcsCommandsWorkAsTyped) {
  const std::string untuned = Ok(
      R"(hone compile --target "llvm" --input-shapes "data:[1,3,32,32]" --output r.tar net.onnx)");
  EXPECT_THAT(untuned, HasSubstr("0 of 21 layers tuned: no tuning records"));
  const Outcome tuning =
      Shell(R"(hone tune --target "llvm" --output records.json --trials 45 net.onnx)");
  ASSERT_EQ(tuning.status, 0) << tuning.err;
  EXPECT_THAT(tuning.err,
              AllOf(HasSubstr("open batch size"), HasSubstr("GFLOPS"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(tuning.out, AllOf(HasSubstr("45 trials"), HasSubstr(" 0 failed"),
                                HasSubstr("The whole model takes")));
  EXPECT_THAT(
      Ok(R"(hone compile --target "llvm" --tuning-records records.json --require-tuned --output t.tar net.onnx)"),
      HasSubstr("21 of 21 layers tuned, from records.json"));

  const auto run = Json<proto::RunReport>(
      "hone run --output out.npz --print-time --repeat 5 --profile --check net.onnx t.tar");
  EXPECT_TRUE(run.check_passed());
  EXPECT_THAT(run.median_ms(),
              AllOf(testing::Ge(run.min_ms()), testing::Le(run.max_ms()), testing::Gt(0)));
  EXPECT_EQ(run.profile_size(), 23);
  ASSERT_OK(ReadInputs(In("out.npz"), {{"output_0", {DType::kFloat32, {1, 10}}}}).status());

  const auto best = Json<proto::TasksReport>("hone best net.onnx");
  EXPECT_EQ(best.tasks_size(), Json<proto::TasksReport>("hone tasks net.onnx").tasks_size());
  EXPECT_EQ(best.tasks_size(), Json<proto::TasksReport>("hone best").tasks_size());
  for (const auto& task : best.tasks()) EXPECT_EQ(task.source(), "plan");
  EXPECT_TRUE(
      Json<proto::TasksReport>("hone best --conv2d " + best.tasks(1).spec()).tasks(0).tuned());
}

TEST_F(CommandTest, ASingleConvTunesAndCompiles) {
  const auto progress = Json<proto::Progress>(
      fmt::format("hone tune --conv2d {} --trials 5 --tuning-records a.db", kConv));
  EXPECT_EQ(progress.trials(), 5);
  const auto compiled = Json<proto::CompileReport>(
      fmt::format("hone compile --conv2d {} --tuning-records a.db -o c.so", kConv));
  EXPECT_EQ(compiled.tasks(0).schedule(), progress.tasks(0).schedule());
  Ok("hone run c.so --fill-mode ones -o out.npz");
  const Tensor output =
      Must(ReadInputs(In("out.npz"), {{"output_0", {DType::kFloat32, {1, 16, 12, 12}}}}))[0];
  EXPECT_NEAR(output.values<float>()[0], 16 * 4, 1e-2);
  EXPECT_NEAR(output.values<float>()[13], 16 * 9, 1e-2);
  EXPECT_THAT(Fails(2, "hone compile tiny.onnx --tuning-records a.db -o x.so"),
              HasSubstr("matches no layer"));
  EXPECT_THAT(Fails(2, "hone compile tiny.onnx --require-tuned -o x.so"),
              HasSubstr("0 of 2 layers"));
}

TEST_F(CommandTest, TuningGoesOnAfterCtrlCAndAfterAKill) {
  int earlier = 0;
  for (const std::string signal : {"INT", "KILL"}) {
    const auto tuning = Background("hone tune net.onnx --time-budget 10m", signal);
    Await(fmt::format("grep -q GFLOPS {0}.log && kill -{0} $(cat {0})", signal));
    EXPECT_THAT(Message(tuning->Finish(Within(60)).status()),
                HasSubstr(signal == "INT" ? "exit status 1" : "signal 9"));
    const int found = Json<proto::Progress>("hone tune net.onnx --trials 1").earlier_trials();
    EXPECT_GT(found, std::exchange(earlier, found + 1));
  }
  EXPECT_THAT(Ok("ls"), Not(HasSubstr("hone-work")));
}

TEST_F(CommandTest, BadInputExitsWith2AndWritesNothing) {
  Write("m.so", "precious");
  Write("notes.txt", "not a log");
  Write("lfs.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 4\n");
  Ok("head -c 3000 net.onnx > cut.onnx; hone compile tiny.onnx -o t.so; head -c 9000 t.so > "
     "cut.so");
  for (const auto& [line, cause] : std::vector<std::pair<std::string, std::string>>{
           {"compile cut.onnx -o m.so", "truncated"},
           {"compile notes.txt -o m.so", "not an ONNX model"},
           {"compile lfs.onnx -o m.so", "Git LFS pointer"},
           {"compile absent.onnx -o m.so", "No such file"},
           {"compile net.onnx --input-shapes 'image:[1,3,32,32]' -o m.so", "'image'"},
           {"compile net.onnx --input-shapes 'data:[1,4,32,32]' -o m.so", "[1,4,32,32]"},
           {"compile net.onnx --tuning-records notes.txt -o m.so", "not a hone tuning log"},
           {"compile net.onnx --target 'llvm -mcpu=z80' -o m.so", "'z80'"},
           {"compile net.onnx --module-name 'x;y' -o m.so", "--module-name"},
           {"compile net.onnx -o net.onnx", ".so or .tar"},
           {"compile net.onnx -o nowhere/m.so", "nowhere"},
           {"tune net.onnx --tuning-records notes.txt", "not a hone tuning log"},
           {"tune net.onnx --output notes.txt", "not a hone tuning log"},
           {"tune net.onnx --time-budget soon", "--time-budget"},
           {"tune", "--conv2d"},
           {"run m.so", "not a module"},
           {"run cut.so", "truncated"},
           {"run t.so --inputs notes.txt -o m.so", "npz"},
           {"run t.so -o t.so", "not an npz"},
           {"run t.so --check net.onnx", "--check"},
           {"run t.so --scale 2 --std 2", "excludes"},
           {"run t.so --repeat 0", "--repeat"},
           {"fly", "'fly' is not a command"}}) {
    EXPECT_THAT(Fails(2, "hone " + line), HasSubstr(cause)) << line;
  }
  EXPECT_EQ(Ok("cat m.so notes.txt; ls hone.db .hone-* || true"), "preciousnot a log");
  EXPECT_THAT(Shell("hone tasks cut.onnx --json").out,
              testing::StartsWith(R"({"error":"cut.onnx)"));
}

TEST_F(CommandTest, FaultsOfTheMachineExitWith1AndTheCause) {
  EXPECT_THAT(Fails(1, "HONE_CC=no-such-cc hone tune tiny.onnx"),
              HasSubstr("no working C compiler 'no-such-cc'"));
  Write("m.so", "precious");
  EXPECT_THAT(Fails(1, "ulimit -f 40; hone compile net.onnx -o m.so"),
              testing::ContainsRegex("is full|too large"));
  EXPECT_EQ(Ok("cat m.so"), "precious");
}

TEST_F(CommandTest, CheckFailsOnOtherWeights) {
  Ok("hone compile tiny.onnx -o t.so");
  onnx::ModelProto model;
  ASSERT_TRUE(model.ParseFromString(Must(ReadFile(In("tiny.onnx")))));
  model.mutable_graph()->mutable_initializer(1)->set_raw_data(
      Tensor::Random({8, 16, 3, 3}, 5).bytes());
  Write("other.onnx", model.SerializeAsString());
  EXPECT_THAT(Fails(1, "hone run t.so --check other.onnx"), HasSubstr("differ"));
}

TEST_F(CommandTest, DumpCodeShowsEachPassAndTheSource) {
  Ok("hone compile -o t.so --dump-code tiny.onnx");
  EXPECT_THAT(Ok("ls t.so.dump"),
              AllOf(HasSubstr("00-import.txt"), HasSubstr("-fuse-epilogues.txt"),
                    HasSubstr("kernels_0.c")));
  EXPECT_THAT(Ok("cat t.so.dump/*-fuse-epilogues.txt"), HasSubstr("then max(0 result0)"));
}

TEST_F(CommandTest, NamesStayText) {
  const std::string name = "a\"); abort(); /*\n?\?/\\ \xc3\xa9";
  OnnxBuilder b;
  b.Input(name, {2});
  b.Output(name);
  Write("-odd $(name).onnx", b.Serialize());
  Ok("hone compile './-odd $(name).onnx' -o 'a b;.tar'");
  EXPECT_EQ(Json<proto::RunReport>("hone run 'a b;.tar'").outputs(0).name(), name);
}

TEST_F(CommandTest, AModuleServesACProgramAndNeedsOnlyLibc) {
  Write("main.c", R"(
#include <stdio.h>
#include <stdlib.h>
#include "tiny.h"
int main(void) {
  const hone_module* module = tiny_module();
  hone_context* context;
  hone_error error;
  if (module->create(module, NULL, &context, &error)) return puts(error.message), 3;
  hone_tensor input = module->inputs[0].tensor, output = module->outputs[0].tensor;
  input.data = calloc(1, module->inputs[0].bytes);
  output.data = malloc(module->outputs[0].bytes);
  if (module->run(context, &input, &output, &error)) return puts(error.message), 4;
  input.shape[3] = 13;
  if (module->run(context, &input, &output, &error)) printf("%g, %s\n", *(float*)output.data, error.message);
  module->destroy(context);
  return 0;
})");
  Ok("hone compile tiny.onnx --target x86-64-v3 --module-name tiny -o t.tar && tar xf t.tar && "
     "cc -std=c99 -Wall -Wextra -pedantic -Werror main.c ./tiny.so -o main");
  EXPECT_EQ(Ok("readelf -d tiny.so | grep NEEDED | grep -v -E 'lib(c|m|pthread)[.]so' | wc -l"),
            "0\n");
  EXPECT_EQ(Ok("qemu-x86_64 -cpu Haswell ./main"), "0, tensor 'x' has the wrong shape\n");
  const Outcome old = Shell("qemu-x86_64 -cpu Nehalem ./main");
  EXPECT_EQ(old.status, 3);
  EXPECT_THAT(old.out, HasSubstr("this CPU lacks avx2"));
}

TEST_F(CommandTest, APictureGoesInAndTheTopValuesComeOut) {
  OnnxBuilder b;
  b.Output(b.Node("Relu", {b.Input("x", {1, 1, 16, 24})}));
  Write("relu.onnx", b.Serialize());
  std::filesystem::copy(Path(HONE_SOURCE_DIR) / "tests/data/turned.png", In(""));
  Ok("hone compile relu.onnx -o r.so");
  const std::string line = "hone run r.so -i turned.png --mean -50 --scale 1/100 --print-top 2";
  EXPECT_THAT(Ok(line), AllOf(HasSubstr("float32[1,1,16,24]"), HasSubstr("  0    209      3\n")));
  const auto report = Json<proto::RunReport>(line);
  EXPECT_THAT(report.top(0).indices(), testing::ElementsAre(208, 209));
  EXPECT_THAT(report.top(0).values(), testing::ElementsAre(3, 3));
}

TEST_F(CommandTest, InputShapesMayBeRepeated) {
  OnnxBuilder b;
  b.Output(b.Node("Add", {b.Input("a", {1, 0}), b.Input("b:0", {0, 0})}));
  Write("add.onnx", b.Serialize());
  EXPECT_THAT(Ok("hone run add.onnx --input-shapes a=1,3 --input-shapes b:0:2x3"),
              HasSubstr("float32[2,3]"));
}

TEST_F(CommandTest, InputsAsNumPySavesThem) {
  const Path shared = std::filesystem::absolute(SharedFolder());
  if (!std::filesystem::exists(shared)) GTEST_SKIP() << "no shared material";
  std::filesystem::create_directory_symlink(shared, In("shared"));
  Ok("hone compile shared/models/mnist/model.onnx -o m.so && hone run m.so -i shared/npz/plain.npz "
     "-o plain.npz");
  const std::map<std::string, std::string> causes = {{"bad_layout.npz", "another order"},
                                                     {"bad_name.npz", "named"},
                                                     {"bad_truncated.npz", "truncated"}};
  for (const auto& entry : std::filesystem::directory_iterator(shared / "npz")) {
    const std::string name = entry.path().filename();
    const std::string line = "hone run m.so -o out.npz -i shared/npz/" + name;
    if (name.starts_with("bad_")) {
      EXPECT_THAT(Fails(2, line), HasSubstr(causes.contains(name) ? causes.at(name) : name));
    } else {
      Ok(line + " && cmp out.npz plain.npz");
    }
  }
}

}  // namespace
}  // namespace hone
