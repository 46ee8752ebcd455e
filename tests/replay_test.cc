#include "bench/replay/replay.h"

#include <gtest/gtest.h>

#include <random>

namespace hone {
namespace {

// Every schedule is as fast as the default.
Recording Flat(const std::string& spec = "c=32,h=14,w=14,k=64,kernel=1") {
  const Setting setting = MakeSetting({FindInstructionSet("x86-64-v3")}, 2, 0, /*cold=*/true);
  Recording recording = BlankRecording(spec, setting).value();
  for (auto& [schedule, speeds] : recording.speeds) speeds = {1, 1};
  return recording;
}

TEST(Replay, ALuckyMeasurementIsNotTheBest) {
  Recording recording = Flat();
  for (auto& [schedule, speeds] : recording.speeds) {
    if (schedule != recording.default_schedule) speeds = {1.5, 0.9};
  }
  const Comparison result = CompareSearches({recording}, 1)[0];
  EXPECT_EQ(result.good, 1);
  for (const Effort& effort : {result.random, result.analytic, result.cold, result.warm})
    EXPECT_EQ(effort.trials, 1);
}

TEST(Replay, ASearchThatGivesUpCountsAsTheWholeSpace) {
  Recording recording = Flat();
  const Candidate costliest =
      std::ranges::max(Space(recording.workload, recording.setting), std::less(),
                       [](const Candidate& each) { return each.cost.total(); });
  recording.speeds[ToString(costliest.schedule)] = {2, 2};
  const auto size = static_cast<double>(recording.speeds.size());
  const Comparison result = CompareSearches({recording}, 2)[0];
  EXPECT_EQ(result.random.trials, 1 + size / 2);
  EXPECT_EQ(result.analytic.misses, 2);
  EXPECT_EQ(result.analytic.trials, size);
}

TEST(Replay, OtherTasksTeachWhatTheAnalyticCostLacks) {
  std::mt19937 random(1);
  std::normal_distribution noise(1.0, 0.01);
  std::vector recordings = {Flat(), Flat("c=48,h=14,w=14,k=64,kernel=1")};
  for (Recording& recording : recordings) {
    for (auto& [schedule, speeds] : recording.speeds) {
      // A device that wants few rows in a tile.
      Schedule parsed = ParseSchedule(schedule).value();
      const double speed =
          1 + 1.0 / static_cast<double>(std::max<int64_t>(parsed.knobs["rows"], 4));
      speeds = {speed * noise(random), speed};
    }
  }
  const Comparison result = CompareSearches(recordings, 2)[0];
  EXPECT_LT(result.warm.trials, result.analytic.trials);
  EXPECT_EQ(result.warm.trials, CompareSearches(recordings, 2)[0].warm.trials);
}

TEST(Replay, ARecordingMustCoverTheSpace) {
  Recording recording = Flat();
  recording.speeds.begin()->second = {0.75, 1.25};
  EXPECT_EQ(ToString(ParseRecording(ToString(recording)).value()), ToString(recording));
  recording.speeds.erase(recording.speeds.begin());
  EXPECT_TRUE(absl::IsInvalidArgument(ParseRecording(ToString(recording)).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(ParseRecording("").status()));
}

}  // namespace
}  // namespace hone
