// Jobs from submission to plan, on a synthetic device and an injected clock.
#include "compiler/wire/wire.h"
#include "tests/support/coordinator_test.h"
#include "tuner/duel.h"

namespace hone {
namespace {

using JobTest = CoordinatorTest;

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
  const std::string job = Submit(Request(6, 0));
  now_ += 500;
  Drain(worker_);
  EXPECT_TRUE(Progress(job).has_tuned_ms());
  EXPECT_THAT(Progress(job).elapsed_seconds(), testing::AllOf(testing::Gt(5), testing::Le(6)));
}

TEST_F(JobTest, StopsEarlyOnceNothingImproves) {
  const proto::Progress progress = Run(3600, 0);
  EXPECT_LT(progress.elapsed_seconds(), 60);
  EXPECT_FALSE(progress.still_improving());
}

TEST_F(JobTest, ASmallBudgetStillReachesEveryTask) {
  const proto::Progress progress = Run(0, 6);
  for (const auto& task : progress.tasks()) EXPECT_EQ(task.trials(), 2);
  EXPECT_TRUE(progress.still_improving());
}

TEST_F(JobTest, ALaterJobRepeatsNoTrial) {
  Run(0, 40);
  EXPECT_EQ(Run(0, 40).earlier_trials(), 40);
  EXPECT_EQ(StoredTrials().size(), 80);
}

TEST_F(JobTest, DefaultsWinIfTheTunedModelIsSlower) {
  worker_.device.whole_model_penalty = 3;
  const proto::Progress progress = Run(0, 60);
  EXPECT_EQ(progress.tuned_ms(), progress.default_ms());
  EXPECT_EQ(Choices()[1].schedule, DefaultSchedule(tasks_[1].workload, setting_));
}

TEST_F(JobTest, ThePlanKeepsAChainOnlyWhereItIsFaster) {
  OnnxBuilder b;
  const std::string wide = b.Conv(b.Input("x", {1, 3, 224, 224}), 3, 64, 1);
  b.Output(b.Conv(b.Conv(wide, 64, 64, 3, 1, 64), 64, 1, 1));
  const Program program = ProgramOf(Must(Import(b)).graph);
  const std::vector<Chain> defaults = ChainsAt(ChainChoices(program, setting_), 0);
  ASSERT_EQ(defaults.size(), 1);
  const auto planned = [&](double chain_factor) {
    worker_.device.chain_factor = chain_factor;
    proto::JobRequest request = Request(0, 60);
    *request.mutable_program() = ToProto(program);
    Submit(request);
    Drain(worker_);
    return Must(ChooseSchedules(log_, program, {}, setting_, setting_.target.key())).chains;
  };
  EXPECT_THAT(planned(1.5), testing::Optional(testing::IsEmpty()));
  EXPECT_THAT(planned(0.7), testing::Optional(defaults));
}

TEST_F(JobTest, AHolderThatTurnsOutWrongIsNeverChosenAgain) {
  const std::string holder = Run(0, 60).tasks(1).schedule();
  worker_.device.wrong = {holder};
  Submit(Request(0, 60));
  for (int lease = 0; lease < 3; ++lease) Step(worker_);
  EXPECT_NE(ToString(Choices()[1].schedule), holder);
  EXPECT_NE(Choices()[1].source, Choice::Source::kDefault);
}

TEST_F(JobTest, LookupSaysWhenARecordIsNotExact) {
  Run(0, 40);
  const std::vector<proto::Record> records = Must(log_.RecordsFor(tasks_[1].key.identity()));
  Setting other = setting_;
  other.threads = 4;
  Choice choice =
      ChooseRecord(records, ExtractTasks(program_, other)[1], other, other.target.key());
  EXPECT_EQ(choice.source, Choice::Source::kNearest);
  EXPECT_EQ(choice.note, "tuned with --threads 2");
  other.target.chip = "another";
  choice = ChooseRecord(records, tasks_[1], other, other.target.key());
  EXPECT_EQ(choice.source, Choice::Source::kDefault);
  EXPECT_THAT(choice.note, HasSubstr("tuned only for device class 'synthetic/"));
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
