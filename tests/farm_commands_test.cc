// The farm as a team uses it.
#include "tests/support/farm_test.h"
#include "tests/support/text_model.h"

namespace hone {
namespace {

using testing::AllOf;

TEST_F(FarmTest, TunesQueriesCompilesAndRunsForADevice) {
  StartServer();
  StartWorker("worker", "--key lab");
  const auto tuned =
      Json<proto::Progress>(Admin("tune tiny.onnx --device lab --trials 10 --output best.json"));
  EXPECT_EQ(tuned.trials(), 10);
  EXPECT_TRUE(tuned.has_tuned_ms());
  EXPECT_THAT(Ok(Admin("jobs")), AllOf(HasSubstr("tiny.onnx"), HasSubstr("finished")));

  const std::string spec = tuned.tasks(1).spec();
  for (const std::string& subject :
       {std::string("tiny.onnx --device lab"), "--job " + tuned.id(), std::string("--device lab"),
        "--device lab --conv2d " + spec}) {
    const auto best = Json<proto::TasksReport>(Admin("best " + subject));
    ASSERT_GT(best.tasks_size(), 0) << subject;
    for (const auto& task : best.tasks())
      EXPECT_TRUE(task.tuned() && task.gflops() > 0 && task.gain() > 0) << subject;
  }
  EXPECT_FALSE(
      Json<proto::TasksReport>(Admin("best --device lab --conv2d c=5,h=5,w=5,k=5,kernel=1"))
          .tasks(0)
          .tuned());

  EXPECT_THAT(Ok(Admin("compile tiny.onnx --device lab --require-tuned -o online.so")),
              HasSubstr("2 of 2 layers tuned, from the server"));
  Ok("hone compile tiny.onnx --tuning-records best.json --device lab --require-tuned -o offline.so "
     "&& cmp online.so offline.so");
  EXPECT_THAT(Fails(2, "hone compile tiny.onnx --tuning-records best.json --device other"),
              HasSubstr("'lab'"));

  const auto run = Json<proto::RunReport>(Admin(
      "run tiny.onnx --device lab --check tiny.onnx --print-time --number 2 --profile -o far.npz"));
  EXPECT_TRUE(run.check_passed());
  EXPECT_GT(run.median_ms(), 0);
  EXPECT_EQ(run.profile(0).name(), "Conv0");
  Ok("hone run online.so -o near.npz && cmp near.npz far.npz");
  EXPECT_THAT(Fails(2, Admin("run online.so --device lab")), HasSubstr("ONNX file"));
}

TEST_F(FarmTest, TunesAndRunsAModelThatLoopsSelectsAndFails) {
  Write("loop.onnx",
        ModelFromText(
            R"((float[1,8,5,5] x, int64[1] i) => (int64[] found, bool[] above, int64[] picked) {
    y = Loop(two, yes, x) <body = b (int64 n, bool c, float[] s) => (bool c, float[] next) {
      half = Conv<pads = [1, 1, 1, 1]>(s, w)
      next = Conv<pads = [1, 1, 1, 1]>(half, w, bias) }>
    above = Greater(y, nil)
    found = NonZero(above)
    picked = Gather(at0, i) })",
            {{"w", Tensor::Random({8, 8, 3, 3}, 1)}, {"bias", Tensor::Random({8}, 2)}}));
  StartServer();
  StartWorker("worker", "--key lab");
  EXPECT_TRUE(
      Json<proto::Progress>(Admin("tune loop.onnx --device lab --trials 10")).has_tuned_ms());
  const auto run = Json<proto::RunReport>(
      Admin("run loop.onnx --device lab --fill-mode zeros --check loop.onnx --profile"));
  EXPECT_TRUE(run.check_passed());
  EXPECT_THAT(run.outputs(0).shape(1), AllOf(testing::Gt(0), testing::Lt(200)));
  for (const std::string& line :
       {Admin("run loop.onnx --device lab"), std::string("hone run loop.onnx")}) {
    EXPECT_THAT(Fails(2, line + " --fill-mode ones"),
                HasSubstr("outside an axis of 1, in layer 'picked'"));
  }
}

TEST_F(FarmTest, AJobWithNoWorkerSaysSoAndWaits) {
  StartServer();
  const Outcome submitted = Shell(Admin("tune tiny.onnx --device late --trials 4 --detach"));
  EXPECT_THAT(submitted.err, HasSubstr("no worker matches device 'late'"));
  const std::string doomed = Detach("net.onnx --device never");
  StartWorker("worker", "--key late");
  ExpectFinishes(submitted.out.substr(0, submitted.out.size() - 1), 4);
  EXPECT_THAT(Ok(Admin("jobs")),
              HasSubstr("waiting: no worker matches device 'never': attached are 'late'"));
  EXPECT_THAT(Ok(Admin("cancel " + doomed)), HasSubstr("is cancelled"));
  EXPECT_THAT(Fails(1, Admin("watch " + doomed)), HasSubstr("cancelled"));
  EXPECT_THAT(Fails(2, Admin("watch 0123456789")), HasSubstr("no job"));
}

TEST_F(FarmTest, CtrlCCancelsATuneButOnlyLeavesAWatch) {
  StartServer();
  StartWorker("worker", "--key lab");
  const std::string job = Detach("net.onnx --time-budget 1h");
  for (const auto& [name, line] : std::map<std::string, std::string>{
           {"watch", "watch " + job}, {"tune", "tune tiny.onnx --time-budget 1h"}}) {
    Start(name, Admin(line));
    Await("grep -q GFLOPS " + name + ".log");
    Signal(name, "INT");
    EXPECT_THAT(Message(Finish(name)), HasSubstr("exit status 1"));
  }
  const auto jobs = Json<proto::JobList>(Admin("jobs")).jobs();
  EXPECT_EQ(jobs.at(0).state(), proto::Progress::CANCELLED);
  EXPECT_EQ(jobs.at(1).state(), proto::Progress::SEARCHING);
}

TEST_F(FarmTest, RecordsMoveBetweenFilesAndServers) {
  Ok("hone tune tiny.onnx --trials 6 --tuning-records a.db && hone tune tiny.onnx --trials 4 "
     "--threads 1 --tuning-records b.db");
  const std::string trials = "sqlite3 all.db 'SELECT count(*) FROM trials'";
  EXPECT_EQ(Ok("hone records merge a.db b.db -o all.db >&2 && hone records merge b.db all.db a.db "
               "-o all.db >&2 && " +
               trials),
            "10\n");
  Ok("for log in a b all; do hone records export --tuning-records $log.db -o $log.json || exit; "
     "done");
  Ok("hone records merge b.json a.json -o joined.json && cmp joined.json all.json");
  EXPECT_THAT(Fails(2, "hone records merge a.db -o joined.json"),
              HasSubstr("cannot hold the trials"));

  EXPECT_EQ(Ok("hone records prune --tuning-records all.db >&2 && " + trials), "10\n");
  EXPECT_EQ(Ok("hone records prune --tuning-records all.db --older-than 1ms >&2 && " + trials),
            "0\n");
  Ok("hone records export --tuning-records all.db -o pruned.json && cmp pruned.json all.json");

  StartServer();
  Ok(Admin("records import all.json") + " && " + Admin("records import all.json"));
  Ok(Admin("records export -o served.json") + " && cmp served.json all.json");
}

TEST_F(FarmTest, ARecordThatIsNoLongerLegalIsKeptAndReported) {
  Ok("hone tune --conv2d c=8,h=8,w=8,k=8,kernel=1 --trials 1 -o old.json && "
     "sed -i 's/\"direct[^\"]*\"/\"direct:retired=1\"/; "
     "s/\"generator_version\":[0-9]*/\"generator_version\":0/' old.json");
  EXPECT_THAT(Ok("hone best --conv2d c=8,h=8,w=8,k=8,kernel=1 --tuning-records old.json"),
              HasSubstr("no knob 'retired'"));
  Ok("rm hone.db && hone tune --conv2d c=8,h=8,w=8,k=8,kernel=1 --trials 3 -o old.json && grep -q "
     "retired "
     "old.json");
  Ok("sed -i 's/\"generator_version\":[0-9]*/\"generator_version\":0/' old.json && "
     "hone compile --conv2d c=8,h=8,w=8,k=8,kernel=1 --tuning-records old.json --require-tuned");
}

TEST_F(FarmTest, TheDocumentedClientGetsASchedule) {
  StartServer();
  StartWorker("worker", "--key pi5");
  Ok(Admin("tune --device pi5 --trials 2 --conv2d c=64,h=56,w=56,k=64,kernel=3x3,pad=1"));
  Ok(fmt::format(
      "protoc -I '{0}' --python_out=. '{0}'/proto/*.proto && cp '{0}'/docs/best_client.py .",
      HONE_SOURCE_DIR));
  EXPECT_THAT(Ok("/usr/bin/python3 best_client.py state/admin.access pi5 "
                 "c=64,h=56,w=56,k=64,kernel=3x3,pad=1"),
              testing::ContainsRegex("^(direct|winograd):.* GFLOPS"));
}

}  // namespace
}  // namespace hone
