#include "server/fleet.h"

#include <algorithm>

#include "compiler/wire/wire.h"
#include "net/access_file.h"

namespace hone {
namespace {

std::string KeyOf(const std::string& credential, const std::string& id) {
  return credential + "/" + id;
}

}  // namespace

Status CheckWorkerState(const proto::WorkerState& state) {
  constexpr size_t kMaxInfoBytes = 2048;
  constexpr size_t kMaxText = 16384;
  const proto::WorkerInfo& info = state.info();
  if (info.generator_version() != kGeneratorVersion) {
    return absl::FailedPreconditionError(
        fmt::format("version mismatch: the worker has code generator {} and the server {}; install "
                    "the same release on both",
                    info.generator_version(), kGeneratorVersion));
  }
  if (info.ByteSizeLong() > kMaxInfoBytes ||
      std::max(state.fault().size(), state.result().error().size()) > kMaxText ||
      info.machine().empty() || info.threads() < 1 || info.threads() > kMaxThreads) {
    return BadInput("the worker's description of itself is malformed");
  }
  HONE_RETURN_IF_ERROR(CheckName(info.id(), "a worker's id"));
  if (!info.key().empty()) HONE_RETURN_IF_ERROR(CheckName(info.key(), "a worker's key"));
  return FromProto(info.device_class()).status();
}

proto::DeviceKey DeviceKeyOf(const proto::WorkerInfo& info) {
  proto::DeviceKey key;
  key.set_key(info.key());
  key.set_device_class(info.device_class().key());
  key.set_threads(info.threads());
  return key;
}

bool Fleet::Member::Serves(const std::string& device, const proto::Setting& setting) const {
  const std::string& own_class = info.device_class().key();
  return own_class == setting.device_class().key() && info.threads() >= setting.threads() &&
         (device.empty() || device == info.key() || device == own_class);
}

proto::DeviceList::Device Fleet::Member::Describe(double now) const {
  proto::DeviceList::Device device;
  *device.mutable_info() = info;
  device.set_credential(credential);
  device.set_trials(trials);
  if (held) device.set_job(held->job);
  const auto set = [&](const char* state, const std::string& note) {
    device.set_state(state);
    device.set_note(note);
  };
  if (lost) {
    set("lost", fmt::format("silent for {:.0f} s", now - last_seen));
  } else if (!fault.empty()) {
    set("faulty", fault);
  } else if (now < aside_until) {
    set("set aside", aside_reason);
  } else {
    set(draining ? "draining" : (held ? "busy" : "idle"),
        throttled ? "its clock is throttled" : "");
  }
  return device;
}

Fleet::Member* Fleet::Find(const std::string& credential, const std::string& id) {
  const auto found = members_.find(KeyOf(credential, id));
  return found == members_.end() ? nullptr : &found->second;
}

StatusOr<Fleet::Member*> Fleet::Add(const std::string& credential, const proto::WorkerInfo& info) {
  constexpr size_t kMaxWorkers = 10000;
  if (members_.size() >= kMaxWorkers)
    std::erase_if(members_, [](const auto& entry) { return entry.second.lost; });
  if (members_.size() >= kMaxWorkers) {
    return absl::ResourceExhaustedError(
        fmt::format("the server has its limit of {} workers", kMaxWorkers));
  }
  return &(members_[KeyOf(credential, info.id())] = {info, credential});
}

void Fleet::Remove(const Member& member) {
  HONE_CHECK(!member.held);
  for (const std::string& id : {member.info.machine(), member.info.build_machine()}) {
    const auto machine = machines_.find(id);
    if (machine != machines_.end() && machine->second.timing + machine->second.building == 0 &&
        machine->second.stopping.empty())
      machines_.erase(machine);
  }
  members_.erase(KeyOf(member.credential, member.info.id()));
}

// Timing needs a machine to itself. Compiling for other devices only must not overlap with timing.
bool Fleet::TakeTurn(const Member& member, double now) {
  constexpr double kTurnKeptSeconds = 1;
  const std::string& id = member.info.id();
  Machine& device = machines_[member.info.machine()];
  Machine& builder = machines_[member.info.build_machine().empty() ? member.info.machine()
                                                                   : member.info.build_machine()];
  const auto promised = [&](const Machine& machine) {
    return !machine.next.empty() && machine.next != id && now < machine.asked + kTurnKeptSeconds;
  };
  if (promised(device) || (promised(builder) && builder.next_times)) return false;
  const bool free = device.timing + device.building + builder.timing == 0 &&
                    now >= std::max(device.stopping_until, builder.stopping_until);
  for (Machine* machine : {&device, &builder}) {
    machine->next = free ? "" : id;
    machine->next_times = machine == &device;
    machine->asked = now;
  }
  return free;
}

void Fleet::Hold(Member& member, Held held) {
  member.held = std::move(held);
  ++machines_[member.info.machine()].timing;
  ++machines_[member.info.build_machine()].building;
}

Fleet::Held Fleet::Release(Member& member) {
  HONE_CHECK(member.held.has_value());
  --machines_[member.info.machine()].timing;
  --machines_[member.info.build_machine()].building;
  Held held = *std::move(member.held);
  member.held.reset();
  return held;
}

Fleet::Held Fleet::Recall(Member& member, double until) {
  Machine& machine = machines_[member.info.machine()];
  machine.stopping = member.info.id();
  machine.stopping_until = until;
  return Release(member);
}

void Fleet::NoteStopped(const Member& member) {
  const auto machine = machines_.find(member.info.machine());
  if (machine == machines_.end() || machine->second.stopping != member.info.id()) return;
  machine->second.stopping.clear();
  machine->second.stopping_until = 0;
}

bool Fleet::Judge(Member& member, double slowness, double now) {
  constexpr double kTolerance = 1.4;
  constexpr int kOddBatches = 3;
  constexpr double kAsideSeconds = 600;
  member.odd_batches =
      slowness > kTolerance || slowness < 1 / kTolerance ? member.odd_batches + 1 : 0;
  const auto can_stand_in = [&](const auto& entry) {
    const Member& other = entry.second;
    return &other != &member && other.Healthy(now) && other.info.key() == member.info.key() &&
           other.info.device_class().key() == member.info.device_class().key();
  };
  if (member.odd_batches < kOddBatches || std::ranges::none_of(members_, can_stand_in))
    return false;
  member.odd_batches = 0;
  member.aside_until = now + kAsideSeconds;
  member.aside_reason = fmt::format(
      "its times are {:.1f}x those of its class; it is tried again after {:.0f} minutes", slowness,
      kAsideSeconds / 60);
  return true;
}

}  // namespace hone
