#include "server/gate.h"

#include <algorithm>

#include "base/ids.h"
#include "net/access_file.h"

namespace hone {
namespace {

struct Limits {
  double calls_per_second;
  int calls_at_once;
};

// A whole farm may share one worker credential.
constexpr Limits kWorkerLimits = {5000, 128};
constexpr Limits kClientLimits = {500, 32};
constexpr double kBurstSeconds = 2;

Status Revoked() {
  return absl::UnauthenticatedError(
      "revoked: the server does not accept this credential; ask its admin for a new invitation");
}

}  // namespace

Status Gate::Pass::Check() const {
  return revoked_ != nullptr && *revoked_ ? Revoked() : OkStatus();
}

StatusOr<std::unique_ptr<Gate>> Gate::Create(ServerState& state, std::function<double()> clock) {
  std::unique_ptr<Gate> gate(new Gate(state, std::move(clock)));
  HONE_ASSIGN_OR_RETURN(const auto holders, state.Credentials());
  for (const auto& [hash, holder] : holders) gate->Add(hash, holder);
  return gate;
}

void Gate::Add(const std::string& hash, const proto::Invitation& holder) {
  (accounts_[hash] = std::make_shared<Account>())->holder = holder;
}

void Gate::Drop(const std::string& name) {
  std::erase_if(accounts_, [&](const auto& entry) {
    if (entry.second->holder.name() == name) entry.second->revoked = true;
    return entry.second->revoked.load();
  });
}

Status Gate::Authenticate(const std::string& credential) {
  if (credential.empty()) return absl::UnauthenticatedError("the call has no credential");
  const std::string hash = Fingerprint(credential);
  const std::scoped_lock lock(mutex_);
  return accounts_.contains(hash) ? OkStatus() : Revoked();
}

StatusOr<Gate::Pass> Gate::Admit(const std::string& credential, proto::Role needed) {
  const std::string hash = Fingerprint(credential);
  const std::scoped_lock lock(mutex_);
  const auto found = accounts_.find(hash);
  if (found == accounts_.end()) return Revoked();
  const std::shared_ptr<Account>& account = found->second;
  const proto::Role role = account->holder.role();
  const Limits& limits = role == proto::WORKER ? kWorkerLimits : kClientLimits;
  const double now = clock_();
  account->spent = std::max(0.0, account->spent - (now - std::exchange(account->counted_at, now)) *
                                                      limits.calls_per_second);
  if (account->spent >= kBurstSeconds * limits.calls_per_second ||
      account->calls >= limits.calls_at_once) {
    return absl::ResourceExhaustedError(
        fmt::format("'{}' is over its limit of {} calls a second or {} at once",
                    account->holder.name(), limits.calls_per_second, limits.calls_at_once));
  }
  ++account->spent;
  if (needed == proto::WORKER ? role != needed : role < needed) {
    return absl::PermissionDeniedError(
        fmt::format("this needs the {} role, and '{}' has the {} role", RoleName(needed),
                    account->holder.name(), RoleName(role)));
  }
  ++account->calls;
  Pass pass;
  pass.identity_.set_name(account->holder.name());
  pass.identity_.set_role(role);
  pass.revoked_ = {account, &account->revoked};
  pass.slot_ = {nullptr, [account](void*) { --account->calls; }};
  return pass;
}

StatusOr<std::string> Gate::Invite(const proto::Invitation& invitation, bool replace) {
  HONE_RETURN_IF_ERROR(CheckName(invitation.name(), "a name"));
  if (invitation.role() < proto::WORKER || invitation.role() > proto::ADMIN)
    return BadInput("the invitation has no role");
  const std::scoped_lock lock(mutex_);
  const auto same_name = [&](const auto& entry) {
    return entry.second->holder.name() == invitation.name();
  };
  if (!replace && std::ranges::any_of(accounts_, same_name)) {
    return BadInput("'{}' has been invited already; revoke it first, or choose another name",
                    invitation.name());
  }
  std::string credential = NewId() + NewId();
  HONE_RETURN_IF_ERROR(state_.PutCredential(Fingerprint(credential), invitation));
  Drop(invitation.name());
  Add(Fingerprint(credential), invitation);
  return credential;
}

Status Gate::Revoke(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  bool another_admin = false;
  for (const auto& [hash, account] : accounts_) {
    names.push_back(account->holder.name());
    another_admin =
        another_admin || (account->holder.role() == proto::ADMIN && names.back() != name);
  }
  std::ranges::sort(names);
  if (!std::ranges::binary_search(names, name)) {
    return BadInput("nobody is named '{}'; the names are {}", name.substr(0, 64),
                    fmt::join(names, ", "));
  }
  if (!another_admin) return BadInput("'{}' is the last admin; invite another first", name);
  HONE_RETURN_IF_ERROR(state_.RemoveCredential(name));
  Drop(name);
  return OkStatus();
}

}  // namespace hone
