#include <algorithm>
#include <cmath>

#include "base/file.h"
#include "base/numbers.h"
#include "base/text.h"
#include "bench/replay/record.h"
#include "bench/replay/replay.h"
#include "compiler/program/spec.h"

namespace hone {
namespace {

constexpr int kThreads = 2;
constexpr int kSeeds = 32;
constexpr const char* kExtension = ".space";

// Chosen by kind, and for spaces that take a few minutes in all, not by how the searches fare.
constexpr std::array kSpecs = {
    // MobileNetV2.
    "c=384,h=14,w=14,k=96,kernel=1,epilogue=bias,weights=hot",
    "c=192,h=28,w=28,k=192,groups=192,kernel=3,pad=1,epilogue=bias+relu6,weights=hot",
    // DenseNet-121, where Winograd applies.
    "c=128,h=14,w=14,k=32,kernel=3,pad=1,weights=cold",
    // ResNet-18.
    "c=3,h=224,w=224,k=64,kernel=7,stride=2,pad=3,epilogue=bias+relu,weights=hot",
    // Inception v3.
    "c=128,h=17,w=17,k=128,kernel=1x7,pad=0x3,epilogue=bias+relu,weights=cold",
};

Status Record(const Path& folder, std::vector<std::string> specs) {
  if (specs.empty()) specs.assign(kSpecs.begin(), kSpecs.end());
  HONE_ASSIGN_OR_RETURN(Equipment equipment, Equipment::Create({}));
  const Host& device = equipment.device;
  std::vector<Recording> recordings;
  for (const std::string& spec : specs) {
    HONE_ASSIGN_OR_RETURN(const ConvSpec conv, ParseConvSpec(spec));
    const Setting setting = MakeSetting(device.target, std::min(kThreads, device.threads), 0,
                                        conv.cold_weights.value_or(false));
    HONE_ASSIGN_OR_RETURN(recordings.emplace_back(), BlankRecording(spec, setting));
    Notice(fmt::format("{:5} schedules: {}", recordings.back().speeds.size(), spec));
  }
  std::filesystem::create_directories(folder);
  for (Recording& recording : recordings) {
    const Path path = folder / (recording.spec + kExtension);
    const double start = MonotonicSeconds();
    HONE_RETURN_IF_ERROR(CheckWritable(path));
    HONE_RETURN_IF_ERROR(MeasureSpace(equipment, recording));
    HONE_RETURN_IF_ERROR(ReplaceFile(path, ToString(recording)));
    Notice(fmt::format("{:5.0f} s: {}", MonotonicSeconds() - start, path.string()));
  }
  return OkStatus();
}

void Report(const std::vector<Recording>& recordings, const std::vector<Comparison>& results) {
  const auto cell = [](const Effort& effort) {
    return fmt::format("{:.1f} ({:2})", effort.trials, effort.misses);
  };
  const auto mean = [&](Effort Comparison::* search) {
    double sum = 0;
    for (const Comparison& each : results) sum += std::log((each.*search).trials);
    return std::exp(sum / static_cast<double>(results.size()));
  };
  fmt::print(
      "Trials until one is within 2% of the space's best: the mean of {} seeds. In brackets are\n"
      "the searches that ended without one; each counts as the whole space. XGBoost is cold, or\n"
      "warm from {} trials of each other task.\n\n"
      "space  good  random    analytic        cold        warm\n",
      kSeeds, kWarmTrials);
  for (size_t index = 0; index < results.size(); ++index) {
    const Comparison& each = results[index];
    fmt::print("{:5} {:5} {:7.1f} {:>11} {:>11} {:>11}  {}\n", recordings[index].speeds.size(),
               each.good, each.random.trials, cell(each.analytic), cell(each.cold), cell(each.warm),
               recordings[index].spec);
  }
  const double random = mean(&Comparison::random);
  const double analytic = mean(&Comparison::analytic);
  const double cold = mean(&Comparison::cold);
  const double warm = mean(&Comparison::warm);
  fmt::print("{:19.1f} {:6.1f} {:11.1f} {:11.1f}       geometric mean\n\n", random, analytic, cold,
             warm);
  fmt::print("Fewer than random:   cold {:.2f}x, warm {:.2f}x (must 3x, goal 10x)\n", random / cold,
             random / warm);
  fmt::print("Fewer than analytic: cold {:.2f}x, warm {:.2f}x (must 1x, goal 2x)\n",
             analytic / cold, analytic / warm);
}

Status Replay(const Path& folder) {
  std::vector<Recording> recordings;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder, missing)) {
    const Path& path = entry.path();
    if (path.extension() != kExtension) continue;
    HONE_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
    StatusOr<Recording> parsed = ParseRecording(text);
    if (!parsed.ok()) return Annotate(parsed.status(), path.string());
    recordings.push_back(*std::move(parsed));
  }
  if (recordings.empty())
    return BadInput("{} has no recordings; make them with `replay-bench record`", folder.string());
  std::ranges::sort(recordings, std::less(), &Recording::spec);
  Report(recordings, CompareSearches(recordings, kSeeds));
  return OkStatus();
}

Status Run(const std::vector<std::string>& words) {
  if (words.size() >= 2 && words[0] == "record")
    return Record(words[1], {words.begin() + 2, words.end()});
  if (words.size() == 2 && words[0] == "replay") return Replay(words[1]);
  return BadInput("usage: record FOLDER [SPEC...] | replay FOLDER");
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  try {
    const hone::Status status = hone::Run({argv + 1, argv + argc});
    if (!status.ok()) hone::Notice(hone::Message(status));
    return hone::ExitStatus(status);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "replay-bench: %s\n", error.what());
    return 1;
  }
}
