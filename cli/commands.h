#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/interrupts.h"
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
  std::string precision;
  std::string requantize;
  int gpu = 0;
  std::string tuning_records;
  std::string records_from;
  std::string output;
  std::string server;
  std::string rpc_tracker;
  std::string job;

  // tune
  std::string time_budget;
  int trials = 0;
  int priority = 0;
  bool detach = false;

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
  std::string mean;
  std::string scale;
  std::string deviation;
  bool bgr = false;
  int print_top = 0;
  bool print_time = false;
  bool profile = false;
  int repeat = 0;
  int number = 1;
  std::string check;

  // quantize
  std::string calibration;
  std::string method;
  double percentile = 0;
  bool per_tensor = false;
  std::vector<std::string> keep_float;
  int keep_worst = 0;

  // serve, invite, revoke, doctor
  std::string state;
  std::string listen = "127.0.0.1:9190";
  std::string advertise;
  std::string lease_timeout = "15s";
  std::string name;
  std::string role;
  std::string launcher;

  // records
  std::vector<std::string> files;
  std::string older_than = "30d";
};

// Each prints its result on standard output, and progress on standard error.
Status Tune(const Options& options);
Status Compile(const Options& options);
Status Run(const Options& options);
Status Quantize(const Options& options);
Status Tasks(const Options& options);
Status Best(const Options& options);
Status Serve(const Options& options);
Status Invite(const Options& options);
Status Revoke(const Options& options);
Status Devices(const Options& options);
Status Jobs(const Options& options);
Status Watch(const Options& options);
Status Cancel(const Options& options);
Status Doctor(const Options& options);
Status ExportRecords(const Options& options);
Status ImportRecords(const Options& options);
Status MergeRecords(const Options& options);
Status PruneRecords(const Options& options);

}  // namespace hone
