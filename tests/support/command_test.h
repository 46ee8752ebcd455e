#pragma once

#include <google/protobuf/util/json_util.h>

#include <memory>
#include <string>

#include "tests/support/support.h"

namespace hone {

// Runs the real programs through a shell, in a folder of the test's own.
class CommandTest : public WithFolder {
 protected:
  struct Outcome {
    int status;
    std::string out;
    std::string err;
  };

  CommandTest();

  Outcome Shell(const std::string& line);
  // The shell becomes the command, so that signals to `pid_file`'s number reach it.
  std::unique_ptr<Process> Background(const std::string& line, const std::string& pid_file);
  // Standard output of a command that must succeed.
  std::string Ok(const std::string& line);
  // Standard error of a command that must end with `status`.
  std::string Fails(int status, const std::string& line);
  // Repeats a command until it succeeds.
  void Await(const std::string& line);

  template <typename Report>
  Report Json(const std::string& line) {
    Report report;
    const std::string text = Ok(line + " --json");
    EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(text, &report).ok()) << text;
    return report;
  }

 private:
  Command Wrap(const std::string& line) const;
};

}  // namespace hone
