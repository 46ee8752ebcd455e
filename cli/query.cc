// `hone tasks` and `hone best`.
#include "cli/print.h"
#include "cli/subject.h"
#include "proto/report.pb.h"

namespace hone {
namespace {

std::string Figure(bool known, const char* format, double value) {
  return known ? fmt::format(fmt::runtime(format), value) : "-";
}

void PrintBest(const proto::TasksReport& report, bool with_device) {
  Table table(
      {"task", ">ms", ">GFLOPS", ">gain", "schedule", with_device ? "device class" : "source"});
  for (const proto::TaskReport& task : report.tasks()) {
    table.Add({task.spec(), Figure(task.has_ms(), "{:.4f}", task.ms()),
               Figure(task.has_ms(), "{:.1f}", task.gflops()),
               Figure(task.has_ms(), "{:.2f}x", task.gain()), task.schedule(),
               with_device
                   ? fmt::format("{}, {}", task.device_class(), Count(task.threads(), "thread"))
                   : (task.tuned() ? task.source() : "untuned") +
                         (task.has_note() ? ": " + task.note() : "")});
  }
  table.Print();
}

}  // namespace

Status Tasks(const Options& options) {
  Options untuned = options;
  untuned.no_records = true;
  HONE_ASSIGN_OR_RETURN(const Subject subject, LoadSubject(options));
  HONE_ASSIGN_OR_RETURN(Records records, Records::Open(untuned));
  HONE_ASSIGN_OR_RETURN(const proto::BestReply reply, records.Best(untuned, &subject));
  proto::TasksReport report;
  Table table({"task", ">layers", ">MFLOP"});
  for (const proto::TaskReport& task : reply.tasks()) {
    proto::TaskReport& row = *report.add_tasks() = task;
    row.clear_tuned();
    row.clear_schedule();
    row.clear_source();
    row.clear_note();
    table.Add(
        {task.spec(), std::to_string(task.count()), fmt::format("{:.1f}", task.flops() / 1e6)});
  }
  return Show(options.json, report, [&] { table.Print(); });
}

Status Best(const Options& options) {
  const bool has_subject = !options.model.empty() || !options.conv2d.empty();
  if (has_subject && !options.job.empty())
    return BadInput("give only one of a model, --conv2d and --job");
  if (!options.job.empty() && (!options.device.empty() || !options.target.empty() ||
                               options.threads > 0 || !options.records_from.empty())) {
    return BadInput("a job has its own device, target and threads");
  }
  HONE_ASSIGN_OR_RETURN(Records records, Records::Open(options));
  std::optional<Subject> subject;
  if (has_subject) {
    HONE_ASSIGN_OR_RETURN(subject, LoadSubject(options));
  } else if (records.name().empty() && options.job.empty()) {
    return BadInput("there is no {} here; run `hone tune`, or give --tuning-records or --server",
                    kDefaultLog);
  }
  HONE_ASSIGN_OR_RETURN(const proto::BestReply reply,
                        records.Best(options, subject ? &*subject : nullptr));
  proto::TasksReport report;
  if (!records.name().empty()) report.set_records(records.name());
  *report.mutable_tasks() = reply.tasks();
  return Show(options.json, report, [&] { PrintBest(report, !reply.has_setting()); });
}

}  // namespace hone
