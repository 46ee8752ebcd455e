// The worker's side of the runner: a child process that holds buffers and libraries.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/module/toolchain.h"
#include "compiler/target/probe.h"
#include "runtime/gpu/driver.h"
#include "worker/runner/protocol.h"

namespace hone {

// Aborted means that the child died, and DeadlineExceeded that it hung. After either, its buffers
// and library are gone, and Start must be called again. So it is after OutOfRange, whose message is
// that of a module that cannot go on with its data, and after FailedPrecondition, for kernels that
// the GPU will not take. A fault on the GPU counts as a death, so a fresh context follows it.
class Runner {
 public:
  struct Timing {
    double warm_up_seconds = 0;
    double min_seconds = 0;
    int min_runs = 1;
    int max_runs = 1;
    bool profile = false;
  };

  struct Device {
    Command launcher;
    std::string cores;
    Api api;
    int gpu;
  };

  // Compiles the runner's program, which also proves the toolchain. A `launcher` that names qemu
  // gets the program's path. Any other must start `sh` on the device, and the program is sent
  // there.
  static StatusOr<Runner> Build(Toolchain& toolchain, Device device,
                                const std::atomic<bool>* cancelled);

  bool running() const { return process_ != nullptr; }
  Status Start();
  void Stop() { process_.reset(); }
  // As of the last Start.
  const hone_machine& machine() const { return machine_; }
  const hone_gpu_info& gpu() const { return gpu_; }

  StatusOr<double> Pace();
  Status Load(std::string_view library, bool keep_others);
  Status Allocate(int buffer, int64_t bytes);
  // Allocates the buffer to fit.
  Status Upload(int buffer, std::string_view bytes);
  Status Write(int buffer, int64_t offset, std::string_view bytes);
  Status Fill(int buffer, int64_t offset, int64_t bytes, uint32_t word);
  StatusOr<std::string> Read(int buffer, int64_t offset, int64_t bytes);

  // One run, on a poisoned workspace and with guard pages.
  Status RunOnce(const std::string& module, int threads, const std::vector<hone_binding>& bindings,
                 double timeout);
  // How many elements each output of the last run has.
  StatusOr<std::vector<int64_t>> OutputSizes();
  // A time for each run, or for each kernel of each run.
  StatusOr<std::vector<double>> Time(const std::string& module, int threads,
                                     const std::vector<hone_binding>& bindings,
                                     const Timing& timing, double timeout);

 private:
  Runner() = default;

  Status Launch(const Deadline& deadline);
  Status OpenGpu();
  Status SendProgram(const Deadline& deadline);
  // Without a timeout, it allows for the bytes that the request moves.
  StatusOr<std::string> Call(hone_request request, std::string_view payload, double timeout = 0);
  StatusOr<std::string> ReadReply(const Deadline& deadline);
  StatusOr<std::vector<double>> Run(const std::string& module, hone_run_request request,
                                    const std::vector<hone_binding>& bindings, double timeout);

  Path program_;
  Device device_ = {};
  const std::atomic<bool>* cancelled_ = nullptr;
  hone_machine machine_ = {};
  hone_gpu_info gpu_ = {};
  std::unique_ptr<Process> process_;
};

}  // namespace hone
