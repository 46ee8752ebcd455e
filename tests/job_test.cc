// Jobs from submission to plan, on a synthetic device and an injected clock.
#include "compiler/wire/wire.h"
#include "server/coordinator.h"
#include "server/lookup.h"
#include "tests/support/support.h"
#include "tests/support/synthetic_device.h"
#include "tuner/duel.h"

namespace hone {
namespace {

Program ThreeConvs() {
  OnnxBuilder b;
  const std::string large = b.Conv(b.Conv(b.Input("x", {1, 3, 56, 56}), 3, 64, 1), 64, 128, 3);
  b.Output(b.Conv(b.Node("GlobalAveragePool", {large}), 128, 16, 1));
  return ProgramOf(Must(Import(b)).graph);
}

class JobTest : public testing::Test {
 protected:
  static constexpr double kSecondsPerSchedule = 0.05;

  JobTest() {
    state_.set_worker("w");
    state_.set_device_class(setting_.target.key());
  }

  void Submit(double seconds, int trials) {
    proto::JobRequest request;
    *request.mutable_program() = ToProto(program_);
    *request.mutable_setting() = ToProto(setting_);
    request.set_time_budget_seconds(seconds);
    request.set_max_trials(trials);
    coordinator_.emplace(log_, [this] { return now_; });
    job_ = Must(coordinator_->Submit(request));
  }

  proto::Progress Progress() {
    int64_t version = -1;
    return Must(coordinator_->Await(job_, version, 0));
  }

  // Returns whether there was a lease.
  bool Step() {
    const proto::Assignment assignment = coordinator_->Sync(state_, 0);
    if (!assignment.has_lease()) return false;
    const proto::Lease::Trials& work = assignment.lease().trials();
    for (const std::string& text : work.candidates())
      ++proposed_[work.workload().DebugString() + text];
    *state_.mutable_result() = device_.Execute(assignment.lease());
    now_ += kSecondsPerSchedule *
            (work.candidates_size() + 1 + 3 * assignment.lease().models().variants_size());
    return true;
  }

  proto::Progress Run(double seconds, int trials) {
    Submit(seconds, trials);
    while (Step()) {
    }
    return Progress();
  }

  std::vector<Choice> Choices() {
    return Must(ChooseSchedules(log_, ModelFingerprint(program_), tasks_, setting_));
  }

  const Program program_ = ThreeConvs();
  const Setting setting_ = {{FindInstructionSet("x86-64-v4")}, 2};
  const std::vector<Task> tasks_ = ExtractTasks(program_, setting_);
  Log log_ = Must(Log::InMemory());
  std::optional<Coordinator> coordinator_;
  SyntheticDevice device_;
  proto::WorkerState state_;
  std::string job_;
  double now_ = 1000;
  std::map<std::string, int> proposed_;
};

TEST_F(JobTest, FindsNearlyTheBestAndSpendsMostOnTheLargestLayer) {
  const proto::Progress progress = Run(0, 150);
  EXPECT_EQ(progress.state(), proto::Progress::FINISHED);
  EXPECT_EQ(progress.trials(), 150);
  EXPECT_GT(progress.tasks(1).trials(), 2 * progress.tasks(2).trials());
  EXPECT_LT(progress.tuned_ms(), 0.95 * progress.default_ms());

  const Workload& workload = tasks_[1].workload;
  const std::vector<Candidate> space = Space(workload, setting_);
  ASSERT_GT(space.size(), 5 * progress.tasks(1).trials());
  const Choice choice = Choices()[1];
  EXPECT_EQ(choice.source, Choice::Source::kPlan);
  const double found = SyntheticDevice::Seconds(workload, setting_, choice.schedule);
  for (const Candidate& each : space)
    EXPECT_LE(found, 1.02 * SyntheticDevice::Seconds(workload, setting_, each.schedule));
}

TEST_F(JobTest, TheBudgetStartsAtTheFirstLeaseAndIncludesTheClosing) {
  Submit(6, 0);
  now_ += 500;
  while (Step()) {
  }
  EXPECT_TRUE(Progress().has_tuned_ms());
  EXPECT_THAT(Progress().elapsed_seconds(), testing::AllOf(testing::Gt(5), testing::Le(6)));
}

TEST_F(JobTest, StopsEarlyOnceNothingImproves) {
  const proto::Progress progress = Run(3600, 0);
  EXPECT_LT(progress.elapsed_seconds(), 60);
  EXPECT_FALSE(progress.still_improving());
}

TEST_F(JobTest, ASmallBudgetStillReachesEveryTask) {
  const proto::Progress progress = Run(0, 6);
  for (const auto& task : progress.tasks()) EXPECT_EQ(task.trials(), 2);
}

TEST_F(JobTest, GoesOnAfterAKillWithoutRepeatingATrial) {
  Submit(0, 1000);
  for (int lease = 0; lease < 4; ++lease) Step();
  coordinator_->Sync(state_, 0);
  const int before = Progress().trials();
  EXPECT_EQ(Run(0, 40).earlier_trials(), before);
  for (const auto& [schedule, count] : proposed_) EXPECT_EQ(count, 1) << schedule;
}

TEST_F(JobTest, RepeatingACallChangesNothing) {
  Submit(0, 100);
  Step();
  const std::string next = coordinator_->Sync(state_, 0).lease().id();
  const int trials = Progress().trials();
  EXPECT_EQ(coordinator_->Sync(state_, 0).lease().id(), next);
  EXPECT_EQ(Progress().trials(), trials);
  EXPECT_EQ(Must(log_.BatchesFor(tasks_[1].key.id(), setting_.target.key())).size(), 1);
}

TEST_F(JobTest, DefaultsWinIfTheTunedModelIsSlower) {
  device_.whole_model_penalty = 3;
  const proto::Progress progress = Run(0, 60);
  EXPECT_EQ(progress.tuned_ms(), progress.default_ms());
  EXPECT_EQ(Choices()[1].schedule, DefaultSchedule(tasks_[1].workload, setting_));
}

TEST_F(JobTest, AHolderThatTurnsOutWrongIsNeverChosenAgain) {
  Run(0, 60);
  const std::string holder = Progress().tasks(1).schedule();
  device_.wrong = {holder};
  Submit(0, 60);
  for (int lease = 0; lease < 3; ++lease) Step();
  EXPECT_NE(ToString(Choices()[1].schedule), holder);
  EXPECT_NE(Choices()[1].source, Choice::Source::kDefault);
}

TEST_F(JobTest, AFaultOfTheMachineEndsTheJobWithItsCause) {
  Submit(60, 0);
  Step();
  state_.mutable_result()->set_error("the disk is full");
  EXPECT_FALSE(Step());
  EXPECT_EQ(Progress().state(), proto::Progress::FAILED);
  EXPECT_EQ(Progress().error(), "the disk is full");
}

TEST_F(JobTest, LookupSaysWhenARecordIsNotExact) {
  Run(0, 40);
  Setting other = setting_;
  other.threads = 4;
  Choice choice = Must(ChooseRecord(log_, ExtractTasks(program_, other)[1], other));
  EXPECT_EQ(choice.source, Choice::Source::kNearest);
  EXPECT_EQ(choice.note, "tuned with --threads 2");
  other.target.chip = "another";
  choice = Must(ChooseRecord(log_, tasks_[1], other));
  EXPECT_EQ(choice.source, Choice::Source::kDefault);
  EXPECT_THAT(choice.note, HasSubstr("tuned only for device class 'generic/"));
}

Rounds Times(std::initializer_list<double> values) { return {values.begin(), values.end()}; }

TEST(DuelTest, AChallengerMustWinClearlyAndOften) {
  const Rounds drifting = Times({10, 20, 30, 40});
  EXPECT_TRUE(JudgeDuel(drifting, Times({9, 19, 29, 39})).challenger_wins);
  EXPECT_FALSE(JudgeDuel(drifting, Times({9.99, 19.99, 29.99, 39.99})).challenger_wins);
  EXPECT_FALSE(JudgeDuel(drifting, Times({5, 10, 31, 41})).challenger_wins);
  EXPECT_FALSE(JudgeDuel(Times({10}), Times({1})).challenger_wins);
}

TEST(CostModelTest, LearnsWhatTheAnalyticCostMisses) {
  std::vector<Sample> samples(60);
  for (size_t index = 0; index < samples.size(); ++index) {
    samples[index] = {{static_cast<float>(index % 7), static_cast<float>(index % 2)},
                      index % 2 == 0 ? 0.2F : -0.2F,
                      1};
  }
  CostModel model;
  const std::array<Features, 2> unseen = {{{3.5F, 0}, {3.5F, 1}}};
  EXPECT_THAT(model.Predict(unseen), testing::ElementsAre(0, 0));
  model.Train(samples);
  EXPECT_THAT(model.Predict(unseen), testing::ElementsAre(testing::FloatNear(0.2F, 0.01F),
                                                          testing::FloatNear(-0.2F, 0.01F)));
}

}  // namespace
}  // namespace hone
