#include "tests/support/twin.h"

#include "compiler/module/compile.h"
#include "compiler/reference/interpreter.h"
#include "compiler/wire/wire.h"

namespace hone {

Twin::Twin(const std::string& text, std::map<std::string, Tensor> constants,
           const std::string& target)
    : graph_(Must(ImportText(text, std::move(constants))).graph), program_(ProgramOf(graph_)) {
  const proto::Program message = ToProto(program_);
  EXPECT_EQ(ToProto(Must(FromProto(message))).SerializeAsString(), message.SerializeAsString());
  static Toolchain toolchain = Must(Toolchain::Create());
  const CompiledModule compiled = Must(
      CompileModule(program_, {}, SettingFor(target), "model", toolchain, toolchain, Within(300)));
  module_ = Must(LoadedModule::Load(Must(OpenForReading(compiled.library))));
}

std::vector<Tensor> Twin::Bind(const std::vector<std::vector<double>>& inputs) {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  for (const Port& port : program_.inputs)
    tensors.push_back(Tensor::FromDoubles(port.type, inputs.at(tensors.size())));
  module_->Bind(tensors);
  return tensors;
}

std::vector<Tensor> Twin::Run(const std::vector<std::vector<double>>& inputs) {
  const std::vector<Tensor> expected = Must(Interpret(graph_, Bind(inputs)));
  // The second run gets the output tensors as the first left them.
  for (int run = 0; run < 2; ++run) EXPECT_EQ(module_->Run(), OkStatus());
  std::vector<Tensor> outputs = module_->TakeOutputs();
  ExpectClose(outputs, expected);
  return outputs;
}

std::string Twin::Fail(const std::vector<std::vector<double>>& inputs) {
  std::string message = Refusal(Interpret(graph_, Bind(inputs)).status());
  EXPECT_EQ(Refusal(module_->Run()), message);
  return message;
}

std::vector<double> Noise(int64_t count, uint64_t seed) {
  return Tensor::Random({count}, seed).ToDoubles();
}

}  // namespace hone
