// The gRPC services: each admits its caller, and hands the call on.
#pragma once

#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/auth_metadata_processor.h>

#include <memory>
#include <vector>

#include "server/coordinator.h"
#include "server/gate.h"

namespace hone {

struct Backend {
  Coordinator& coordinator;
  ServerState& state;
  // Null inside one process, where every call is allowed.
  Gate* gate;
  Path log;
  // An invitation's address and certificate.
  proto::AccessFile access;
};

// `backend` must outlive them.
std::vector<std::unique_ptr<grpc::Service>> MakeServices(const Backend& backend);

// Turns away calls without a valid credential before their messages are read. It also covers the
// services that gRPC adds, such as reflection.
std::shared_ptr<grpc::AuthMetadataProcessor> MakeDoorman(Gate& gate);

}  // namespace hone
