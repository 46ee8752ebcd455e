#include "bench/replay/recording.h"

#include <google/protobuf/text_format.h>

#include <sstream>

#include "compiler/program/spec.h"
#include "compiler/wire/task.h"
#include "compiler/wire/wire.h"

namespace hone {
namespace {

std::string VersionLine() { return fmt::format("generator {}", kGeneratorVersion); }

}  // namespace

StatusOr<Recording> BlankRecording(const std::string& spec, const Setting& setting) {
  HONE_ASSIGN_OR_RETURN(const ConvSpec conv, ParseConvSpec(spec));
  const Workload workload = ExtractTasks(Lower(conv.graph), setting)[0].workload;
  HONE_RETURN_IF_ERROR(CheckSupport(workload, setting.target));
  Recording recording = {spec, setting, workload, ToString(DefaultSchedule(workload, setting)), {}};
  for (const Candidate& each : Space(workload, setting))
    recording.speeds[ToString(each.schedule)] = {};
  return recording;
}

std::string ToString(const Recording& recording) {
  std::string text = fmt::format("{}\n{}\n{}\n", recording.spec, VersionLine(),
                                 ToProto(recording.setting).ShortDebugString());
  for (const auto& [schedule, speeds] : recording.speeds)
    text += fmt::format("{} {:.4f} {:.4f}\n", schedule, speeds.observed, speeds.refined);
  return text;
}

StatusOr<Recording> ParseRecording(const std::string& text) {
  std::istringstream lines(text);
  std::array<std::string, 3> header;
  for (std::string& line : header) std::getline(lines, line);
  proto::Setting message;
  if (header[1] != VersionLine() ||
      !google::protobuf::TextFormat::ParseFromString(header[2], &message))
    return BadInput("it is not a recording of this version's kernels; record it again");
  HONE_ASSIGN_OR_RETURN(const Setting setting, FromProto(message));
  HONE_ASSIGN_OR_RETURN(Recording recording, BlankRecording(header[0], setting));
  std::map<std::string, Speeds> read;
  for (std::pair<std::string, Speeds> line;
       lines >> line.first >> line.second.observed >> line.second.refined;)
    read.insert(line);
  // A space that has only shrunk is still covered.
  for (auto& [schedule, speeds] : recording.speeds) {
    if (!read.contains(schedule)) return BadInput("it lacks {}; record it again", schedule);
    speeds = read[schedule];
  }
  if (recording.speeds[recording.default_schedule].refined <= 0)
    return BadInput("its default schedule has no speed; record it again");
  return recording;
}

}  // namespace hone
