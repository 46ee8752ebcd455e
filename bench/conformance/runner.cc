#include "bench/conformance/runner.h"

#include <onnx/onnx-ml.pb.h>

#include <cmath>
#include <regex>

#include "base/numbers.h"
#include "compiler/module/compile.h"
#include "compiler/module/loaded_module.h"
#include "compiler/onnx/import.h"
#include "compiler/onnx/tensor_proto.h"
#include "compiler/passes/passes.h"
#include "compiler/reference/interpreter.h"
#include "compiler/wire/wire.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

constexpr double kBuildSeconds = 300;

template <typename Message>
StatusOr<Message> ReadMessage(const Path& path) {
  Message message;
  HONE_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  if (!message.ParseFromString(bytes)) return BadInput("{} does not parse", path.string());
  return message;
}

Path DataFile(const Path& folder, const std::string& prefix, size_t index) {
  return folder / "test_data_set_0" / fmt::format("{}_{}.pb", prefix, index);
}

StatusOr<std::vector<Tensor>> ReadTensors(const Path& folder, const std::string& prefix,
                                          size_t count) {
  std::vector<Tensor> tensors;
  while (tensors.size() < count) {
    const Path path = DataFile(folder, prefix, tensors.size());
    HONE_ASSIGN_OR_RETURN(auto proto, ReadMessage<onnx::TensorProto>(path));
    HONE_ASSIGN_OR_RETURN(Tensor tensor, TakeTensor(proto, path));
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

// The model with its inputs from `first` on as initialisers, and the shapes of its data.
StatusOr<Model> ImportFrozen(const Path& folder, size_t first) {
  HONE_ASSIGN_OR_RETURN(auto model, ReadMessage<onnx::ModelProto>(folder / "model.onnx"));
  std::set<std::string> weights;
  for (const onnx::TensorProto& initializer : model.graph().initializer())
    weights.insert(initializer.name());
  InputShapes shapes;
  for (size_t index = 0; const onnx::ValueInfoProto& input : model.graph().input()) {
    if (weights.contains(input.name()) || !input.type().has_tensor_type()) continue;
    HONE_ASSIGN_OR_RETURN(auto data,
                          ReadMessage<onnx::TensorProto>(DataFile(folder, "input", index)));
    data.set_name(input.name());
    if (index++ < first) {
      shapes[input.name()] = Shape(data.dims().begin(), data.dims().end());
    } else {
      *model.mutable_graph()->add_initializer() = std::move(data);
    }
  }
  HONE_ASSIGN_OR_RETURN(const Descriptor file, CreateMemoryFile());
  HONE_RETURN_IF_ERROR(WriteAll(file.get(), model.SerializeAsString()));
  return ImportOnnx(PathOf(file), shapes);
}

// Whether the difference is within the precision to which the answer was stored: float16, or four
// decimals where it was typed in.
bool WithinStoredPrecision(const Difference& difference, const Tensor& expected) {
  constexpr double kHalfTolerance = 2e-3;
  if (expected.type().dtype == DType::kFloat16) return difference.relative_l2 <= kHalfTolerance;
  const std::vector<double> values = expected.ToDoubles();
  const auto has_decimals = [](double scale) {
    return [=](double value) {
      return static_cast<float>(std::round(value * scale) / scale) == value;
    };
  };
  return difference.max_absolute <= 1e-4 && std::ranges::all_of(values, has_decimals(1e4)) &&
         !std::ranges::all_of(values, has_decimals(1e3));
}

Status CheckOutputs(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  for (size_t index = 0; index < actual.size(); ++index) {
    const TensorType& type = expected[index].type();
    if (actual[index].type() != type) {
      return Failure("output {} is {}, not {}", index, ToString(actual[index].type()),
                     ToString(type));
    }
    const Difference difference = Compare(actual[index], expected[index]);
    if (!difference.acceptable() && !WithinStoredPrecision(difference, expected[index])) {
      return Failure("output {} is off by {:.3g}", index, difference.relative_l2);
    }
  }
  return OkStatus();
}

Status Check(const Path& folder, Graph graph, const Setting& setting, Toolchain& toolchain) {
  HONE_ASSIGN_OR_RETURN(const auto inputs, ReadTensors(folder, "input", graph.inputs.size()));
  HONE_ASSIGN_OR_RETURN(const auto expected, ReadTensors(folder, "output", graph.outputs.size()));
  HONE_ASSIGN_OR_RETURN(const auto interpreted, Interpret(graph, inputs));
  HONE_RETURN_IF_ERROR(Annotate(CheckOutputs(interpreted, expected), "reference"));

  Optimize(graph);
  const Program program = Lower(graph);
  HONE_RETURN_IF_ERROR(Annotate(FromProto(ToProto(program)).status(), "on the wire"));
  HONE_ASSIGN_OR_RETURN(const CompiledModule compiled,
                        CompileModule(program, {}, setting, "model", toolchain, toolchain,
                                      {MonotonicSeconds() + kBuildSeconds}));
  HONE_ASSIGN_OR_RETURN(Descriptor file, OpenForReading(compiled.library));
  HONE_ASSIGN_OR_RETURN(const auto module, LoadedModule::Load(std::move(file)));
  module->Bind(inputs);
  for (int run = 0; run < 2; ++run) HONE_RETURN_IF_ERROR(module->Run());
  return Annotate(CheckOutputs(module->TakeOutputs(), expected), "module");
}

}  // namespace

std::vector<Path> ListCases(const Path& root, const std::string& pattern) {
  const std::regex wanted(pattern);
  std::vector<Path> cases;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(root, missing)) {
    if (fs::exists(entry.path() / "model.onnx") &&
        std::regex_match(entry.path().filename().string(), wanted)) {
      cases.push_back(entry.path());
    }
  }
  std::ranges::sort(cases);
  return cases;
}

Verdict RunCase(const Path& folder, const Setting& setting, Toolchain& toolchain) {
  StatusOr<Model> model = ImportOnnx(folder / "model.onnx");
  const Status refusal = model.status();
  size_t kept = 0;
  while (fs::exists(DataFile(folder, "input", kept))) ++kept;
  Status reason = refusal;
  for (++kept; !model.ok() && kept-- > 0;) {
    model = ImportFrozen(folder, kept);
    if (Message(reason).find("must be known when compiling") != std::string::npos)
      reason = model.status();
  }
  if (!model.ok()) {
    return {absl::IsInvalidArgument(refusal) ? Verdict::Kind::kRefused : Verdict::Kind::kWrong,
            Message(reason)};
  }
  const Status status = Check(folder, std::move(model->graph), setting, toolchain);
  if (!status.ok()) return {Verdict::Kind::kWrong, Message(status)};
  return {refusal.ok() ? Verdict::Kind::kPassed : Verdict::Kind::kPassedFrozen};
}

}  // namespace hone
