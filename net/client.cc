#include "net/client.h"

#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <cmath>
#include <csignal>
#include <cstdlib>
#include <random>

#include "net/tls.h"

namespace hone {

grpc::Status ToRpc(const Status& status) {
  // The message travels in a header, which has a limit.
  constexpr size_t kMaxBytes = 2000;
  return {static_cast<grpc::StatusCode>(status.code()), Message(status).substr(0, kMaxBytes)};
}

void PrepareForNetworking() {
  std::signal(SIGPIPE, SIG_IGN);
  if (std::getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function([](gpr_log_func_args*) {});
}

StatusOr<Client> Client::Open(const Path& access_file, const std::string& address) {
  PrepareForNetworking();
  HONE_ASSIGN_OR_RETURN(proto::AccessFile access, ReadAccessFile(access_file));
  if (!address.empty()) {
    HONE_RETURN_IF_ERROR(Annotate(ParseAddress(address).status(), "--rpc-tracker"));
    access.set_address(address);
  }
  return Client(std::move(access));
}

const std::shared_ptr<grpc::Channel>& Client::channel() {
  if (channel_ != nullptr || !access_) return channel_;
  grpc::ChannelArguments arguments;
  arguments.SetSslTargetNameOverride(kServerName);
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // A shared pool would hand a dead connection to the next channel.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);  // Also the time allowed to connect.
  // Pings notice a dead peer during a stream, and keep a NAT's mapping alive.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 20000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  channel_ =
      grpc::CreateCustomChannel("dns:///" + access_->address(),
                                grpc::SslCredentials({access_->certificate(), "", ""}), arguments);
  return channel_;
}

std::unique_ptr<grpc::ClientContext> Client::Context(double timeout) const {
  auto context = std::make_unique<grpc::ClientContext>();
  context->AddMetadata("hone-protocol", kProtocolVersion);
  if (access_) context->AddMetadata("authorization", "Bearer " + access_->credential());
  if (timeout > 0)
    context->set_deadline(std::chrono::system_clock::now() +
                          std::chrono::milliseconds(std::llround(1e3 * timeout)));
  return context;
}

Status Client::Explain(const grpc::Status& status) {
  Status result(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  if (!access_) return result;
  if (absl::IsUnimplemented(result)) {
    return absl::FailedPreconditionError(
        fmt::format("version mismatch: the server at {} does not have this call", address()));
  }
  const bool broken = absl::IsUnavailable(result) || absl::IsDeadlineExceeded(result) ||
                      absl::IsInternal(result) || absl::IsUnknown(result) ||
                      absl::IsCancelled(result);
  if (!broken) return result;
  channel_.reset();
  HONE_RETURN_IF_ERROR(DiagnoseConnection(*access_));
  return Failure("the server at {}: {}", address(), status.error_message());
}

bool IsTransient(const Status& status) {
  return absl::IsUnavailable(status) || absl::IsResourceExhausted(status);
}

double Backoff::Next() {
  constexpr double kFirstSeconds = 0.2;
  std::random_device random;
  return std::min(longest_, std::ldexp(kFirstSeconds, std::min(failures_++, 20))) *
         std::uniform_real_distribution(0.5, 1.0)(random);
}

}  // namespace hone
