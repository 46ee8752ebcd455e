#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

#include <cmath>
#include <set>
#include <thread>

#include "cli/print.h"
#include "cli/progress.h"
#include "cli/subject.h"
#include "compiler/target/host.h"
#include "compiler/wire/wire.h"
#include "db/export.h"
#include "proto/service.grpc.pb.h"
#include "server/server.h"
#include "worker/worker.h"

namespace hone {
namespace {

constexpr double kDefaultSeconds = 60;

StatusOr<double> TimeBudget(const Options& options) {
  if (options.time_budget.empty()) return options.trials > 0 ? 0 : kDefaultSeconds;
  const std::string text =
      absl::StrReplaceAll(options.time_budget, {{" ", ""}, {"min", "m"}, {"sec", "s"}});
  double seconds = 0;
  if (absl::Duration duration;
      !absl::SimpleAtod(text, &seconds) && absl::ParseDuration(text, &duration)) {
    seconds = absl::ToDoubleSeconds(duration);
  }
  if (!std::isfinite(seconds) || seconds <= 0) {
    return BadInput("--time-budget '{}' is not a time such as 60s, 10m or 1h", options.time_budget);
  }
  return seconds;
}

// Trials always go to a SQLite log. An export named by --tuning-records seeds it.
struct Storage {
  Path log = kDefaultLog;
  Selection seed = {};
  Path export_to = {};
};

StatusOr<Storage> PlanStorage(const Options& options) {
  Storage storage = {.export_to = options.output};
  const Path named = options.tuning_records;
  if (!named.empty() && IsLogFile(named)) {
    storage.log = named;
  } else if (!named.empty()) {
    if (storage.export_to.empty()) storage.export_to = named;
    std::error_code unknown;
    if (named != storage.export_to || std::filesystem::exists(named, unknown)) {
      HONE_ASSIGN_OR_RETURN(storage.seed, ReadExport(named));
    }
  }
  HONE_RETURN_IF_ERROR(CheckWritable(storage.log));
  if (storage.export_to.empty()) return storage;
  if (std::filesystem::absolute(storage.export_to).lexically_normal() ==
      std::filesystem::absolute(storage.log).lexically_normal()) {
    return BadInput("--output is for a JSON export, and cannot be the log {}",
                    storage.log.string());
  }
  HONE_RETURN_IF_ERROR(CheckExportTarget(storage.export_to));
  return storage;
}

StatusOr<proto::Progress> Follow(proto::Jobs::Stub& jobs, const proto::JobRequest& request,
                                 const std::atomic<bool>& interrupted) {
  proto::JobId id;
  grpc::ClientContext submitting;
  HONE_RETURN_IF_ERROR(FromRpc(jobs.Submit(&submitting, request, &id)));
  ProgressView view;
  proto::Progress progress;
  grpc::ClientContext watching;
  const auto reader = jobs.Watch(&watching, id);
  while (reader->Read(&progress)) {
    view.Show(progress);
    if (!interrupted) continue;
    grpc::ClientContext cancelling;
    HONE_RETURN_IF_ERROR(FromRpc(jobs.Cancel(&cancelling, id, &progress)));
  }
  HONE_RETURN_IF_ERROR(FromRpc(reader->Finish()));
  return progress;
}

// A server and a worker, both inside this process.
StatusOr<proto::Progress> RunLocally(Log& log, Worker& worker, const proto::JobRequest& request,
                                     std::atomic<bool>& stop) {
  std::optional<Server> server(std::in_place, log);
  const std::shared_ptr<grpc::Channel> channel = server->Connect();
  const std::jthread working([&] {
    if (const Status status = worker.Serve(channel); !status.ok()) Notice(Message(status));
    stop = true;
  });
  StatusOr<proto::Progress> progress = Follow(*proto::Jobs::NewStub(channel), request, stop);
  stop = true;
  server.reset();
  return progress;
}

// The log may hold other models too.
Status Export(Log& log, const Subject& subject, const std::string& model, const Path& path) {
  HONE_ASSIGN_OR_RETURN(Selection best, log.Best());
  std::set<std::string> tasks;
  for (const Task& task : subject.tasks) tasks.insert(task.key.id());
  const std::string key = subject.setting.target.key();
  std::erase_if(best.records, [&](const auto& each) {
    return each.device_class() != key || !tasks.contains(each.task().id());
  });
  std::erase_if(best.plans, [&](const auto& each) {
    return each.device_class() != key || each.model() != model ||
           each.threads() != subject.setting.threads;
  });
  return MergeIntoExport(path, best);
}

}  // namespace

Status Tune(const Options& options) {
  HONE_ASSIGN_OR_RETURN(const double seconds, TimeBudget(options));
  HONE_ASSIGN_OR_RETURN(const Storage storage, PlanStorage(options));
  HONE_ASSIGN_OR_RETURN(Subject subject, LoadSubject(options));
  if (!HostSupports(*subject.setting.target.isa)) {
    return BadInput("this machine cannot run {} code, so it cannot tune for it",
                    subject.setting.target.isa->name);
  }
  if (subject.tasks.empty()) return BadInput("the model has no conv or dense layer to tune");
  proto::JobRequest request;
  *request.mutable_program() = ToProto(subject.program);
  *request.mutable_setting() = ToProto(subject.setting);
  request.set_time_budget_seconds(seconds);
  request.set_max_trials(options.trials);
  const std::string model = ModelFingerprint(subject.program);
  subject.program = {};

  std::atomic<bool>& stop = CatchInterrupts();
  HONE_ASSIGN_OR_RETURN(Equipment equipment, Equipment::Create("", &stop));
  Worker worker(std::move(equipment), subject.setting.target);
  HONE_ASSIGN_OR_RETURN(Log log, Log::Open(storage.log, /*create=*/true));
  HONE_RETURN_IF_ERROR(log.Import(storage.seed));
  HONE_ASSIGN_OR_RETURN(const proto::Progress progress, RunLocally(log, worker, request, stop));

  const bool failed = progress.state() == proto::Progress::FAILED;
  const bool exporting = !failed && !storage.export_to.empty();
  if (exporting) HONE_RETURN_IF_ERROR(Export(log, subject, model, storage.export_to));
  if (options.json) {
    PrintJson(progress);
  } else if (!failed) {
    PrintSummary(progress);
    fmt::print("The trials are in {}{}.\n", Printable(storage.log),
               exporting ? ", and the best records in " + Printable(storage.export_to) : "");
  }
  if (failed) return Failure("{}", progress.error());
  if (progress.state() == proto::Progress::CANCELLED)
    return Failure("interrupted; the same command goes on from what was measured");
  return OkStatus();
}

}  // namespace hone
