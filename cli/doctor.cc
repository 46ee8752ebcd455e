#include "base/version.h"
#include "cli/print.h"
#include "cli/subject.h"
#include "net/access_file.h"
#include "proto/report.pb.h"
#include "worker/worker.h"

namespace hone {
namespace {

StatusOr<std::string> CheckDevice(const Options& options) {
  HONE_ASSIGN_OR_RETURN(Worker worker,
                        Worker::Create({options.target, options.cores, options.launcher,
                                        options.cross_compiler, options.gpu},
                                       ""));
  const proto::WorkerInfo& info = worker.info();
  if (const auto& gpu = info.device_class().gpu(); info.device_class().has_gpu()) {
    return fmt::format("{}, {}, groups of {} threads and {} KiB; the self-test passes",
                       info.device_class().key(), Count(gpu.units(), "unit"), gpu.group_threads(),
                       gpu.local_bytes() / 1024);
  }
  return fmt::format("{}, {}, {}; the self-test passes", info.device_class().key(),
                     Count(info.threads(), "thread"), fmt::join(info.features(), " "));
}

StatusOr<std::string> CheckCompiler(const Options& options) {
  HONE_ASSIGN_OR_RETURN(const TargetRequest wanted, ParseTarget(options.target));
  StatusOr<Toolchain> toolchain = Toolchain::Create(options.cross_compiler, wanted.abi);
  HONE_RETURN_IF_ERROR(Annotate(toolchain.status(), "missing compiler"));
  HONE_ASSIGN_OR_RETURN(const std::string compiler, toolchain->KernelCompiler(wanted.api));
  return fmt::format("{}, for {}", compiler, toolchain->abi().name);
}

StatusOr<std::string> CheckServer(const Options& options) {
  constexpr double kTimeoutSeconds = 5;
  HONE_ASSIGN_OR_RETURN(Client client, Connect(options));
  HONE_ASSIGN_OR_RETURN(
      const proto::Identity identity,
      client.Call(&proto::Access::Stub::WhoAmI, proto::Nothing(), kTimeoutSeconds));
  if (identity.generator_version() != kGeneratorVersion) {
    return Failure(
        "version mismatch: the server is hone {} with code generator {}, and this is hone {} with "
        "{}; install the same release",
        identity.server_version(), identity.generator_version(), kVersion, kGeneratorVersion);
  }
  return fmt::format("hone {} at {} knows you as '{}', with the {} role", identity.server_version(),
                     client.address(), identity.name(), RoleName(identity.role()));
}

}  // namespace

Status Doctor(const Options& options) {
  proto::DoctorReport report;
  std::vector<std::string> failed;
  const auto add = [&](const char* name, const StatusOr<std::string>& outcome) {
    proto::DoctorReport::Check* check = report.add_checks();
    check->set_name(name);
    check->set_ok(outcome.ok());
    check->set_detail(Utf8(outcome.value_or(Message(outcome.status()))));
    if (!outcome.ok()) failed.emplace_back(name);
    return outcome.ok();
  };
  if (add("compiler", CheckCompiler(options))) add("device", CheckDevice(options));
  if (!options.server.empty()) add("server", CheckServer(options));
  Table table({"check", "result", "detail"});
  for (const auto& check : report.checks())
    table.Add({check.name(), check.ok() ? "ok" : "FAILED", check.detail()});
  HONE_RETURN_IF_ERROR(Show(options.json, report, [&] { table.Print(); }));
  return failed.empty() ? OkStatus()
                        : Failure("the check of the {} failed", fmt::join(failed, " and the "));
}

}  // namespace hone
