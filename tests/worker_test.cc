// Real leases, with faults put into the generated code by a wrapper around the compiler.
#include "worker/worker.h"

#include "compiler/program/spec.h"
#include "compiler/wire/task.h"
#include "compiler/wire/wire.h"
#include "tests/support/support.h"

namespace hone {
namespace {

constexpr const char* kHolder = "direct:input=1,rows=2";
// The only candidate that prefetches weights, which is where the faults go.
constexpr const char* kVictim = "direct:input=1,prefetch=1,rows=3";
constexpr const char* kBystander = "winograd:rows=2,tile_h=2,tile_w=2";

class WorkerTest : public WithFolder {
 protected:
  proto::LeaseResult RunWith(const std::string& script) {
    const Path compiler = Script("cc", script + "\nexec cc \"$@\"");
    Equipment equipment = Must(Equipment::Create({.compiler = compiler}));
    equipment.patience_seconds = 1;
    const Setting setting = SettingFor("native");
    const Program program =
        ProgramOf(Must(ParseConvSpec("c=16,h=9,w=9,k=20,kernel=3,pad=1,epilogue=bias")).graph);
    proto::Lease lease;
    *lease.mutable_setting() = ToProto(setting);
    proto::Lease::Trials* work = lease.mutable_trials();
    *work->mutable_workload() = ExtractTasks(program, setting)[0].key.workload();
    work->set_default_schedule(kHolder);
    work->set_holder(kHolder);
    work->add_candidates(kVictim);
    work->add_candidates(kBystander);
    work->add_candidates("direct:rows=32,vectors=16");
    work->add_candidates("direct\"); system(\"touch owned\"); //:rows=1");
    return Worker(std::move(equipment), "").Execute(lease);
  }

  // Runs `statement` in the victim's inner loop, and returns its trial.
  proto::Measurement Sabotage(const std::string& statement) {
    const proto::LeaseResult result =
        RunWith(fmt::format("for f; do case $f in kernels_*.c) sed -i 's/__builtin_prefetch(.*, 0, "
                            "2);/{}/' $f;; esac; done",
                            statement));
    EXPECT_EQ(result.error(), "");
    EXPECT_EQ(result.holder().outcome(), proto::OK);
    EXPECT_EQ(result.trials().at(1).outcome(), proto::OK);
    EXPECT_EQ(result.trials().at(0).seconds_size(), 0);
    return result.trials().at(0);
  }
};

TEST_F(WorkerTest, ChecksAndTimesEachCandidate) {
  const proto::LeaseResult result = RunWith("");
  ASSERT_EQ(result.trials_size(), 4) << result.error();
  for (const proto::Measurement& each : {result.holder(), result.trials(0), result.trials(1)}) {
    EXPECT_EQ(each.outcome(), proto::OK) << each.reason();
    EXPECT_GE(each.seconds_size(), 2);
    EXPECT_GT(each.gflops(), 0);
  }
  EXPECT_EQ(result.trials(2).outcome(), proto::ILLEGAL);
  EXPECT_EQ(result.trials(3).outcome(), proto::ILLEGAL);
  EXPECT_THAT(result.provenance().flags(), HasSubstr("-ffp-contract=off"));
}

TEST_F(WorkerTest, ACrashCostsOneTrial) {
  const proto::Measurement trial = Sabotage("__builtin_trap();");
  EXPECT_EQ(trial.outcome(), proto::CRASHED);
  EXPECT_THAT(trial.reason(), HasSubstr("signal"));
}

TEST_F(WorkerTest, AHangCostsOneTrial) {
  EXPECT_EQ(Sabotage("for (;;) {}").outcome(), proto::TIMED_OUT);
}

TEST_F(WorkerTest, CodeThatDoesNotCompileCostsOneTrial) {
  const proto::Measurement trial = Sabotage("nonsense;");
  EXPECT_EQ(trial.outcome(), proto::BUILD_FAILED);
  EXPECT_THAT(trial.reason(), HasSubstr("nonsense"));
}

TEST_F(WorkerTest, OneElementSlightlyWrongCostsOneTrial) {
  const proto::Measurement trial = Sabotage("if (p4[0] == p4[0]) p4[0] += 1e-6f;");
  EXPECT_EQ(trial.outcome(), proto::WRONG_ANSWER);
  EXPECT_THAT(trial.reason(), HasSubstr("offset 0"));
}

TEST_F(WorkerTest, StrayAccessesAreCaught) {
  EXPECT_EQ(Sabotage("p4[-1] = 0;").outcome(), proto::WRONG_ANSWER);
  EXPECT_EQ(Sabotage("p4[9 * 9 * 20] = 0;").outcome(), proto::CRASHED);
}

TEST_F(WorkerTest, AFullDiskIsTheMachinesFault) {
  const proto::LeaseResult result = RunWith(
      "case \"$*\" in *kernels_*) echo 'error writing to x.o: No space left on device'; exit 1;; "
      "esac");
  EXPECT_THAT(result.error(), HasSubstr("is full"));
  EXPECT_EQ(result.trials_size(), 0);
}

TEST_F(WorkerTest, ACompilerThatBuildsNothingIsTheMachinesFault) {
  EXPECT_THAT(RunWith("case \"$*\" in *kernels_*) echo 'unknown option'; exit 1;; esac").error(),
              HasSubstr("unknown option"));
}

TEST(CheckerTest, RefusesAFirstOutputThatIsWrongOrUnwritten) {
  const Operand row = Operand::Dense({5});
  Checker checker(Workload::Copy(row, row));
  std::string output = checker.contents()[checker.program().inputs[0].buffer];
  const std::string right = output;
  const InstructionSet& isa = InstructionSets()[0];
  output[6] ^= 1;
  EXPECT_THAT(Message(checker.Adopt(output, isa)), HasSubstr("element [1]"));
  std::memcpy(output.data(), &kCanary, sizeof kCanary);
  EXPECT_THAT(Message(checker.Adopt(output, isa)), HasSubstr("unwritten"));
  EXPECT_EQ(checker.Adopt(right, isa), OkStatus());
}

}  // namespace
}  // namespace hone
