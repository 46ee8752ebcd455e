#include "worker/worker.h"

#include <malloc.h>
#include <unistd.h>

#include <limits>

#include "base/ids.h"
#include "base/numbers.h"
#include "base/text.h"
#include "compiler/module/library_source.h"
#include "compiler/program/spec.h"
#include "compiler/wire/task.h"
#include "compiler/wire/wire.h"

namespace hone {
namespace {

std::string HostName() {
  std::array<char, 256> name = {};
  gethostname(name.data(), name.size() - 1);
  return Printable(name.data());
}

}  // namespace

Worker::Worker(Equipment equipment, const std::string& key) : equipment_(std::move(equipment)) {
  const Host& device = equipment_.device;
  info_.set_id(NewId());
  info_.set_host(HostName());
  info_.set_key(key);
  *info_.mutable_device_class() = ToProto(device.target);
  info_.set_threads(device.threads);
  info_.set_machine(device.id.empty() ? info_.id() : device.id);
  info_.set_build_machine(ProbeHost().value_or(device).id);
  info_.set_compiler(Printable(equipment_.kernel_compiler));
  info_.mutable_features()->Assign(device.features.begin(), device.features.end());
  info_.set_generator_version(kGeneratorVersion);
}

StatusOr<Worker> Worker::Create(const DeviceOptions& options, const std::string& key) {
  HONE_ASSIGN_OR_RETURN(Equipment equipment, Equipment::Create(options));
  Worker worker(std::move(equipment), key);
  HONE_RETURN_IF_ERROR(worker.SelfTest());
  return worker;
}

Status Worker::SelfTest() {
  const Setting setting = {equipment_.device.target, equipment_.device.threads};
  const Program program =
      Lower(ParseConvSpec("c=9,h=6,w=7,k=19,kernel=3,pad=1,epilogue=bias+relu").value().graph);
  proto::Lease lease;
  *lease.mutable_setting() = ToProto(setting);
  proto::Lease::Trials* work = lease.mutable_trials();
  *work->mutable_workload() = ExtractTasks(program, setting)[0].key.workload();
  const bool gpu = setting.target.isa->gpu();
  work->set_default_schedule(gpu ? "gpu_direct:column_threads=4,row_threads=8,rows=2"
                                 : "direct:blocks=2,input=1,rows=2");
  work->set_holder(work->default_schedule());
  work->add_candidates(gpu ? "gpu_gemm:depth=8,rows=2" : "winograd:rows=2,tile_h=2,tile_w=2");
  proto::LeaseResult result = Execute(lease);
  if (!result.error().empty()) return Failure("the self-test failed: {}", result.error());
  *result.add_trials() = result.holder();
  for (const proto::Measurement& trial : result.trials()) {
    if (trial.outcome() != proto::OK)
      return Failure("the self-test failed: {}: {}", proto::Outcome_Name(trial.outcome()),
                     trial.reason());
  }
  return OkStatus();
}

Status Worker::Measure(const proto::Lease& lease, const DataSource& fetch,
                       proto::LeaseResult& result) {
  HONE_ASSIGN_OR_RETURN(const Setting setting, FromProto(lease.setting()));
  if (setting.target.key() != info_.device_class().key())
    return BadInput("the lease is for another class of device");
  const double stop_at = lease.seconds_left() > 0 ? MonotonicSeconds() + lease.seconds_left()
                                                  : std::numeric_limits<double>::infinity();
  try {
    if (lease.has_run())
      return RunModel(equipment_, setting, lease.run(), fetch, *result.mutable_run());
    if (lease.has_models())
      return MeasureModels(equipment_, setting, lease.models(), stop_at, result);
    return MeasureTrials(equipment_, checkers_, setting, lease.trials(), stop_at, result);
  } catch (const std::bad_alloc&) {
    Rest();
    return Failure("the worker is out of memory");
  }
}

proto::LeaseResult Worker::Execute(const proto::Lease& lease, const DataSource& fetch) {
  proto::LeaseResult result;
  if (const Status status = Measure(lease, fetch, result); !status.ok()) {
    result.Clear();
    result.set_error(Utf8(Message(status)));
  }
  result.set_lease(lease.id());
  proto::Provenance* provenance = result.mutable_provenance();
  provenance->set_generator_version(kGeneratorVersion);
  provenance->set_compiler(info_.compiler());
  const InstructionSet& isa = *equipment_.device.target.isa;
  std::vector<std::string> flags = KernelFlags(isa);
  if (!isa.gpu()) flags.insert(flags.begin(), CommonFlags().begin(), CommonFlags().end());
  provenance->set_flags(fmt::format("{}", fmt::join(flags, " ")));
  return result;
}

void Worker::Rest() {
  checkers_ = {};
  equipment_.runner.Stop();
  malloc_trim(0);
}

}  // namespace hone
