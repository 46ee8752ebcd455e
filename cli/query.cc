// `hone tasks` and `hone best`.
#include "cli/print.h"
#include "cli/subject.h"
#include "compiler/target/target.h"

namespace hone {
namespace {

std::string Figure(bool known, const char* format, double value) {
  return known ? fmt::format(fmt::runtime(format), value) : "-";
}

// Every task that the records hold, within --target, --device and --threads.
Status ReportAllRecords(const Options& options, Log& log, proto::TasksReport& report) {
  HONE_ASSIGN_OR_RETURN(const InstructionSet* const isa, ParseTarget(options.target));
  HONE_ASSIGN_OR_RETURN(const Selection best, log.Best());
  for (const proto::Record& record : best.records) {
    const proto::Task& task = record.task();
    if ((isa != nullptr && !record.device_class().ends_with("/" + isa->name)) ||
        (!options.device.empty() && options.device != "cpu" &&
         options.device != record.device_class()) ||
        (options.threads > 0 && options.threads != task.threads())) {
      continue;
    }
    proto::TaskReport* row = report.add_tasks();
    row->set_id(task.id());
    row->set_spec(fmt::format("{}{}{},weights={}", task.identity(),
                              task.fusion().empty() ? "" : ",", task.fusion(),
                              task.cold_weights() ? "cold" : "hot"));
    row->set_flops(task.flops());
    row->set_tuned(true);
    row->set_schedule(record.schedule());
    row->set_source("record");
    ReportRecord(record, *row);
  }
  return OkStatus();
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
                   : task.source() + (task.has_note() ? ": " + task.note() : "")});
  }
  table.Print();
}

}  // namespace

Status Tasks(const Options& options) {
  HONE_ASSIGN_OR_RETURN(const Subject subject, LoadSubject(options));
  proto::TasksReport report;
  Table table({"task", ">layers", ">MFLOP"});
  for (const Task& task : subject.tasks) {
    *report.add_tasks() = ReportTask(subject, task);
    table.Add({task.spec, std::to_string(task.steps.size()),
               fmt::format("{:.1f}", task.key.flops() / 1e6)});
  }
  if (options.json) {
    PrintJson(report);
  } else {
    table.Print();
  }
  return OkStatus();
}

Status Best(const Options& options) {
  HONE_ASSIGN_OR_RETURN(std::optional<Records> records, OpenRecordsFor(options));
  const bool everything = options.model.empty() && options.conv2d.empty();
  proto::TasksReport report;
  if (records) report.set_records(Utf8(records->path));
  if (everything) {
    if (!records)
      return BadInput("there is no {} here; run `hone tune`, or give --tuning-records",
                      kDefaultLog);
    HONE_RETURN_IF_ERROR(ReportAllRecords(options, records->log, report));
  } else {
    Records* source = records ? &*records : nullptr;
    HONE_ASSIGN_OR_RETURN(const Subject subject, LoadSubject(options, source));
    HONE_ASSIGN_OR_RETURN(const Chosen chosen, Choose(subject, source));
    report.mutable_tasks()->Assign(chosen.reports.begin(), chosen.reports.end());
  }
  if (options.json) {
    PrintJson(report);
  } else {
    PrintBest(report, everything);
  }
  return OkStatus();
}

}  // namespace hone
