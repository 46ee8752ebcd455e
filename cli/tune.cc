#include <future>

#include "base/ids.h"
#include "cli/duration.h"
#include "cli/follow.h"
#include "cli/print.h"
#include "cli/subject.h"
#include "compiler/target/host.h"
#include "compiler/wire/wire.h"
#include "db/export.h"
#include "server/job.h"
#include "server/server.h"
#include "worker/attachment.h"

namespace hone {
namespace {

constexpr double kDefaultSeconds = 60;
constexpr size_t kJobIdLength = 12;

// Trials always go to a log: the server's, or a SQLite file here. An export named by
// --tuning-records seeds it.
struct Storage {
  Path log = kDefaultLog;
  proto::Selection seed = {};
  Path export_to = {};
};

StatusOr<Storage> PlanStorage(const Options& options, bool remote) {
  Storage storage = {.export_to = options.output};
  const Path named = options.tuning_records;
  if (!named.empty() && IsLogFile(named)) {
    if (remote)
      return BadInput(
          "a server keeps its own log, so --tuning-records can only be a JSON export; --device cpu "
          "tunes here");
    storage.log = named;
  } else if (!named.empty()) {
    if (storage.export_to.empty() && !options.detach) storage.export_to = named;
    std::error_code unknown;
    if (named != storage.export_to || std::filesystem::exists(named, unknown)) {
      HONE_ASSIGN_OR_RETURN(storage.seed, ReadExport(named));
    }
  }
  if (!remote) HONE_RETURN_IF_ERROR(CheckWritable(storage.log));
  if (storage.export_to.empty()) return storage;
  if (std::filesystem::absolute(storage.export_to).lexically_normal() ==
      std::filesystem::absolute(storage.log).lexically_normal()) {
    return BadInput("--output is for a JSON export, and cannot be the log {}",
                    storage.log.string());
  }
  HONE_RETURN_IF_ERROR(CheckExportTarget(storage.export_to));
  return storage;
}

// The weights go no further than this function.
StatusOr<proto::JobRequest> MakeRequest(const Options& options) {
  proto::JobRequest request;
  request.set_time_budget_seconds(options.trials > 0 ? 0 : kDefaultSeconds);
  if (!options.time_budget.empty()) {
    HONE_ASSIGN_OR_RETURN(const double seconds, ParseSeconds("--time-budget", options.time_budget));
    request.set_time_budget_seconds(seconds);
  }
  HONE_ASSIGN_OR_RETURN(const Subject subject, LoadSubject(options));
  request.set_id(NewId().substr(0, kJobIdLength));
  request.set_name(
      Utf8((options.conv2d.empty() ? Path(options.model).filename().string() : options.conv2d)
               .substr(0, 200)));
  *request.mutable_program() = ToProto(subject.program);
  *request.mutable_placement() = subject.placement;
  request.set_max_trials(options.trials);
  request.set_priority(options.priority);
  HONE_RETURN_IF_ERROR(CheckJobRequest(request).status());
  return request;
}

StatusOr<proto::Progress> Submit(Client& client, const proto::JobRequest& request,
                                 const Storage& storage) {
  if (storage.seed.device_classes_size() > 0)
    HONE_RETURN_IF_ERROR(client.Call(&proto::Records::Stub::Import, storage.seed).status());
  return client.Call(&proto::Jobs::Stub::Submit, request);
}

Status TuneOnServer(const Options& options, const proto::JobRequest& request,
                    const Storage& storage) {
  HONE_ASSIGN_OR_RETURN(Client client, Connect(options));
  const std::atomic<bool>& interrupted = CatchInterrupts();
  HONE_ASSIGN_OR_RETURN(const proto::Progress submitted, Submit(client, request, storage));
  if (options.detach) {
    if (submitted.has_note()) Notice(submitted.note() + "; the job waits for one");
    return Show(options.json, submitted, [&] { fmt::print("{}\n", submitted.id()); });
  }
  Notice(fmt::format("job {} on the server at {}", submitted.id(), client.address()));
  HONE_ASSIGN_OR_RETURN(const proto::Progress progress,
                        Follow(client, request.id(), interrupted, /*cancel=*/true));
  return Conclude(options, client, progress, storage.export_to, "the server's log");
}

// A server and a worker, both inside this process. The worker stays on this thread.
Status TuneHere(const Options& options, proto::JobRequest request, const Storage& storage) {
  HONE_ASSIGN_OR_RETURN(const TargetRequest wanted, ParseTarget(options.target));
  if (wanted.isa != nullptr && !HostSupports(*wanted.isa)) {
    return BadInput("this machine cannot run {} code; to tune for it, attach a worker to a server",
                    wanted.isa->name);
  }
  std::atomic<bool>& stop = CatchInterrupts();
  HONE_ASSIGN_OR_RETURN(
      Worker worker,
      Worker::Create({.target = options.target, .cores = options.cores, .gpu = options.gpu}, ""));
  HONE_ASSIGN_OR_RETURN(const Target target, FromProto(worker.info().device_class()));
  HONE_ASSIGN_OR_RETURN(const Program program, FromProto(request.program()));
  HONE_RETURN_IF_ERROR(CheckSupport(program, target));
  if (options.threads > 0) worker.info().set_threads(options.threads);
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server, Server::InProcess(storage.log));
  Client client = server->Connect();
  request.mutable_placement()->clear_target();
  request.mutable_placement()->set_device(worker.info().device_class().key());
  HONE_RETURN_IF_ERROR(Submit(client, request, storage).status());

  std::atomic<bool> done = false;
  auto following = std::async(std::launch::async, [&] {
    Client watcher = server->Connect();
    StatusOr<proto::Progress> progress = Follow(watcher, request.id(), stop, /*cancel=*/true);
    done = true;
    worker.cancelled() = true;
    return progress;
  });
  const Status worked = Attach(worker, client, done);
  stop = true;
  HONE_ASSIGN_OR_RETURN(const proto::Progress progress, following.get());
  HONE_RETURN_IF_ERROR(worked);
  return Conclude(options, client, progress, storage.export_to, storage.log);
}

}  // namespace

Status Tune(const Options& options) {
  const bool remote = NamesDevice(options) || options.detach ||
                      (!options.server.empty() && !NamesThisMachine(options));
  if (remote) HONE_RETURN_IF_ERROR(Connect(options).status());
  if (options.detach && !options.output.empty())
    return BadInput("a detached job writes no --output; give that to `hone watch`");
  if (remote && (NamesThisMachine(options) || !options.cores.empty() || options.gpu != 0))
    return BadInput(
        "--cores, --gpu and --device cpu, cuda or cl are for tuning here, not on a server");
  HONE_ASSIGN_OR_RETURN(const Storage storage, PlanStorage(options, remote));
  HONE_ASSIGN_OR_RETURN(const proto::JobRequest request, MakeRequest(options));
  return remote ? TuneOnServer(options, request, storage) : TuneHere(options, request, storage);
}

}  // namespace hone
