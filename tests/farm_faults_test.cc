// Real processes that die, stop, lose their network or run out of disk.
#include <unistd.h>

#include "tests/support/farm_test.h"

namespace hone {
namespace {

// Long enough for a loaded test machine, and short enough to wait for.
constexpr const char* kShortLeases = "--lease-timeout 3s";

TEST_F(FarmTest, AKilledWorkersLeaseGoesToAnother) {
  StartServer(kShortLeases);
  StartWorker("first", "--key lab");
  const std::string job = Detach("net.onnx --trials 60");
  AwaitDevices("busy");
  Signal("first", "KILL");
  StartWorker("second", "--key lab");
  ExpectFinishes(job, 60);
  AwaitDevices("lost");
}

TEST_F(FarmTest, AStoppedWorkerLosesItsLeaseAndComesBack) {
  StartServer(kShortLeases);
  StartWorker("worker", "--key lab");
  const std::string job = Detach("net.onnx --trials 60");
  AwaitDevices("busy");
  Signal("worker", "STOP");
  AwaitDevices("lost");
  EXPECT_THAT(Ok(Admin("jobs")), HasSubstr("is lost"));
  Signal("worker", "CONT");
  ExpectFinishes(job, 60);
}

TEST_F(FarmTest, SigtermDrainsAWorker) {
  StartServer();
  StartWorker("worker", "--key lab");
  Detach("--conv2d c=64,h=28,w=28,k=64,kernel=3x3,pad=1 --time-budget 1h");  // Fills a batch.
  AwaitDevices("busy");
  Signal("worker", "TERM");
  ASSERT_OK(Finish("worker"));
  EXPECT_EQ(Json<proto::DeviceList>(Admin("devices")).devices_size(), 0);
  EXPECT_GE(Json<proto::JobList>(Admin("jobs")).jobs(0).trials(), 12);
}

TEST_F(FarmTest, AJobAndItsWatcherOutliveAKilledServer) {
  StartServer();
  StartWorker("worker", "--key lab");
  Start("tune", Admin("tune net.onnx --trials 80 --output best.json"));
  Await("grep -q GFLOPS tune.log");
  Signal("server", "KILL");
  Await("grep -q 'trying again' worker.log");
  StartServer();
  ASSERT_OK(Finish("tune"));
  ExpectFinishes(Json<proto::JobList>(Admin("jobs")).jobs(0).id(), 80);
  Ok("hone compile net.onnx --tuning-records best.json --device lab --require-tuned");
}

TEST_F(FarmTest, OutputsThatTakeLongerToSendThanALeaseLastsStillArrive) {
  StartServer(kShortLeases);
  Script("slow.sh", "pv -qL 60k | socat - TCP:" + address_);
  Start("link", "socat -d -d TCP-LISTEN:0,bind=127.0.0.1,fork EXEC:./slow.sh");
  Await("grep -q listening link.log");
  StartWorker("worker",
              "--key far --rpc-tracker 127.0.0.1:$(grep -m1 listening link.log | sed 's/.*://')");
  OnnxBuilder b;
  b.Output(b.Conv(b.Input("x", {1, 3, 75, 75}), 3, 32, 1));
  Write("wide.onnx", b.Serialize());
  Ok(Admin("run wide.onnx --device far --check wide.onnx"));
  Fails(1, "grep lost server.log");
}

// These make network namespaces and mounts of their own, and remove them again.
class RootFarmTest : public FarmTest {
 protected:
  void SetUp() override {
    if (Shell("unshare --net --mount true").status != 0) GTEST_SKIP() << "this needs root";
  }
  void TearDown() override { Shell(undo_); }

  std::string undo_ = "true";
};

TEST_F(RootFarmTest, AJobOutlivesAPartition) {
  const std::string office = fmt::format("hone-office-{}", getpid());
  const std::string lab = fmt::format("hone-lab-{}", getpid());
  undo_ = fmt::format("ip netns delete {}; ip netns delete {}", office, lab);
  Ok(fmt::format(
      "set -e; ip netns add {0}; ip netns add {1}; ip -n {0} link add wire type veth peer name "
      "wire netns {1}; "
      "ip -n {0} address add 10.77.0.1/24 dev wire; ip -n {1} address add 10.77.0.2/24 dev wire; "
      "ip -n {0} link set lo up; ip -n {0} link set wire up; ip -n {1} link set wire up",
      office, lab));
  const std::string in_office = "ip netns exec " + office + " ";
  address_ = "0.0.0.0:9190";
  StartServer(std::string(kShortLeases) + " --advertise 10.77.0.1:9190", in_office);
  StartWorker("worker", "--key lab", "ip netns exec " + lab);
  const std::string job =
      Json<proto::Progress>(in_office + Admin("tune net.onnx --trials 80 --detach")).id();
  Await(in_office + Admin("devices") + " | grep busy");
  // Packets vanish, and neither side is told.
  Ok(in_office +
     "nft 'add table ip cut; add chain ip cut in { type filter hook input priority 0; }; add rule "
     "ip cut in iifname wire drop'");
  Await(in_office + Admin("devices") + " | grep lost");
  Await("grep -q 'timed out' worker.log");
  Ok(in_office + "nft delete table ip cut");
  EXPECT_EQ(Json<proto::Progress>(in_office + Admin("watch " + job)).trials(), 80);
  EXPECT_EQ(Ok("sqlite3 state/hone.db 'SELECT count(DISTINCT b.task || schedule), count(*) FROM "
               "trials JOIN batches b ON b.id = batch'"),
            "80|80\n");
}

TEST_F(RootFarmTest, AServerWithAFullDiskLosesNothing) {
  undo_ = "umount --lazy state";
  Ok("mkdir state && mount -t tmpfs -o size=4m none state");
  StartServer();
  const std::string job = Detach("net.onnx --device lab --trials 60");
  StartWorker("worker", "--key lab");
  AwaitDevices("busy");
  Fails(1, "cat /dev/zero >state/ballast");
  Await(Admin("jobs") + " | grep 'is full'");
  Ok("rm state/ballast");
  ExpectFinishes(job, 60);
}

TEST_F(RootFarmTest, AWorkerWithAFullDiskEndsTheJobAndRecovers) {
  undo_ = "umount --lazy small";
  Ok("mkdir small && mount -t tmpfs -o size=4m none small");
  StartServer();
  StartWorker("worker", "--key lab", "env TMPDIR=small");
  Fails(1, "cat /dev/zero >small/ballast");
  EXPECT_THAT(Fails(1, Admin("tune net.onnx --time-budget 1h")),
              testing::ContainsRegex("is full|No space left"));
  Ok("rm small/ballast");
  AwaitDevices("idle");
  ExpectFinishes(Detach("tiny.onnx --trials 4"), 4);
}

TEST_F(RootFarmTest, RecordsAreReadFromAReadOnlyDiskAndCodeBuiltOnANoexecOne) {
  undo_ = "umount --lazy disk";
  Ok("mkdir disk && mount -t tmpfs -o size=16m,noexec none disk && hone tune tiny.onnx --trials 4 "
     "--tuning-records disk/log.db");
  Ok("TMPDIR=disk hone run tiny.onnx --check tiny.onnx");
  Ok("mount -o remount,ro disk && hone compile tiny.onnx --tuning-records disk/log.db "
     "--require-tuned");
}

}  // namespace
}  // namespace hone
