// Who may make which call, and how often. Thread-safe.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "db/server_state.h"

namespace hone {

class Gate {
 public:
  // A call that has been let in. It counts against its credential until it is destroyed.
  class Pass {
   public:
    const proto::Identity& identity() const { return identity_; }
    // An error once the credential has been revoked.
    Status Check() const;

   private:
    friend class Gate;
    proto::Identity identity_;
    std::shared_ptr<const std::atomic<bool>> revoked_;
    std::shared_ptr<void> slot_;
  };

  // `state` must outlive the gate.
  static StatusOr<std::unique_ptr<Gate>> Create(ServerState& state, std::function<double()> clock);

  Status Authenticate(const std::string& credential);
  // `needed` is the least role that may make the call, or none for any. A worker's calls are for
  // workers only, and no others are.
  StatusOr<Pass> Admit(const std::string& credential, proto::Role needed);

  // Returns the new credential.
  StatusOr<std::string> Invite(const proto::Invitation& invitation, bool replace = false);
  Status Revoke(const std::string& name);

 private:
  struct Account {
    proto::Invitation holder;
    std::atomic<bool> revoked = false;
    std::atomic<int> calls = 0;
    double spent = 0;  // Calls that the rate has not yet paid for.
    double counted_at = 0;
  };

  Gate(ServerState& state, std::function<double()> clock)
      : state_(state), clock_(std::move(clock)) {}
  void Add(const std::string& hash, const proto::Invitation& holder);
  void Drop(const std::string& name);

  ServerState& state_;
  const std::function<double()> clock_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Account>> accounts_;  // By the credential's hash.
};

}  // namespace hone
