#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/file.h"
#include "compiler/graph/tensor.h"
#include "runtime/hone_module.h"

namespace hone {

// A compiled module in this process, with one context.
class LoadedModule {
 public:
  // A file that is not a whole module is bad input. With `threads` 0, the module chooses.
  static StatusOr<std::unique_ptr<LoadedModule>> Load(Descriptor file, int threads = 0,
                                                      int gpu = 0);
  LoadedModule(const LoadedModule&) = delete;
  LoadedModule& operator=(const LoadedModule&) = delete;
  ~LoadedModule();

  const hone_module& descriptor() const { return *module_; }
  std::span<const hone_port> inputs() const {
    return {module_->inputs, static_cast<size_t>(module_->input_count)};
  }
  std::span<const hone_port> outputs() const {
    return {module_->outputs, static_cast<size_t>(module_->output_count)};
  }
  int threads() const { return module_->context_threads(context_); }
  // How long the last run's kernels took, if they ran on a GPU.
  std::optional<double> gpu_seconds() const {
    return gpu_seconds_ < 0 ? std::nullopt : std::optional(gpu_seconds_);
  }

  // Keeps `inputs` for the runs that follow, and makes room for the outputs.
  void Bind(std::vector<Tensor> inputs);
  // If `kernel_seconds` is not null, it gets a time for each kernel.
  Status Run(double* kernel_seconds = nullptr);
  // What the last run wrote. Bind again before another run.
  std::vector<Tensor> TakeOutputs();

 private:
  explicit LoadedModule(Descriptor file) : file_(std::move(file)) {}

  // The loader tells libraries apart by path, so the descriptor's number must stay taken.
  Descriptor file_;
  void* library_ = nullptr;
  const hone_module* module_ = nullptr;
  hone_context* context_ = nullptr;
  double gpu_seconds_ = -1;
  std::vector<Tensor> inputs_;
  std::vector<std::string> outputs_;
  std::vector<hone_tensor> input_tensors_;
  std::vector<hone_tensor> output_tensors_;
};

TensorType TypeOf(const hone_tensor& tensor);

}  // namespace hone
