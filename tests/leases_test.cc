// One named scenario for each way that a lease can go, on an injected clock.
#include "compiler/wire/wire.h"
#include "server/gate.h"
#include "server/query.h"
#include "tests/support/coordinator_test.h"
#include "tests/support/dice.h"

namespace hone {
namespace {

using testing::AllOf;
using testing::Each;
using testing::Pair;
using LeaseTest = CoordinatorTest;

std::vector<std::string> CandidatesOf(const proto::Assignment& assignment) {
  const auto& candidates = assignment.lease().trials().candidates();
  return {candidates.begin(), candidates.end()};
}

auto OnceEach(int count) { return AllOf(testing::SizeIs(count), Each(Pair(testing::_, 1))); }

TEST_F(LeaseTest, RepeatingACallChangesNothing) {
  const proto::JobRequest request = Request(0, 100);
  Submit(request);
  Submit(request);
  Step(worker_);
  const proto::WorkerState state = worker_.state;
  const std::string next = Sync(worker_).lease().id();
  worker_.state = state;
  const proto::Assignment again = Sync(worker_);
  EXPECT_EQ(again.lease().id(), next);
  EXPECT_TRUE(again.result_stored());
  EXPECT_THAT(StoredTrials(), OnceEach(12));
  EXPECT_EQ(Must(coordinator_->Jobs()).jobs_size(), 1);
}

TEST_F(LeaseTest, HeartbeatsKeepALeaseUntilItsDeadline) {
  Submit(Request(0, 100));
  const std::string lease = Sync(worker_).current();
  worker_.state.set_running(lease);
  for (int beat = 0; beat < 360; ++beat) {
    now_ += 10;
    const proto::Assignment reply = Sync(worker_);
    ASSERT_EQ(reply.current(), lease);
    ASSERT_FALSE(reply.has_lease());
  }
  now_ += 10;
  EXPECT_EQ(Sync(worker_).current(), "");
}

TEST_F(LeaseTest, ASilentWorkersBatchGoesToAnotherAndItsLateResultIsIgnored) {
  const std::string job = Submit(Request(60, 0));
  const proto::Assignment first = Sync(worker_);
  now_ += kLeaseTimeout + 1;
  EXPECT_EQ(StateOf(worker_), "lost");
  EXPECT_EQ(Progress(job).elapsed_seconds(), 0);
  FakeWorker other("other");
  EXPECT_EQ(CandidatesOf(Sync(other)), CandidatesOf(first));
  *worker_.state.mutable_result() = worker_.device.Execute(first.lease());
  EXPECT_FALSE(Sync(worker_).result_stored());
  EXPECT_TRUE(StoredTrials().empty());
}

TEST_F(LeaseTest, ACandidateThatKillsWorkersIsFoundAndNotLeasedAgain) {
  const std::string job = Submit(Request(0, 60));
  const std::string killer = CandidatesOf(Sync(worker_)).at(3);
  now_ += kLeaseTimeout + 1;
  int deaths = 1;
  for (int lease = 0; lease < 100 && !HasEnded(Progress(job)); ++lease) {
    FakeWorker fresh(fmt::format("fresh{}", deaths));
    if (std::ranges::count(CandidatesOf(Sync(fresh)), killer) > 0) {
      ++deaths;
      now_ += kLeaseTimeout + 1;
    } else if (Step(fresh)) {
      Sync(fresh);
    }
  }
  EXPECT_EQ(deaths, 4);
  EXPECT_EQ(Progress(job).state(), proto::Progress::FINISHED);
  EXPECT_EQ(Progress(job).failed_trials(), 1);
  EXPECT_THAT(StoredTrials(), OnceEach(60));
}

TEST_F(LeaseTest, AWorkloadThatKillsEveryWorkerEndsItsJob) {
  const std::string job = Submit(Request(0, 0));
  int deaths = 0;
  for (; deaths < 100; ++deaths, now_ += kLeaseTimeout + 1) {
    FakeWorker fresh(fmt::format("fresh{}", deaths));
    if (!Sync(fresh).has_lease()) break;
  }
  EXPECT_LE(deaths, 20 * std::ssize(tasks_));
  EXPECT_THAT(Progress(job).error(), HasSubstr("workers were lost"));
}

TEST_F(LeaseTest, ADrainingWorkerHandsInItsResultAndGetsNoMore) {
  const std::string job = Submit(Request(0, 100));
  Step(worker_);
  worker_.state.set_draining(true);
  const proto::Assignment reply = Sync(worker_);
  EXPECT_TRUE(reply.result_stored());
  EXPECT_FALSE(reply.has_lease());
  EXPECT_EQ(StateOf(worker_), "gone");
  EXPECT_THAT(Progress(job).note(), HasSubstr("no worker matches"));
}

TEST_F(LeaseTest, ARevokedWorkersLeaseIsFreeAtOnce) {
  Submit(Request(0, 100));
  const proto::Assignment first = Sync(worker_);
  coordinator_->Dismiss("boards");
  FakeWorker other("other");
  EXPECT_EQ(CandidatesOf(Sync(other)), CandidatesOf(first));
}

TEST_F(LeaseTest, CancellingTakesTheLeaseBack) {
  const std::string job = Submit(Request(0, 100));
  worker_.state.set_running(Sync(worker_).current());
  proto::Identity owner;
  owner.set_name("owner");
  EXPECT_EQ(Must(coordinator_->Cancel(job, owner)).state(), proto::Progress::CANCELLED);
  EXPECT_EQ(Sync(worker_).current(), "");
  Restart();
  EXPECT_EQ(Progress(job).state(), proto::Progress::CANCELLED);
}

TEST_F(LeaseTest, AJobGoesOnAfterARestartWithItsBudget) {
  const std::string job = Submit(Request(0, 100));
  for (int lease = 0; lease < 4; ++lease) Step(worker_);
  const proto::Progress before = Progress(job);
  now_ += 500;
  Restart();
  EXPECT_EQ(Progress(job).trials(), before.trials());
  EXPECT_THAT(Progress(job).elapsed_seconds(),
              AllOf(testing::Gt(1), testing::Le(before.elapsed_seconds())));
  Drain(worker_);
  EXPECT_EQ(Progress(job).state(), proto::Progress::FINISHED);
  EXPECT_THAT(StoredTrials(), OnceEach(100));
}

TEST_F(LeaseTest, AWorkersFaultEndsTheJobOnlyIfItIsTheLast) {
  const std::string job = Submit(Request(60, 0));
  FakeWorker other("other");
  Step(worker_);
  Step(other);
  for (FakeWorker* each : {&worker_, &other}) {
    EXPECT_FALSE(HasEnded(Progress(job)));
    each->state.mutable_result()->set_error("the disk is full");
    each->state.set_fault("the disk is full");
    EXPECT_FALSE(Step(*each));
    EXPECT_EQ(StateOf(*each), "faulty");
  }
  EXPECT_THAT(Progress(job).error(), HasSubstr("the disk is full"));
}

TEST_F(LeaseTest, AResultThatMakesNoSenseIsNotStored) {
  const std::string job = Submit(Request(60, 0));
  Step(worker_);
  worker_.state.mutable_result()->mutable_trials(0)->set_seconds(0, NAN);
  EXPECT_FALSE(Step(worker_));
  EXPECT_EQ(StateOf(worker_), "set aside");
  EXPECT_TRUE(StoredTrials().empty());
  EXPECT_FALSE(HasEnded(Progress(job)));
}

TEST_F(LeaseTest, AWorkerOfAnotherVersionIsTurnedAway) {
  worker_.state.mutable_info()->set_generator_version(kGeneratorVersion + 1);
  EXPECT_THAT(Message(coordinator_->Sync("boards", worker_.state).status()),
              HasSubstr("version mismatch"));
}

TEST_F(LeaseTest, WorkersOnOneMachineTakeTurns) {
  Submit(Request(0, 0));
  FakeWorker twin("twin");
  twin.state.mutable_info()->set_machine(worker_.state.info().machine());
  FakeWorker compiles_there("board");
  compiles_there.state.mutable_info()->set_build_machine(worker_.state.info().machine());
  ASSERT_TRUE(Step(worker_));
  EXPECT_FALSE(Sync(twin).has_lease());
  EXPECT_FALSE(Sync(compiles_there).has_lease());
  EXPECT_FALSE(Step(worker_));
  EXPECT_TRUE(Step(twin));
}

TEST_F(LeaseTest, WaitingForOneGpuDoesNotHoldUpAnotherOnTheSameHost) {
  Submit(Request(0, 0));
  FakeWorker twin("twin");
  twin.state.mutable_info()->set_machine(worker_.state.info().machine());
  FakeWorker other("other");
  for (FakeWorker* each : {&worker_, &twin, &other})
    each->state.mutable_info()->set_build_machine("host");
  ASSERT_TRUE(Step(worker_));
  EXPECT_FALSE(Sync(twin).has_lease());
  EXPECT_TRUE(Sync(other).has_lease());
  EXPECT_FALSE(Step(worker_));
  EXPECT_TRUE(Step(twin));
}

TEST_F(LeaseTest, AMachineStaysTakenUntilACancelledLeaseHasStopped) {
  const std::string job = Submit(Request(0, 0));
  Submit(Request(0, 0));
  FakeWorker twin("twin");
  twin.state.mutable_info()->set_machine(worker_.state.info().machine());
  worker_.state.set_running(Sync(worker_).current());
  proto::Identity admin;
  admin.set_role(proto::ADMIN);
  Must(coordinator_->Cancel(job, admin));
  EXPECT_FALSE(Sync(twin).has_lease());
  worker_.state.clear_running();
  EXPECT_FALSE(Sync(worker_).has_lease());
  EXPECT_TRUE(Sync(twin).has_lease());
}

TEST_F(LeaseTest, RevokingAnOwnerCancelsItsJobs) {
  const std::string job = Submit(Request(0, 0));
  coordinator_->Dismiss("owner");
  EXPECT_EQ(Progress(job).state(), proto::Progress::CANCELLED);
}

TEST_F(LeaseTest, AKeyMeansTheBoardsThatHaveItNow) {
  FakeWorker old("old");
  Target other = setting_.target;
  other.chip = "retired";
  *old.state.mutable_info()->mutable_device_class() = ToProto(other);
  worker_.state.mutable_info()->set_threads(4);
  for (FakeWorker* each : {&old, &worker_}) Sync(*each);
  now_ += kLeaseTimeout + 1;
  FakeWorker current("current");
  Sync(current);
  proto::BestRequest request;
  *request.mutable_program() = ToProto(program_);
  request.mutable_placement()->set_device("synthetic");
  const auto attached = [&](const std::string& device) { return coordinator_->Attached(device); };
  EXPECT_EQ(Must(FindBest(log_, request, attached)).setting().threads(), 2);
  EXPECT_THAT(Refusal(FindBest(log_, request).status()), HasSubstr("several"));
  Submit(Request(0, 6));
  Drain(current);
  const proto::BestReply offline = Must(FindBest(log_, request));
  EXPECT_EQ(offline.tasks(1).source(), "plan");
  const Schedule planned = Must(ParseSchedule(offline.tasks(1).schedule()));
  EXPECT_NEAR(offline.tasks(1).ms(),
              1e3 * SyntheticDevice::Seconds(tasks_[1].workload, setting_, planned), 1e-9);
}

TEST_F(LeaseTest, AWorkerOutOfLineWithItsClassIsSetAsideForAWhile) {
  const std::string job = Submit(Request(0, 0));
  FakeWorker second("second");
  FakeWorker slow("slow");
  slow.device.slowness = 2;
  for (int round = 0; round < 6; ++round) {
    for (FakeWorker* each : {&worker_, &second, &slow}) Step(*each);
  }
  EXPECT_EQ(StateOf(slow), "set aside");
  EXPECT_NE(StateOf(worker_), "set aside");
  EXPECT_NE(StateOf(second), "set aside");
  now_ += 601;
  EXPECT_TRUE(Step(slow)) << Progress(job).DebugString();
}

TEST_F(LeaseTest, HigherPrioritiesGoFirstAndEqualOnesShare) {
  proto::JobRequest stalled = Request(0, 0);
  *stalled.mutable_setting() = ToProto(Setting{setting_.target, 64});
  Submit(stalled);
  const std::string first = Submit(Request(0, 0));
  for (int lease = 0; lease < 8; ++lease) Step(worker_);
  proto::JobRequest request = Request(0, 0);
  request.mutable_placement()->set_threads(1);
  const std::string second = Submit(request);
  const double head_start = Progress(first).elapsed_seconds();
  for (int lease = 0; lease < 10; ++lease) Step(worker_);
  EXPECT_NEAR(Progress(first).elapsed_seconds() - head_start, Progress(second).elapsed_seconds(),
              2);

  request = Request(0, 36);
  request.mutable_placement()->set_cold_weights(true);
  request.set_priority(1);
  const std::string urgent = Submit(request);
  Step(worker_);
  const int others = Progress(first).trials() + Progress(second).trials();
  while (Progress(urgent).trials() < 36) Step(worker_);
  EXPECT_EQ(Progress(first).trials() + Progress(second).trials(), others);
}

TEST_F(LeaseTest, EqualTasksAreMeasuredOnceByAnyNumberOfWorkers) {
  const std::vector jobs = {Submit(Request(0, 0)), Submit(Request(0, 0))};
  std::vector<FakeWorker> workers = {FakeWorker("a"), FakeWorker("b"), FakeWorker("c"),
                                     FakeWorker("d"), FakeWorker("e")};
  for (int round = 0; round < 100; ++round) {
    for (FakeWorker& each : workers) Step(each);
  }
  EXPECT_THAT(StoredTrials(), OnceEach(Progress(jobs[0]).trials() + Progress(jobs[1]).trials()));
  for (const std::string& job : jobs) EXPECT_EQ(Progress(job).state(), proto::Progress::FINISHED);
  // A challenger that beat an earlier holder still got its duel.
  const double best = SyntheticDevice::Seconds(tasks_[1].workload, setting_, Choices()[1].schedule);
  for (const proto::Batch& batch :
       Must(log_.BatchesFor(tasks_[1].key.id(), setting_.target.key()))) {
    for (const proto::Measurement& trial : batch.trials())
      EXPECT_LE(best, 1.011 * trial.seconds(0));
  }
}

// Every number of a request in turn gets values that no client would send.
void ForEachNumber(google::protobuf::Message& message,
                   const std::function<void(const std::function<void(int64_t)>&)>& visit) {
  using Field = google::protobuf::FieldDescriptor;
  const auto* reflection = message.GetReflection();
  for (int index = 0; index < message.GetDescriptor()->field_count(); ++index) {
    const Field* field = message.GetDescriptor()->field(index);
    const int count = field->is_repeated() ? reflection->FieldSize(message, field) : 1;
    for (int item = 0; item < count; ++item) {
      if (field->cpp_type() == Field::CPPTYPE_MESSAGE && field->is_repeated()) {
        ForEachNumber(*reflection->MutableRepeatedMessage(&message, field, item), visit);
      } else if (field->cpp_type() == Field::CPPTYPE_MESSAGE &&
                 reflection->HasField(message, field)) {
        ForEachNumber(*reflection->MutableMessage(&message, field), visit);
      } else if (field->cpp_type() == Field::CPPTYPE_INT64 && field->is_repeated()) {
        visit([&](int64_t value) { reflection->SetRepeatedInt64(&message, field, item, value); });
      } else if (field->cpp_type() == Field::CPPTYPE_INT64) {
        visit([&](int64_t value) { reflection->SetInt64(&message, field, value); });
      } else if (field->cpp_type() == Field::CPPTYPE_INT32) {
        visit([&](int64_t value) {
          reflection->SetInt32(&message, field,
                               static_cast<int>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX)));
        });
      }
    }
  }
}

TEST_F(LeaseTest, MalformedJobsAreRefusedOrRunAndNeverCrash) {
  proto::JobRequest original = Request(0, 2);
  *original.mutable_setting() = ToProto(setting_);
  int numbers = 0;
  ForEachNumber(original, [&](const auto&) { ++numbers; });
  Dice dice(TestSeed());
  int refused = 0;
  for (int chosen = 0; chosen < numbers; ++chosen) {
    proto::JobRequest request = original;
    request.set_id(fmt::format("{:08x}", chosen));
    int position = 0;
    ForEachNumber(request, [&](const auto& set) {
      if (position++ == chosen)
        set(dice.Pick({-1, 0, 2, 77, 1 << 20, INT32_MAX, INT64_MAX, INT64_MIN}));
    });
    proto::BestRequest query;
    *query.mutable_program() = request.program();
    *query.mutable_fallback() = request.setting();
    const Status answered = FindBest(log_, query).status();
    const Status submitted = coordinator_->Submit(request, "owner").status();
    for (const Status& status : {answered, submitted})
      EXPECT_TRUE(status.ok() || absl::IsInvalidArgument(status)) << status;
    refused += submitted.ok() ? 0 : 1;
    if (submitted.ok()) Drain(worker_);
  }
  EXPECT_GT(refused, numbers / 2);
  EXPECT_EQ(Run(0, 6).state(), proto::Progress::FINISHED);
}

TEST_F(LeaseTest, AFloodIsRefusedAndOthersAreNot) {
  const auto gate = Must(Gate::Create(*state_, [this] { return now_; }));
  std::map<std::string, std::string> credentials;
  for (const std::string name : {"loud", "quiet"}) {
    proto::Invitation invitation;
    invitation.set_name(name);
    invitation.set_role(proto::VIEWER);
    credentials[name] = Must(gate->Invite(invitation));
  }
  int admitted = 0;
  for (int call = 0; call < 5000; ++call)
    admitted += gate->Admit(credentials["loud"], proto::VIEWER).ok() ? 1 : 0;
  EXPECT_EQ(admitted, 1000);
  EXPECT_EQ(gate->Admit(credentials["quiet"], proto::VIEWER).status(), OkStatus());
  now_ += 1;
  EXPECT_EQ(gate->Admit(credentials["loud"], proto::VIEWER).status(), OkStatus());
}

}  // namespace
}  // namespace hone
