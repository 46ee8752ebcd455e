#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "compiler/module/toolchain.h"

namespace hone {

// NVIDIA's compiler, in a child process for each core. It works in the background, and remembers
// recent kernels. Errors are as a Toolchain's.
class Nvrtc {
 public:
  using Cubin = std::shared_future<StatusOr<std::string>>;

  // $HONE_NVRTC names the library, if it is not where the loader or CUDA's installer puts it.
  static StatusOr<std::unique_ptr<Nvrtc>> Create();
  ~Nvrtc();

  // As 1000 * major + 10 * minor.
  int version() const { return version_; }

  Cubin Start(const SourceFile& source);
  static bool IsDone(const Cubin& cubin);
  static StatusOr<std::string> Await(const Cubin& cubin, const Deadline& deadline);
  // Cancels what has not begun.
  void DropQueue();

 private:
  struct Request {
    std::string key;
    std::string message;
    std::promise<StatusOr<std::string>> cubin;
  };

  explicit Nvrtc(Toolchain host) : host_(std::move(host)) {}

  StatusOr<int> Launch(std::unique_ptr<Process>& helper) const;
  StatusOr<std::string> Compile(std::unique_ptr<Process>& helper, const std::string& message) const;
  void Serve(const std::stop_token& stop);

  Toolchain host_;  // Holds the helper's program.
  Path program_;
  int version_ = 0;
  std::atomic<bool> ending_ = false;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<Request> queue_;
  std::map<std::string, Cubin> known_;
  std::deque<std::string> ages_;
  std::vector<std::jthread> threads_;
};

}  // namespace hone
