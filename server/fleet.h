// The workers that a server knows, and which machines are in use. Not thread-safe.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/status.h"
#include "proto/service.pb.h"

namespace hone {

// Refuses a state that is malformed, or from a worker of another version.
Status CheckWorkerState(const proto::WorkerState& state);

proto::DeviceKey DeviceKeyOf(const proto::WorkerInfo& info);

class Fleet {
 public:
  struct Held {
    proto::Lease lease;
    std::string job;  // Empty for a run.
    double issued;
    double charged;  // To the job's share, in advance.
  };

  struct Member {
    proto::WorkerInfo info;
    std::string credential;
    double last_seen = 0;
    bool lost = false;
    bool draining = false;
    bool throttled = false;
    std::string fault = {};
    double aside_until = 0;
    std::string aside_reason = {};
    int odd_batches = 0;
    int trials = 0;
    std::optional<Held> held = std::nullopt;

    // Whether it takes leases.
    bool Healthy(double now) const {
      return !lost && !draining && fault.empty() && now >= aside_until;
    }
    // Whether it can do work that is for `device` in `setting`.
    bool Serves(const std::string& device, const proto::Setting& setting) const;
    proto::DeviceList::Device Describe(double now) const;
  };

  // Workers are told apart by credential too, so that none can speak for another's.
  Member* Find(const std::string& credential, const std::string& id);
  StatusOr<Member*> Add(const std::string& credential, const proto::WorkerInfo& info);
  // It must hold no lease.
  void Remove(const Member& member);
  std::map<std::string, Member>& members() { return members_; }

  // Whether the member may start a lease now. If another worker on its machine is in the way, it
  // gets the next turn, provided that it keeps asking.
  bool TakeTurn(const Member& member, double now);
  void Hold(Member& member, Held held);
  Held Release(Member& member);
  // For a worker that does not know yet. Its machine stays taken until it has stopped, or `until`.
  Held Recall(Member& member, double until);
  void NoteStopped(const Member& member);

  // Notes how slow the member was beside its class. A few odd batches in a row set it aside for a
  // while, unless it is the last of its kind. Returns whether that has just happened.
  bool Judge(Member& member, double slowness, double now);

 private:
  struct Machine {
    int timing = 0;
    int building = 0;
    std::string next;         // The worker whose turn comes next.
    bool next_times = false;  // Or else it only compiles here, which others may do meanwhile.
    double asked = 0;
    std::string stopping;  // A worker that may still be running a recalled lease.
    double stopping_until = 0;
  };

  std::map<std::string, Member> members_;
  std::map<std::string, Machine> machines_;
};

}  // namespace hone
