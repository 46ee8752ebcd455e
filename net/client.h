#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <memory>
#include <optional>
#include <string>

#include "base/file.h"
#include "proto/service.grpc.pb.h"

namespace hone {

// Raise it when an older peer would misread a message.
inline constexpr const char* kProtocolVersion = "1";
inline constexpr int kMaxMessageBytes = 64 << 20;
inline constexpr size_t kChunkBytes = size_t{1} << 20;

// Both libraries number their codes alike, so bad input stays bad input across a call.
grpc::Status ToRpc(const Status& status);

// Keeps gRPC's own messages off standard error, and a closed socket from ending the process.
void PrepareForNetworking();

// A connection to a server. For one thread at a time.
class Client {
 public:
  // `address` overrides the file's, unless it is empty.
  static StatusOr<Client> Open(const Path& access_file, const std::string& address = "");
  explicit Client(proto::AccessFile access) : access_(std::move(access)) {}
  // To a server in this process.
  explicit Client(std::shared_ptr<grpc::Channel> channel) : channel_(std::move(channel)) {}

  // On a connection of its own, so that neither waits behind the other's data.
  Client Another() const { return access_ ? Client(*access_) : *this; }

  bool remote() const { return access_.has_value(); }
  std::string address() const { return access_ ? access_->address() : "this process"; }

  template <typename Stub, typename Request, typename Reply>
  StatusOr<Reply> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
                       const Request& request, double timeout = 60) {
    Stub stub(channel());
    Reply reply;
    HONE_RETURN_IF_ERROR(Explain((stub.*method)(Context(timeout).get(), request, &reply)));
    return reply;
  }

  // For streams. A timeout of 0 is none.
  const std::shared_ptr<grpc::Channel>& channel();
  std::unique_ptr<grpc::ClientContext> Context(double timeout = 0) const;
  // A failed connection becomes Unavailable, with its cause, and the next call makes a new one.
  Status Explain(const grpc::Status& status);

 private:
  std::optional<proto::AccessFile> access_;
  std::shared_ptr<grpc::Channel> channel_;
};

// Whether a later call may succeed where this one failed.
bool IsTransient(const Status& status);

// Waits that double up to a limit, with jitter so that workers do not return all at once.
class Backoff {
 public:
  explicit Backoff(double longest) : longest_(longest) {}

  double Next();
  void Reset() { failures_ = 0; }

 private:
  double longest_;
  int failures_ = 0;
};

}  // namespace hone
