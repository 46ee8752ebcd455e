#pragma once

#include <functional>
#include <memory>
#include <string>

#include "net/client.h"

namespace hone {

// Raises this process's limit on open files as far as it may go.
void AllowManyConnections();

class Server {
 public:
  struct Options {
    // Holds hone.db, server.db, the key pair and admin.access. One server uses it at a time.
    Path state;
    // Port 0 takes any that is free.
    std::string listen = "127.0.0.1:9190";
    // The address that access files get, if it is not `listen`.
    std::string advertise = {};
    double lease_timeout_seconds = 15;
    std::function<void(const std::string&)> report = nullptr;
  };

  static StatusOr<std::unique_ptr<Server>> Listen(const Options& options);
  // Opens no port and asks for no credential. Its jobs end with it.
  static StatusOr<std::unique_ptr<Server>> InProcess(const Path& log);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  // Ends the calls in flight.
  ~Server();

  // For one that is in this process.
  Client Connect();
  // For one that listens.
  const std::string& listening_on() const;
  const std::string& advertised() const;
  static Path AdminAccess(const Path& state) { return state / "admin.access"; }

 private:
  struct Parts;
  explicit Server(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace hone
