#include "tests/support/command_test.h"

#include <unistd.h>

#include "bench/models/resnet.h"

namespace hone {

CommandTest::CommandTest() {
  Write("net.onnx", WriteResNet({.v2 = true, .width = 8, .image = 32, .classes = 10}));
  OnnxBuilder b;
  b.Output(b.Conv(b.Node("Relu", {b.Conv(b.Input("x", {1, 3, 12, 12}), 3, 16, 3)}), 16, 8, 3));
  Write("tiny.onnx", b.Serialize());
}

Command CommandTest::Wrap(const std::string& line) const {
  return {"sh", "-c", "PATH=$0:$PATH:/usr/sbin; unset HONE_SERVER; " + line, Built("").string()};
}

CommandTest::Outcome CommandTest::Shell(const std::string& line) {
  const std::string status =
      Must(RunCommand(Wrap("(" + line + "\n) >.out 2>.err; echo $?"), In(""), Within(300)));
  return {std::stoi(status), Must(ReadFile(In(".out"))), Must(ReadFile(In(".err")))};
}

std::unique_ptr<Process> CommandTest::Background(const std::string& line,
                                                 const std::string& pid_file) {
  std::filesystem::remove(In(pid_file + ".log"));
  auto process = Must(Process::Start(
      Wrap(fmt::format("echo $$ >{0}; exec {1} >{0}.log 2>&1", pid_file, line)), In(""), true));
  Await("test -s " + pid_file + " -a -e " + pid_file + ".log");
  return process;
}

std::string CommandTest::Ok(const std::string& line) {
  const Outcome outcome = Shell(line);
  EXPECT_EQ(outcome.status, 0) << line << "\n" << outcome.err;
  return outcome.out;
}

std::string CommandTest::Fails(int status, const std::string& line) {
  const Outcome outcome = Shell(line);
  EXPECT_EQ(outcome.status, status) << line << "\n" << outcome.err;
  return outcome.err;
}

void CommandTest::Await(const std::string& line) {
  for (const Deadline deadline = Within(60); Shell(line).status != 0; usleep(20000)) {
    if (!deadline.Check().ok())
      throw std::runtime_error("this never succeeded: " + line + "\n" + Shell("tail *.log").out);
  }
}

}  // namespace hone
