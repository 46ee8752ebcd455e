#include "worker/worker.h"

#include <limits>

#include "base/ids.h"
#include "base/numbers.h"
#include "compiler/wire/wire.h"
#include "proto/service.grpc.pb.h"

namespace hone {

Status Worker::Measure(const proto::Lease& lease, proto::LeaseResult& result) {
  HONE_ASSIGN_OR_RETURN(const Setting setting, FromProto(lease.setting()));
  if (setting.target.key() != target_.key())
    return BadInput("the lease is for another class of device");
  const double stop_at = lease.seconds_left() > 0 ? MonotonicSeconds() + lease.seconds_left()
                                                  : std::numeric_limits<double>::infinity();
  if (lease.has_models())
    return MeasureModels(equipment_, setting, lease.models(), stop_at, result);
  return MeasureTrials(equipment_, checkers_, setting, lease.trials(), stop_at, result);
}

proto::LeaseResult Worker::Execute(const proto::Lease& lease) {
  proto::LeaseResult result;
  if (const Status status = Measure(lease, result); !status.ok()) {
    result.Clear();
    result.set_error(Message(status));
  }
  result.set_lease(lease.id());
  proto::Provenance* provenance = result.mutable_provenance();
  provenance->set_generator_version(kGeneratorVersion);
  provenance->set_compiler(equipment_.toolchain.version());
  provenance->set_flags(fmt::format("{} {}", fmt::join(CommonFlags(), " "),
                                    fmt::join(KernelFlags(*target_.isa), " ")));
  return result;
}

Status Worker::Serve(const std::shared_ptr<grpc::Channel>& channel) {
  const std::unique_ptr<proto::Farm::Stub> farm = proto::Farm::NewStub(channel);
  proto::WorkerState state;
  state.set_worker(NewId());
  state.set_device_class(target_.key());
  while (!stopped()) {
    grpc::ClientContext context;
    proto::Assignment assignment;
    if (const grpc::Status status = farm->Sync(&context, state, &assignment); !status.ok()) {
      return stopped() ? OkStatus() : Failure("the server: {}", status.error_message());
    }
    state.clear_result();
    if (assignment.has_lease()) *state.mutable_result() = Execute(assignment.lease());
  }
  return OkStatus();
}

}  // namespace hone
