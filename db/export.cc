#include "db/export.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <google/protobuf/util/json_util.h>
#include <sys/file.h>

#include <cmath>
#include <set>

namespace hone {
namespace {

namespace json = google::protobuf::util;

constexpr int kFormat = 1;
constexpr std::string_view kSqliteMagic = "SQLite format 3";

Status AddLine(const std::string& text, proto::Selection& selection) {
  proto::ExportLine line;
  json::JsonParseOptions lenient;
  lenient.ignore_unknown_fields = true;
  if (!json::JsonStringToMessage(text, &line, lenient).ok() || line.format() < 1) {
    return BadInput("it is not one whole record of hone's in JSON");
  }
  if (line.format() > kFormat) {
    return BadInput("it has format {}, and this hone reads up to {}; upgrade hone", line.format(),
                    kFormat);
  }
  if (const auto status = json::JsonStringToMessage(text, &line); !status.ok()) {
    return BadInput("{}", status.message().ToString());
  }
  if (line.has_device_class()) *selection.add_device_classes() = line.device_class();
  if (line.has_device_key()) *selection.add_device_keys() = line.device_key();
  if (line.has_record()) *selection.add_records() = line.record();
  if (line.has_plan()) *selection.add_plans() = line.plan();
  return line.entry_case() == proto::ExportLine::ENTRY_NOT_SET ? BadInput("it has no entry")
                                                               : OkStatus();
}

std::string WriteLines(const proto::Selection& selection) {
  std::string text;
  proto::ExportLine line;
  line.set_format(kFormat);
  const auto write = [&](auto* entry, const auto& value) {
    *entry = value;
    json::JsonPrintOptions options;
    options.preserve_proto_field_names = true;
    std::string printed;
    const bool ok = json::MessageToJsonString(line, &printed, options).ok();
    HONE_CHECK(ok);
    text += printed + "\n";
  };
  for (const auto& each : selection.device_classes()) write(line.mutable_device_class(), each);
  for (const auto& each : selection.device_keys()) write(line.mutable_device_key(), each);
  for (const auto& each : selection.records()) write(line.mutable_record(), each);
  for (const auto& each : selection.plans()) write(line.mutable_plan(), each);
  return text;
}

StatusOr<proto::Selection> ReadExportIfPresent(const Path& path) {
  std::error_code unknown;
  if (!std::filesystem::exists(path, unknown)) return proto::Selection();
  return ReadExport(path);
}

}  // namespace

Status CheckSelection(const proto::Selection& selection) {
  std::set<std::string> used;
  for (const proto::Record& record : selection.records()) {
    if (record.id().empty() || record.task().id().empty() || record.task().threads() < 0 ||
        record.gain() <= 0 ||
        !std::isfinite(record.gain() + record.seconds() + record.created() +
                       record.task().flops())) {
      return BadInput("record '{}' lacks an id, or has a number that is out of range", record.id());
    }
    used.insert(record.device_class());
  }
  for (const proto::Plan& plan : selection.plans()) {
    if (plan.id().empty() || !std::isfinite(plan.created()))
      return BadInput("a plan lacks an id or a date");
    used.insert(plan.device_class());
  }
  for (const proto::DeviceKey& key : selection.device_keys()) {
    if (!std::isfinite(key.since())) return BadInput("a device key lacks a date");
    used.insert(key.device_class());
  }
  for (const proto::DeviceClass& device_class : selection.device_classes())
    used.erase(device_class.key());
  return used.empty() ? OkStatus() : BadInput("nothing defines device class '{}'", *used.begin());
}

bool IsLogFile(const Path& path) {
  const std::string start = ReadFile(path, 0, kSqliteMagic.size()).value_or("");
  if (!start.empty()) return start == kSqliteMagic;
  return path.extension() != ".json" && path.extension() != ".jsonl";
}

StatusOr<proto::Selection> ReadExport(const Path& path) {
  constexpr int64_t kMaxBytes = int64_t{1} << 30;
  std::error_code unknown;
  if (const auto size = std::filesystem::file_size(path, unknown); !unknown && size > kMaxBytes) {
    return BadInput("{} is over the limit of {} bytes for an export", path.string(), kMaxBytes);
  }
  HONE_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  if (text.starts_with(kSqliteMagic))
    return BadInput("{} is a SQLite file, not a JSON export", path.string());
  proto::Selection selection;
  int number = 0;
  for (const auto line : absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), '\n')) {
    ++number;
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    HONE_RETURN_IF_ERROR(Annotate(
        AddLine(std::string(line), selection),
        fmt::format("{} is not a hone tuning log or export: line {}", path.string(), number)));
  }
  HONE_RETURN_IF_ERROR(Annotate(CheckSelection(selection), path.string()));
  return selection;
}

Status CheckExportTarget(const Path& path) {
  HONE_RETURN_IF_ERROR(CheckWritable(path));
  return ReadExportIfPresent(path).status();
}

Status MergeIntoExport(const Path& path, const proto::Selection& selection, bool only_best) {
  // Jobs that end together take turns. The folder is locked, because the file is replaced.
  const Descriptor folder(
      open(std::filesystem::absolute(path).parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  flock(folder.get(), LOCK_EX);
  HONE_ASSIGN_OR_RETURN(const proto::Selection existing, ReadExportIfPresent(path));
  HONE_ASSIGN_OR_RETURN(Log merged, Log::InMemory());
  HONE_RETURN_IF_ERROR(merged.Import(existing));
  HONE_RETURN_IF_ERROR(merged.Import(selection));
  HONE_ASSIGN_OR_RETURN(const proto::Selection kept,
                        only_best ? merged.Best() : merged.AllRecords());
  return ReplaceFile(path, WriteLines(kept));
}

StatusOr<Log> OpenRecords(const Path& path) {
  if (ReadFile(path, 0, kSqliteMagic.size()).value_or("") == kSqliteMagic)
    return Log::Open(path, /*create=*/false);
  HONE_ASSIGN_OR_RETURN(const proto::Selection selection, ReadExport(path));
  HONE_ASSIGN_OR_RETURN(Log log, Log::InMemory());
  HONE_RETURN_IF_ERROR(log.Import(selection));
  return log;
}

}  // namespace hone
