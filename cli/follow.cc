#include "cli/follow.h"

#include "base/numbers.h"
#include "base/process.h"
#include "cli/print.h"
#include "cli/progress.h"
#include "db/export.h"
#include "db/server_state.h"

namespace hone {

StatusOr<proto::Progress> Follow(Client& client, const std::string& job,
                                 const std::atomic<bool>& interrupted, bool cancel) {
  constexpr double kLongestBackoff = 5;
  proto::JobId id;
  id.set_id(Utf8(job));
  ProgressView view;
  proto::Progress progress;
  Backoff backoff(kLongestBackoff);
  std::string trouble;
  while (!interrupted && !HasEnded(progress)) {
    proto::Jobs::Stub jobs(client.channel());
    const auto context = client.Context();
    const auto reader = jobs.Watch(context.get(), id);
    while (!interrupted && reader->Read(&progress)) {
      view.Show(progress);
      backoff.Reset();
      trouble.clear();
    }
    if (interrupted) context->TryCancel();
    const grpc::Status ended = reader->Finish();
    if (interrupted || HasEnded(progress)) break;
    Status status = client.Explain(ended);
    // A server that has never answered is more likely a mistake than a passing fault.
    if (!status.ok() && (!IsTransient(status) || progress.id().empty())) return status;
    if (std::exchange(trouble, Message(status)) != Message(status))
      view.Say(Message(status) + "; trying again");
    Deadline{MonotonicSeconds() + backoff.Next(), &interrupted}.Sleep();
  }
  if (HasEnded(progress) || !cancel) return progress;
  StatusOr<proto::Progress> cancelled = client.Call(&proto::Jobs::Stub::Cancel, id, 10);
  HONE_RETURN_IF_ERROR(Annotate(cancelled.status(), fmt::format("job {} was not cancelled", job)));
  return cancelled;
}

Status Conclude(const Options& options, Client& client, const proto::Progress& progress,
                const Path& export_to, const std::string& log) {
  const bool failed = progress.state() == proto::Progress::FAILED;
  const bool exporting = !failed && !export_to.empty() && !progress.device_class().empty();
  if (exporting) {
    proto::ExportRequest request;
    request.set_job(progress.id());
    HONE_ASSIGN_OR_RETURN(const proto::Selection best,
                          client.Call(&proto::Records::Stub::Export, request));
    HONE_RETURN_IF_ERROR(MergeIntoExport(export_to, best));
  }
  HONE_RETURN_IF_ERROR(Show(options.json, progress, [&] {
    if (failed || progress.tasks_size() == 0) return;
    PrintSummary(progress);
    fmt::print("The trials are in {}{}.\n", Printable(log),
               exporting ? ", and the best records in " + Printable(export_to) : "");
  }));
  if (failed) return Failure("{}", progress.error());
  if (!HasEnded(progress)) return Failure("interrupted; job {} goes on", progress.id());
  if (progress.state() == proto::Progress::CANCELLED)
    return Failure("cancelled; the same command goes on from what was measured");
  return OkStatus();
}

}  // namespace hone
