#include "tests/support/support.h"

#include <cstdlib>

#include "base/numbers.h"
#include "compiler/module/compile.h"
#include "compiler/module/loaded_module.h"
#include "compiler/passes/passes.h"
#include "compiler/reference/interpreter.h"
#include "compiler/target/host.h"

namespace hone {

std::string Refusal(const Status& status) {
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  return Message(status);
}

Path WithFolder::Write(const std::string& name, const std::string& bytes) const {
  std::filesystem::create_directories(In(name).parent_path());
  EXPECT_EQ(WriteFile(In(name), bytes), OkStatus());
  return In(name);
}

Path WithFolder::Script(const std::string& name, const std::string& body) const {
  Path path = Write(name, "#!/bin/sh\n" + body + "\n");
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  return path;
}

uint64_t TestSeed() {
  const char* seed = std::getenv("HONE_TEST_SEED");
  return seed == nullptr ? 1 : std::stoull(seed);
}

Path SharedFolder() {
  const char* folder = std::getenv("HONE_SHARED");
  return folder == nullptr ? "../shared" : folder;
}

Path Built(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

Deadline Within(double seconds) { return {MonotonicSeconds() + seconds}; }

Setting SettingFor(const std::string& isa, int threads) {
  if (const Api api = Must(ParseTarget(isa)).api; api != Api::kCpu)
    return {Must(ProbeGpu(api, 0)).target};
  Target target = Must(ProbeHost()).target;
  if (isa != "native") target.isa = FindInstructionSet(isa);
  return {target, threads};
}

StatusOr<Model> Import(const OnnxBuilder& builder, const InputShapes& shapes) {
  const Descriptor file = Must(CreateMemoryFile());
  HONE_RETURN_IF_ERROR(WriteAll(file.get(), builder.Serialize()));
  return ImportOnnx(PathOf(file), shapes);
}

std::vector<Tensor> RandomInputs(const Graph& graph) {
  std::vector<Tensor> inputs;
  inputs.reserve(graph.inputs.size());
  for (const ValueId input : graph.inputs)
    inputs.push_back(Tensor::Random(graph.shape(input), input));
  return inputs;
}

Program ProgramOf(Graph graph) {
  Optimize(graph);
  Program program = Lower(graph);
  EXPECT_EQ(CheckProgram(program), OkStatus()) << ToString(program);
  return program;
}

std::vector<Tensor> CompileAndRun(Graph graph, const std::vector<Tensor>& inputs,
                                  const Setting& setting) {
  static Toolchain toolchain = Must(Toolchain::Create());
  const CompiledModule compiled = Must(CompileModule(ProgramOf(std::move(graph)), {}, setting,
                                                     "model", toolchain, toolchain, Within(300)));
  const auto module = Must(LoadedModule::Load(Must(OpenForReading(compiled.library))));
  module->Bind(inputs);
  for (int run = 0; run < 2; ++run) EXPECT_EQ(module->Run(), OkStatus());
  return module->TakeOutputs();
}

void ExpectClose(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t index = 0; index < actual.size(); ++index) {
    const Difference difference = Compare(actual[index], expected[index]);
    EXPECT_TRUE(difference.acceptable())
        << "output " << index << " is off by " << difference.relative_l2;
  }
}

void ExpectMatchesReference(const Graph& graph) {
  const std::vector<Tensor> inputs = RandomInputs(graph);
  ExpectClose(CompileAndRun(graph, inputs, SettingFor("native")), Must(Interpret(graph, inputs)));
}

}  // namespace hone
