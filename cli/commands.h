#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "base/status.h"

namespace hone {

inline constexpr const char* kDefaultLog = "hone.db";

// Every command's flags. Empty or zero means not given.
struct Options {
  bool json = false;
  std::string model;
  std::string conv2d;
  std::string input_shapes;
  std::string target;
  std::string device;
  int threads = 0;
  std::string cores;
  std::string precision = "fp32";
  std::string tuning_records;
  std::string output;

  // tune
  std::string time_budget;
  int trials = 0;

  // compile
  bool no_records = false;
  bool require_tuned = false;
  std::string output_format = "so";
  std::string module_name = "model";
  std::string cross_compiler;
  std::optional<std::string> dump_code;

  // run
  std::string inputs;
  std::string fill_mode;
  bool print_time = false;
  bool profile = false;
  int repeat = 0;
  int number = 1;
  std::string check;
};

// Each prints its result on standard output, and progress on standard error.
Status Tune(const Options& options);
Status Compile(const Options& options);
Status Run(const Options& options);
Status Tasks(const Options& options);
Status Best(const Options& options);

// From now on, the first SIGINT or SIGTERM only sets the returned flag.
std::atomic<bool>& CatchInterrupts();

}  // namespace hone
