// `hone records export | import | merge | prune`.
#include "cli/duration.h"
#include "cli/print.h"
#include "cli/subject.h"
#include "db/export.h"
#include "proto/report.pb.h"
#include "server/coordinator.h"

namespace hone {
namespace {

Status ShowTotals(const Options& options, const char* verb, const std::string& place,
                  const proto::Selection& selection,
                  std::optional<int64_t> removed_trials = std::nullopt) {
  proto::RecordsReport report;
  report.set_records(Utf8(place));
  report.set_best_records(selection.records_size());
  report.set_plans(selection.plans_size());
  if (removed_trials) report.set_removed_trials(static_cast<double>(*removed_trials));
  return Show(options.json, report, [&] {
    if (removed_trials) fmt::print("Removed {}. ", Count(*removed_trials, "trial"));
    fmt::print("{} and {} {} {}.\n", Count(report.best_records(), "record"),
               Count(report.plans(), "plan"), verb, Printable(place));
  });
}

// Every file is read before anything is written.
StatusOr<proto::Selection> ReadAll(const std::vector<std::string>& files) {
  proto::Selection all;
  for (const std::string& file : files) {
    HONE_ASSIGN_OR_RETURN(Log log, OpenRecords(file));
    HONE_ASSIGN_OR_RETURN(const proto::Selection own, log.AllRecords());
    all.MergeFrom(own);
  }
  return all;
}

bool IsSameFile(const Path& a, const Path& b) {
  std::error_code unknown;
  return std::filesystem::equivalent(a, b, unknown);
}

// Logs bring their trials along.
StatusOr<Log> MergeIntoLog(const Path& path, const std::vector<std::string>& files,
                           const proto::Selection& records) {
  HONE_RETURN_IF_ERROR(CheckWritable(path));
  HONE_ASSIGN_OR_RETURN(Log log, Log::Open(path, /*create=*/true));
  for (const std::string& file : files) {
    if (IsLogFile(file) && !IsSameFile(file, path)) HONE_RETURN_IF_ERROR(log.Absorb(file));
  }
  HONE_RETURN_IF_ERROR(log.Import(records));
  return log;
}

}  // namespace

Status ExportRecords(const Options& options) {
  HONE_RETURN_IF_ERROR(CheckExportTarget(options.output));
  HONE_ASSIGN_OR_RETURN(Records records, Records::Open(options));
  HONE_ASSIGN_OR_RETURN(const proto::Selection best, records.Export(PlacementOf(options)));
  HONE_RETURN_IF_ERROR(MergeIntoExport(options.output, best));
  return ShowTotals(options, "merged into", options.output, best);
}

Status ImportRecords(const Options& options) {
  HONE_ASSIGN_OR_RETURN(const proto::Selection all, ReadAll(options.files));
  if (options.tuning_records.empty() && !options.server.empty()) {
    HONE_ASSIGN_OR_RETURN(Client client, Connect(options));
    HONE_RETURN_IF_ERROR(client.Call(&proto::Records::Stub::Import, all).status());
    return ShowTotals(options, "imported into", "the server at " + client.address(), all);
  }
  const std::string log = options.tuning_records.empty() ? kDefaultLog : options.tuning_records;
  if (!IsLogFile(log))
    return BadInput("{} is not a SQLite log; `hone records merge` joins exports", log);
  HONE_RETURN_IF_ERROR(MergeIntoLog(log, options.files, all).status());
  return ShowTotals(options, "imported into", log, all);
}

Status MergeRecords(const Options& options) {
  HONE_ASSIGN_OR_RETURN(const proto::Selection all, ReadAll(options.files));
  if (IsLogFile(options.output)) {
    HONE_RETURN_IF_ERROR(MergeIntoLog(options.output, options.files, all).status());
  } else {
    if (const auto log = std::ranges::find_if(options.files, IsLogFile);
        log != options.files.end()) {
      return BadInput(
          "an export cannot hold the trials of {}; merge into a .db file, or use `hone records "
          "export`",
          *log);
    }
    HONE_RETURN_IF_ERROR(CheckExportTarget(options.output));
    HONE_RETURN_IF_ERROR(MergeIntoExport(options.output, all, /*only_best=*/false));
  }
  HONE_ASSIGN_OR_RETURN(Log merged, OpenRecords(options.output));
  HONE_ASSIGN_OR_RETURN(const proto::Selection best, merged.Best());
  return ShowTotals(options, "are in use in", options.output, best);
}

Status PruneRecords(const Options& options) {
  HONE_ASSIGN_OR_RETURN(const double age, ParseSeconds("--older-than", options.older_than));
  if (options.tuning_records.empty() && !options.server.empty()) {
    return BadInput(
        "prune works on a file, not through HONE_SERVER; name the log with --tuning-records");
  }
  const std::string path = options.tuning_records.empty() ? kDefaultLog : options.tuning_records;
  HONE_RETURN_IF_ERROR(OpenForReading(path).status());
  if (!IsLogFile(path))
    return BadInput("{} is not a SQLite log, and only a log has trials to prune", path);
  HONE_ASSIGN_OR_RETURN(Log log, Log::Open(path, /*create=*/false));
  HONE_ASSIGN_OR_RETURN(const int64_t removed, log.Prune(Coordinator::SystemClock()() - age));
  HONE_ASSIGN_OR_RETURN(const proto::Selection best, log.Best());
  return ShowTotals(options, "are in use in", path, best, removed);
}

}  // namespace hone
