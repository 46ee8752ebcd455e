// The commands that run a server, or ask it about devices, jobs and access.
#include <absl/strings/ascii.h>
#include <malloc.h>

#include <limits>

#include "base/process.h"
#include "cli/duration.h"
#include "cli/follow.h"
#include "cli/print.h"
#include "cli/subject.h"
#include "db/export.h"
#include "net/access_file.h"
#include "proto/report.pb.h"
#include "server/job_board.h"
#include "server/server.h"

namespace hone {

Status Serve(const Options& options) {
  // Any thread may train the cost model, and a heap for each would keep a copy of that memory.
  mallopt(M_ARENA_MAX, 1);
  HONE_ASSIGN_OR_RETURN(const double timeout,
                        ParseSeconds("--lease-timeout", options.lease_timeout));
  const std::atomic<bool>& interrupted = CatchInterrupts();
  HONE_ASSIGN_OR_RETURN(const auto server, Server::Listen({options.state, options.listen,
                                                           options.advertise, timeout, Notice}));
  proto::AccessReport report;
  report.set_name("admin");
  report.set_address(server->advertised());
  report.set_output(Utf8(Server::AdminAccess(options.state)));
  HONE_RETURN_IF_ERROR(Show(options.json, report, [&] {
    fmt::print("Listening on {}. Access files name {}. The admin's is {}.\n",
               server->listening_on(), report.address(), Printable(report.output()));
  }));
  Deadline{std::numeric_limits<double>::infinity(), &interrupted}.Sleep();
  Notice("stopping; jobs go on at the next start");
  return OkStatus();
}

Status Invite(const Options& options) {
  HONE_RETURN_IF_ERROR(CheckName(options.name, "NAME"));
  HONE_RETURN_IF_ERROR(CheckWritable(options.output));
  // An access file holds the only copy of its credential.
  if (std::error_code unknown;
      std::filesystem::file_size(options.output, unknown) > 0 && !unknown) {
    return BadInput("{} exists already; remove it, or choose another --output", options.output);
  }
  HONE_ASSIGN_OR_RETURN(Client client, Connect(options));
  proto::Invitation invitation;
  invitation.set_name(options.name);
  proto::Role role = proto::ROLE_UNSPECIFIED;
  proto::Role_Parse(absl::AsciiStrToUpper(options.role), &role);
  invitation.set_role(role);
  HONE_ASSIGN_OR_RETURN(proto::AccessFile access,
                        client.Call(&proto::Access::Stub::Invite, invitation));
  if (Status written = WriteAccessFile(options.output, access); !written.ok()) {
    client.Call(&proto::Access::Stub::Revoke, invitation).IgnoreError();
    return written;
  }
  proto::AccessReport report;
  report.set_name(access.name());
  report.set_role(RoleName(role));
  report.set_address(access.address());
  report.set_output(Utf8(options.output));
  return Show(options.json, report, [&] {
    fmt::print("Wrote {}: {} access to {} for '{}'. Keep it secret.\n", Printable(options.output),
               report.role(), Printable(report.address()), options.name);
  });
}

Status Revoke(const Options& options) {
  HONE_RETURN_IF_ERROR(CheckName(options.name, "NAME"));
  HONE_ASSIGN_OR_RETURN(Client client, Connect(options));
  proto::Invitation invitation;
  invitation.set_name(options.name);
  HONE_RETURN_IF_ERROR(client.Call(&proto::Access::Stub::Revoke, invitation).status());
  proto::AccessReport report;
  report.set_name(options.name);
  report.set_revoked(true);
  return Show(options.json, report, [&] { fmt::print("Revoked '{}'.\n", options.name); });
}

Status Devices(const Options& options) {
  HONE_ASSIGN_OR_RETURN(Client client, Connect(options));
  HONE_ASSIGN_OR_RETURN(const proto::DeviceList list,
                        client.Call(&proto::Farm::Stub::Devices, proto::Nothing()));
  Table table({"key", "host", "credential", "device class", ">threads", ">trials", "state"});
  for (const auto& device : list.devices()) {
    const proto::WorkerInfo& info = device.info();
    table.Add({info.key(), info.host(), device.credential(), info.device_class().key(),
               std::to_string(info.threads()), std::to_string(device.trials()),
               device.state() + (device.job().empty() ? "" : " with job " + device.job()) +
                   (device.note().empty() ? "" : ": " + device.note())});
  }
  return Show(options.json, list, [&] { table.Print(); });
}

Status Jobs(const Options& options) {
  HONE_ASSIGN_OR_RETURN(Client client, Connect(options));
  HONE_ASSIGN_OR_RETURN(const proto::JobList list,
                        client.Call(&proto::Jobs::Stub::List, proto::Nothing()));
  Table table(
      {"job", "name", "owner", "device", ">priority", ">trials", ">seconds", ">workers", "state"});
  for (const proto::Progress& job : list.jobs()) {
    const std::string& remark = job.has_error() ? job.error() : job.note();
    table.Add({job.id(), job.name(), job.owner(),
               job.device().empty() ? job.device_class() : job.device(),
               std::to_string(job.priority()), std::to_string(job.trials()),
               fmt::format("{:.0f}", job.elapsed_seconds()), std::to_string(job.workers()),
               StateName(job.state()) + (remark.empty() ? "" : ": " + remark)});
  }
  return Show(options.json, list, [&] { table.Print(); });
}

Status Watch(const Options& options) {
  if (!options.output.empty()) HONE_RETURN_IF_ERROR(CheckExportTarget(options.output));
  HONE_ASSIGN_OR_RETURN(Client client, Connect(options));
  HONE_ASSIGN_OR_RETURN(const proto::Progress progress,
                        Follow(client, options.job, CatchInterrupts(), /*cancel=*/false));
  return Conclude(options, client, progress, options.output, "the server's log");
}

Status Cancel(const Options& options) {
  HONE_ASSIGN_OR_RETURN(Client client, Connect(options));
  proto::JobId id;
  id.set_id(Utf8(options.job));
  HONE_ASSIGN_OR_RETURN(const proto::Progress progress,
                        client.Call(&proto::Jobs::Stub::Cancel, id));
  return Show(options.json, progress, [&] {
    fmt::print("Job {} is {}, after {}.\n", Printable(progress.id()), StateName(progress.state()),
               Count(progress.trials(), "trial"));
  });
}

}  // namespace hone
