// Boards without a compiler, through launchers.
#include <cstdlib>

#include "tests/support/farm_test.h"

namespace hone {
namespace {

constexpr const char* kAarch64 =
    "--cross-compiler aarch64-linux-gnu-gcc --launcher 'qemu-aarch64 -L /usr/aarch64-linux-gnu "
    "-cpu ";

struct Board {
  std::string flags;
  std::string device_class;
  std::string machine;  // As readelf names it.
};

std::ostream& operator<<(std::ostream& out, const Board& board) {
  return out << board.device_class.substr(9);
}

class BoardTest : public FarmTest, public testing::WithParamInterface<Board> {};

TEST_P(BoardTest, TunesRunsAndCompilesUnderAnEmulator) {
  StartServer();
  StartWorker("worker", "--key board " + GetParam().flags);
  const auto tuned =
      Json<proto::Progress>(Admin("tune tiny.onnx --device board --trials 8 --output best.json"));
  EXPECT_EQ(tuned.device_class(), GetParam().device_class);
  EXPECT_EQ(tuned.failed_trials(), 0);
  EXPECT_TRUE(
      Json<proto::RunReport>(Admin("run net.onnx --device board --check net.onnx")).check_passed());
  Ok("hone compile tiny.onnx --tuning-records best.json --device board --require-tuned -o "
     "board.so");
  EXPECT_THAT(Ok("readelf -h board.so"), HasSubstr(GetParam().machine));
  EXPECT_THAT(Fails(2, "hone run board.so"), HasSubstr("another architecture"));

  // A real board gets an emulator's records only on request.
  const std::string real = "hone compile tiny.onnx --tuning-records best.json --target " +
                           Path(GetParam().device_class).filename().string();
  EXPECT_THAT(Fails(2, real), HasSubstr("matches no layer"));
  EXPECT_THAT(Ok(real + " --records-from board"), HasSubstr("borrowed from 'emulated"));
}

INSTANTIATE_TEST_SUITE_P(
    Arm, BoardTest,
    testing::Values(
        Board{std::string(kAarch64) + "cortex-a53'", "emulated Cortex-A53/aarch64", "AArch64"},
        Board{std::string(kAarch64) + "cortex-a72'", "emulated Cortex-A72/aarch64", "AArch64"},
        Board{"--target armv7 --launcher 'qemu-arm -L /usr/arm-linux-gnueabihf -cpu cortex-a7'",
              "emulated ARM/armv7", "ARM"}));

TEST_F(FarmTest, UnlikeBoardsUnderOneKeyAreSeparateClasses) {
  StartServer();
  StartWorker("a53", std::string("--key pi ") + kAarch64 + "cortex-a53'");
  StartWorker("a72", std::string("--key pi ") + kAarch64 + "cortex-a72'");
  EXPECT_THAT(Fails(2, Admin("tune tiny.onnx --device pi")),
              HasSubstr("'emulated Cortex-A53/aarch64', 'emulated Cortex-A72/aarch64'"));
  EXPECT_EQ(
      Json<proto::Progress>(Admin("tune tiny.onnx --device pi --target cortex-a72 --trials 2"))
          .device_class(),
      "emulated Cortex-A72/aarch64");
}

TEST_F(FarmTest, ACompilerThatDoesNotFitTheDeviceIsNamed) {
  StartServer();
  EXPECT_THAT(Fails(1, "hone-worker --server board.access --key pi --launcher qemu-aarch64"),
              HasSubstr("--cross-compiler"));
  EXPECT_THAT(Fails(2, "hone compile tiny.onnx --target pi5 --cross-compiler cc"),
              HasSubstr("but the target is aarch64-linux-gnu"));
}

TEST_F(FarmTest, ABoardIsReachedThroughSsh) {
  Ok("ssh-keygen -qt ed25519 -N '' -f host && ssh-keygen -qt ed25519 -N '' -f user && mkdir "
     "board-tmp");
  Shell("mkdir -p /run/sshd");
  Write("sshd.conf", fmt::format("HostKey {0}host\nAuthorizedKeysFile {0}user.pub\nStrictModes "
                                 "no\nPermitRootLogin yes\nSetEnv TMPDIR={0}board-tmp\n",
                                 In("").string()));
  Script("sshd.sh", "exec /usr/sbin/sshd -i -f " + In("sshd.conf").string());
  Start("sshd", "socat -d -d TCP-LISTEN:0,bind=127.0.0.1,fork,nodelay EXEC:./sshd.sh,nofork");
  Await("grep -q listening sshd.log");
  Write("ssh.conf",
        "Host board\nHostName 127.0.0.1\nIdentityFile user\nUserKnownHostsFile "
        "known\nStrictHostKeyChecking no\nBatchMode yes\nPort " +
            Ok("grep -m1 listening sshd.log | sed 's/.*://'"));
  StartServer();
  StartWorker("worker", "--key board --launcher 'ssh -F ssh.conf board'");
  ExpectFinishes(Detach("tiny.onnx --device board --trials 8"), 8);
  EXPECT_EQ(Ok("ls board-tmp"), "");
}

// `make test-arm64` builds the worker and sets the variable.
TEST_F(FarmTest, TheArm64WorkerCompletesAJob) {
  const char* sysroot = std::getenv("HONE_ARM64_SYSROOT");
  if (sysroot == nullptr) GTEST_SKIP() << "run by `make test-arm64`";
  const std::string emulator = fmt::format("qemu-aarch64 -L {} -cpu cortex-a72", sysroot);
  StartServer();
  Start("worker", fmt::format("{0} {1} --server board.access --key pi4 --cross-compiler "
                              "aarch64-linux-gnu-gcc --launcher '{0}'",
                              emulator, Built("../arm64/bin/hone-worker").string()));
  ExpectFinishes(Detach("tiny.onnx --device pi4 --trials 8"), 8);
  EXPECT_THAT(Ok(Admin("devices")), HasSubstr("emulated Cortex-A72/aarch64"));
}

}  // namespace
}  // namespace hone
