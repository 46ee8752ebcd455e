// Between the compiler's values and their messages. Reading checks everything, because messages
// come from other machines and from files.
#pragma once

#include "compiler/program/chain.h"
#include "compiler/target/target.h"
#include "compiler/templates/templates.h"
#include "proto/lease.pb.h"

namespace hone {

proto::Workload ToProto(const Workload& workload);
StatusOr<Workload> FromProto(const proto::Workload& message);

// Names and data are left behind.
proto::Program ToProto(const Program& program);
StatusOr<Program> FromProto(const proto::Program& message);

// PrepareForChains checks these against a program.
proto::Chains ToProto(const std::vector<Chain>& chains);
std::vector<Chain> FromProto(const proto::Chains& message);

proto::DeviceClass ToProto(const Target& target);
StatusOr<Target> FromProto(const proto::DeviceClass& message);

proto::Setting ToProto(const Setting& setting);
StatusOr<Setting> FromProto(const proto::Setting& message);

}  // namespace hone
