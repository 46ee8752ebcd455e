#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "compiler/target/host.h"
#include "worker/runner.h"
#include "worker/thermostat.h"

namespace hone {

// The flags that say how to reach a device. Each may be empty.
struct DeviceOptions {
  std::string target = {};
  std::string cores = {};
  std::string launcher = {};
  std::string compiler = {};
  int gpu = 0;
};

// What a worker keeps from one lease to the next.
struct Equipment {
  // Builds the runner, starts it, and has it probe the device.
  static StatusOr<Equipment> Create(const DeviceOptions& options);

  // Setting it ends whatever is under way.
  std::unique_ptr<std::atomic<bool>> cancelled;
  Toolchain toolchain;
  Runner runner;
  // With the instruction set that --target chose.
  Host device;
  std::string kernel_compiler;
  Thermostat thermostat = {};
  // A run that takes this long, plus `patience_per_gflop`, has hung.
  double patience_seconds = 3;
  double patience_per_gflop = 1;
  // More, where the device compiles its kernels when they first run.
  double patience_per_kernel = 0;
  // The size of the runner's buffer of stand-in weights.
  int64_t cycle_buffer_bytes = 0;
};

}  // namespace hone
