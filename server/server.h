#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/support/status.h>

#include <memory>

#include "db/log.h"

namespace hone {

// The gRPC services over a log. It opens no port: callers reach it inside this process.
class Server {
 public:
  // `log` must outlive the server, and nothing else may use it meanwhile.
  explicit Server(Log& log);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  // Ends the calls in flight.
  ~Server();

  std::shared_ptr<grpc::Channel> Connect();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// Both libraries number their codes alike, so bad input stays bad input across a call.
Status FromRpc(const grpc::Status& status);

}  // namespace hone
