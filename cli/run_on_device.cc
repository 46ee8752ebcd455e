#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "cli/build.h"
#include "cli/execution.h"
#include "cli/module_file.h"
#include "cli/subject.h"
#include "compiler/wire/wire.h"

namespace hone {
namespace {

proto::RunPart::Header HeaderFor(const Options& options, const Scheduled& scheduled) {
  proto::RunPart::Header header;
  header.set_device(Utf8(options.device));
  *header.mutable_setting() = ToProto(scheduled.setting);
  proto::Lease::Run* work = header.mutable_work();
  *work->mutable_program() = ToProto(scheduled.program);
  const auto& [schedules, chains] = scheduled.schedules;
  for (const Step& step : scheduled.program.steps) {
    const auto chosen = schedules.find(WorkloadKey(step.workload));
    work->mutable_variant()->add_schedules(chosen == schedules.end() ? ""
                                                                     : ToString(chosen->second));
  }
  if (chains) *work->mutable_variant()->mutable_chains() = ToProto(*chains);
  work->set_timed_runs(static_cast<int>(
      std::min<int64_t>(int64_t{TimedRepeats(options)} * options.number, INT32_MAX)));
  work->set_profiled_runs(ProfiledRuns(options));
  return header;
}

StatusOr<proto::RunResult> Send(Client& client, const proto::RunPart::Header& header,
                                const Program& program) {
  proto::Jobs::Stub jobs(client.channel());
  const auto context = client.Context();
  proto::RunResult result;
  const auto writer = jobs.Run(context.get(), &result);
  proto::RunPart part;
  *part.mutable_header() = header;
  bool open = writer->Write(part);
  part.Clear();
  for (const Buffer& buffer : program.buffers) {
    const std::string_view bytes = buffer.data ? std::string_view(buffer.data->bytes()) : "";
    for (size_t done = 0; open && done < bytes.size(); done += kChunkBytes) {
      part.set_data(std::string(bytes.substr(done, kChunkBytes)));
      open = writer->Write(part);
    }
  }
  writer->WritesDone();
  HONE_RETURN_IF_ERROR(client.Explain(writer->Finish()));
  return result;
}

// The port's type, with the extent along its bounded axis that `bytes` can hold.
TensorType RealType(const Port& port, const std::string& bytes) {
  TensorType type = {port.type.dtype, port.type.shape};
  if (port.type.bounded_axis && type.bytes() > std::ssize(bytes)) {
    int64_t& extent = type.shape[*port.type.bounded_axis];
    extent = std::ssize(bytes) / (type.bytes() / extent);
  }
  return type;
}

StatusOr<Execution> Read(const Options& options, const Program& program,
                         const proto::RunResult& result) {
  if (const int failed = result.failed_control();
      result.has_failed_control() && failed >= 0 && failed < std::ssize(program.controls)) {
    return BadInput("{}", program.controls[failed].message);
  }
  const auto has_size = [](const std::string& bytes, const Port& port) {
    return std::ssize(bytes) == RealType(port, bytes).bytes();
  };
  const auto has_step = [&](const auto& kernel) {
    return kernel.step() >= 0 && kernel.steps() > 0 &&
           kernel.steps() <= std::ssize(program.steps) - kernel.step();
  };
  if (!std::ranges::equal(result.outputs(), program.outputs, has_size) ||
      !std::ranges::all_of(result.kernels(), has_step) ||
      result.seconds_size() != int64_t{TimedRepeats(options)} * options.number) {
    return Failure("the worker's answer does not fit the model");
  }
  Execution execution;
  for (int index = 0; index < result.outputs_size(); ++index)
    execution.outputs.emplace_back(RealType(program.outputs[index], result.outputs(index)),
                                   result.outputs(index));
  for (auto first = result.seconds().begin(); first != result.seconds().end();
       first += options.number) {
    execution.seconds.push_back(std::accumulate(first, first + options.number, 0.0) /
                                options.number);
  }
  for (const proto::RunResult::Kernel& kernel : result.kernels()) {
    execution.kernels.push_back(KernelRow(CallName(program, kernel.step(), kernel.steps()),
                                          kernel.workload(), kernel.schedule(), kernel.flops(),
                                          kernel.seconds()));
  }
  return execution;
}

}  // namespace

StatusOr<Runnable> PrepareOnDevice(const Options& options) {
  HONE_ASSIGN_OR_RETURN(const bool compiled, IsModuleFile(options.model));
  if (compiled)
    return BadInput(
        "a worker runs only code that it has generated itself; give --device the ONNX file, not {}",
        options.model);
  HONE_ASSIGN_OR_RETURN(Client client, Connect(options));
  HONE_ASSIGN_OR_RETURN(Scheduled scheduled, ScheduleModel(options));
  std::ranges::for_each(DescribeTuning(scheduled.report), Notice);
  Runnable runnable = {{}, {}, scheduled.setting.threads, nullptr, scheduled.program.precision()};
  for (const Port& port : scheduled.program.inputs)
    runnable.inputs.push_back({port.name, port.type});
  for (const Port& port : scheduled.program.outputs) runnable.output_names.push_back(port.name);
  runnable.run = [&options, client, header = HeaderFor(options, scheduled),
                  program = std::move(scheduled.program)](
                     const std::vector<Tensor>& inputs) mutable -> StatusOr<Execution> {
    for (size_t index = 0; index < inputs.size(); ++index)
      program.buffers[program.inputs[index].buffer].data = inputs[index];
    HONE_ASSIGN_OR_RETURN(const proto::RunResult result, Send(client, header, program));
    HONE_ASSIGN_OR_RETURN(Execution execution, Read(options, program, result));
    execution.on_gpu = header.setting().device_class().has_gpu();
    return execution;
  };
  return runnable;
}

}  // namespace hone
