#include "server/server.h"

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "proto/service.grpc.pb.h"
#include "server/coordinator.h"

namespace hone {
namespace {

constexpr double kWaitSeconds = 1;
// A program of a hundred thousand layers.
constexpr int kMaxMessageBytes = 64 << 20;

grpc::Status ToRpc(const Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), Message(status)};
}

class JobsService final : public proto::Jobs::Service {
 public:
  explicit JobsService(Coordinator& coordinator) : coordinator_(coordinator) {}

  grpc::Status Submit(grpc::ServerContext* /*context*/, const proto::JobRequest* request,
                      proto::JobId* reply) override {
    const StatusOr<std::string> id = coordinator_.Submit(*request);
    if (id.ok()) reply->set_id(*id);
    return ToRpc(id.status());
  }

  grpc::Status Watch(grpc::ServerContext* context, const proto::JobId* request,
                     grpc::ServerWriter<proto::Progress>* writer) override {
    for (int64_t version = -1; !context->IsCancelled();) {
      const StatusOr<proto::Progress> progress =
          coordinator_.Await(request->id(), version, kWaitSeconds);
      if (!progress.ok()) return ToRpc(progress.status());
      if (!writer->Write(*progress) || progress->state() >= proto::Progress::FINISHED) break;
    }
    return grpc::Status::OK;
  }

  grpc::Status Cancel(grpc::ServerContext* /*context*/, const proto::JobId* request,
                      proto::Progress* reply) override {
    const StatusOr<proto::Progress> progress = coordinator_.Cancel(request->id());
    if (progress.ok()) *reply = *progress;
    return ToRpc(progress.status());
  }

 private:
  Coordinator& coordinator_;
};

class FarmService final : public proto::Farm::Service {
 public:
  explicit FarmService(Coordinator& coordinator) : coordinator_(coordinator) {}

  grpc::Status Sync(grpc::ServerContext* /*context*/, const proto::WorkerState* request,
                    proto::Assignment* reply) override {
    *reply = coordinator_.Sync(*request, kWaitSeconds);
    return grpc::Status::OK;
  }

 private:
  Coordinator& coordinator_;
};

}  // namespace

struct Server::Parts {
  explicit Parts(Log& log) : coordinator(log, Coordinator::SystemClock()) {}

  Coordinator coordinator;
  JobsService jobs{coordinator};
  FarmService farm{coordinator};
  std::unique_ptr<grpc::Server> server;
};

Server::Server(Log& log) : parts_(std::make_unique<Parts>(log)) {
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.RegisterService(&parts_->jobs).RegisterService(&parts_->farm);
  parts_->server = builder.BuildAndStart();
  HONE_CHECK(parts_->server != nullptr);
}

Server::~Server() {
  parts_->coordinator.Close();
  parts_->server->Shutdown(std::chrono::system_clock::now());
}

std::shared_ptr<grpc::Channel> Server::Connect() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  return parts_->server->InProcessChannel(arguments);
}

Status FromRpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace hone
