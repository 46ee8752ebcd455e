#include "cli/subject.h"

#include "base/text.h"
#include "compiler/onnx/import.h"
#include "compiler/program/spec.h"
#include "compiler/target/host.h"
#include "compiler/wire/task.h"
#include "compiler/wire/wire.h"
#include "db/export.h"
#include "server/query.h"

namespace hone {
namespace {

// As in tvmc, and in the order of Api.
constexpr std::array kLocalDevices = {"cpu", "cuda", "cl"};

Api ApiOfDevice(const std::string& device) {
  return static_cast<Api>(std::ranges::find(kLocalDevices, device) - kLocalDevices.begin());
}

// This machine or its GPU, with the instruction set that --target names if it can run that. Unless
// --device asks for this machine, the CPU stands in for a GPU that is not there.
StatusOr<Setting> LocalSetting(const Options& options) {
  HONE_ASSIGN_OR_RETURN(const TargetRequest wanted, ParseTarget(options.target));
  HONE_RETURN_IF_ERROR(CheckGpuNumber(wanted.api, options.gpu));
  HONE_ASSIGN_OR_RETURN(Host host, ProbeHost(options.cores));
  if (wanted.api != Api::kCpu && !NamesDevice(options)) {
    StatusOr<Host> gpu = ProbeGpu(wanted.api, options.gpu);
    if (!gpu.ok() && (NamesThisMachine(options) || options.gpu != 0)) return gpu.status();
    host = std::move(gpu).value_or(host);
  }
  const Status narrowed = Narrow(host, wanted);
  if (NamesThisMachine(options)) HONE_RETURN_IF_ERROR(narrowed);
  return Setting{host.target, host.threads};
}

Status NameLayers(const Program& program, proto::BestReply& reply) {
  const std::vector<Task> tasks = ExtractTasks(program, {});
  if (reply.tasks_size() != std::ssize(tasks))
    return Failure("the server's answer does not fit the model");
  for (int index = 0; index < reply.tasks_size(); ++index) {
    for (const int step : tasks[index].steps)
      reply.mutable_tasks(index)->add_layers(Utf8(program.steps[step].name));
  }
  return OkStatus();
}

}  // namespace

Status ApplyMachineFlags(Options& options) {
  if (!options.precision.empty())
    HONE_RETURN_IF_ERROR(Annotate(ParsePrecision(options.precision).status(), "--precision"));
  HONE_ASSIGN_OR_RETURN(const TargetRequest wanted, ParseTarget(options.target));
  if (NamesThisMachine(options)) {
    const Api api = ApiOfDevice(options.device);
    if (options.target.empty() && api != Api::kCpu) {
      options.target = Name(api);
    } else if (wanted.api != api) {
      return BadInput("--device {} does not run --target '{}'", options.device, options.target);
    }
  }
  const bool gpu = wanted.api != Api::kCpu || options.device == "cuda" || options.device == "cl";
  if (gpu && options.threads > 1) return BadInput("--threads is for CPUs, and not for a GPU");
  if (options.gpu != 0 && NamesDevice(options))
    return BadInput("--gpu is for this machine; a remote device's GPU is its worker's to choose");
  if (options.cores.empty()) return OkStatus();
  if (NamesDevice(options))
    return BadInput(
        "--cores is for this machine; a remote device's cores are its worker's to choose");
  return RestrictToCores(options.cores);
}

bool NamesThisMachine(const Options& options) {
  return std::ranges::count(kLocalDevices, options.device) > 0;
}

bool NamesDevice(const Options& options) {
  return !options.device.empty() && !NamesThisMachine(options);
}

StatusOr<Options> OnThisMachine(Options options) {
  HONE_ASSIGN_OR_RETURN(const TargetRequest wanted, ParseTarget(options.target));
  options.device = kLocalDevices.at(static_cast<size_t>(wanted.api));
  return options;
}

StatusOr<Client> Connect(const Options& options) {
  if (options.server.empty())
    return BadInput("this needs a server: give --server with an access file, or set HONE_SERVER");
  return Client::Open(options.server, options.rpc_tracker);
}

proto::Placement PlacementOf(const Options& options) {
  proto::Placement placement;
  if (NamesDevice(options)) placement.set_device(Utf8(options.device));
  placement.set_target(Utf8(options.target));
  placement.set_threads(options.threads);
  return placement;
}

StatusOr<ConvSpec> ReadGraph(const Options& options, bool quiet) {
  if (options.model.empty() == options.conv2d.empty())
    return BadInput("give either a model file or --conv2d SPEC");
  if (!options.conv2d.empty()) {
    if (!options.input_shapes.empty()) return BadInput("--input-shapes does not apply to --conv2d");
    return ParseConvSpec(options.conv2d);
  }
  HONE_ASSIGN_OR_RETURN(const InputShapes shapes, ParseInputShapes(options.input_shapes));
  HONE_ASSIGN_OR_RETURN(Model model, ImportOnnx(options.model, shapes));
  if (!quiet) std::ranges::for_each(model.notices, Notice);
  return ConvSpec{std::move(model.graph), std::nullopt};
}

StatusOr<Subject> LoadSubject(const Options& options, const PassObserver& observe) {
  HONE_ASSIGN_OR_RETURN(ConvSpec source, ReadGraph(options));
  Optimize(source.graph, observe);
  if (options.requantize == "fixed") UseFixedPoint(source.graph);
  Subject subject = {Lower(source.graph), PlacementOf(options)};
  ApplyPrecision(subject.program, ParsePrecision(options.precision).value_or(source.precision));
  if (source.cold_weights) subject.placement.set_cold_weights(*source.cold_weights);
  return subject;
}

StatusOr<Records> Records::Open(const Options& options) {
  Records records;
  const bool wanted = !options.no_records || NamesDevice(options);
  std::error_code unknown;
  if (wanted && options.tuning_records.empty() && !options.server.empty()) {
    HONE_ASSIGN_OR_RETURN(records.client_, Connect(options));
    records.name_ = "the server at " + records.client_->address();
  } else if (wanted &&
             (!options.tuning_records.empty() || std::filesystem::exists(kDefaultLog, unknown))) {
    records.named_ = !options.tuning_records.empty();
    records.name_ = Utf8(records.named_ ? options.tuning_records : kDefaultLog);
    HONE_ASSIGN_OR_RETURN(records.log_,
                          OpenRecords(records.named_ ? options.tuning_records : kDefaultLog));
  } else {
    HONE_ASSIGN_OR_RETURN(records.log_, Log::InMemory());
  }
  return records;
}

StatusOr<proto::BestReply> Records::Ask(const proto::BestRequest& request) {
  if (client_) return client_->Call(&proto::Records::Stub::Best, request);
  if (request.has_job() || !log_)
    return BadInput("--job needs a server: give --server, and no --tuning-records");
  return FindBest(*log_, request);
}

StatusOr<proto::BestReply> Records::Best(const Options& options, const Subject* subject) {
  proto::BestRequest request;
  *request.mutable_placement() = subject != nullptr ? subject->placement : PlacementOf(options);
  HONE_ASSIGN_OR_RETURN(const Setting local, LocalSetting(options));
  *request.mutable_fallback() = ToProto(local);
  if (NamesThisMachine(options)) request.mutable_placement()->set_device(local.target.key());
  request.set_records_from(Utf8(options.records_from));
  if (!options.job.empty()) request.set_job(Utf8(options.job));
  if (subject == nullptr) return Ask(request);

  *request.mutable_program() = ToProto(subject->program);
  HONE_ASSIGN_OR_RETURN(proto::BestReply reply, Ask(request));
  if (options.no_records && !name_.empty()) {
    *request.mutable_fallback() = reply.setting();
    request.mutable_placement()->set_device(reply.setting().device_class().key());
    HONE_ASSIGN_OR_RETURN(Log empty, Log::InMemory());
    HONE_ASSIGN_OR_RETURN(reply, FindBest(empty, request));
    name_.clear();
  }
  HONE_RETURN_IF_ERROR(NameLayers(subject->program, reply));
  for (proto::TaskReport& task : *reply.mutable_tasks()) {
    if (name_.empty()) task.set_note("no tuning records");
  }
  return reply;
}

StatusOr<proto::Selection> Records::Export(const proto::Placement& placement) {
  proto::ExportRequest request;
  *request.mutable_placement() = placement;
  if (client_) return client_->Call(&proto::Records::Stub::Export, request);
  if (name_.empty() || !log_)
    return BadInput("there is no {} here; give --tuning-records or --server", kDefaultLog);
  return SelectForExport(*log_, placement);
}

}  // namespace hone
