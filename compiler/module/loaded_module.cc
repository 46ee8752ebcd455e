#include "compiler/module/loaded_module.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "compiler/module/library_source.h"

namespace hone {
namespace {

// The loader maps a file without looking at its length, so a truncated one would crash later.
Status CheckWhole(const Descriptor& file) {
  ElfW(Ehdr) header{};
  if (pread(file.get(), &header, sizeof header, 0) != sizeof header ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return BadInput("not a module that `hone compile` wrote");
  }
  Dl_info own = {};
  if (dladdr(reinterpret_cast<void*>(&CheckWhole), &own) != 0 &&
      static_cast<const ElfW(Ehdr)*>(own.dli_fbase)->e_machine != header.e_machine) {
    return BadInput(
        "it was compiled for another architecture; to run the model on a device, give its ONNX "
        "file and --device");
  }
  const auto size = static_cast<uint64_t>(lseek(file.get(), 0, SEEK_END));
  if (header.e_shoff > size ||
      uint64_t{header.e_shnum} * header.e_shentsize > size - header.e_shoff) {
    return BadInput("the module is truncated");
  }
  return OkStatus();
}

// Code on a file system that is mounted noexec can still be loaded from a copy in memory.
StatusOr<Descriptor> Loadable(Descriptor file) {
  struct statvfs system = {};
  if (fstatvfs(file.get(), &system) != 0 || (system.f_flag & ST_NOEXEC) == 0) return file;
  HONE_ASSIGN_OR_RETURN(Descriptor copy, CreateMemoryFile());
  off_t offset = 0;
  ssize_t count = 0;
  do {
    count = sendfile(copy.get(), file.get(), &offset, INT32_MAX);
  } while (count > 0);
  if (count < 0) return Failure("cannot copy the module to memory: {}", ErrorText(errno));
  return copy;
}

Status StatusOf(int status, const hone_error& error) {
  if (status == HONE_OK) return OkStatus();
  const bool callers = status == HONE_BAD_ARGUMENT || status == HONE_BAD_DATA;
  return callers ? BadInput("{}", error.message) : Failure("{}", error.message);
}

hone_tensor TensorAt(const TensorType& type, const char* data) {
  hone_tensor tensor = {const_cast<char*>(data),
                        static_cast<int32_t>(type.dtype),
                        HONE_DEVICE_CPU,
                        static_cast<int32_t>(type.shape.size()),
                        {}};
  std::ranges::copy(type.shape, tensor.shape);
  return tensor;
}

}  // namespace

TensorType TypeOf(const hone_tensor& tensor) {
  return {static_cast<DType>(tensor.dtype), Shape(tensor.shape, tensor.shape + tensor.rank)};
}

StatusOr<std::unique_ptr<LoadedModule>> LoadedModule::Load(Descriptor file, int threads, int gpu) {
  HONE_RETURN_IF_ERROR(CheckWhole(file));
  HONE_ASSIGN_OR_RETURN(file, Loadable(std::move(file)));
  std::unique_ptr<LoadedModule> loaded(new LoadedModule(std::move(file)));
  loaded->library_ = dlopen(PathOf(loaded->file_).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (loaded->library_ == nullptr) return BadInput("cannot load it: {}", dlerror());
  void* entry = dlsym(loaded->library_, LibrarySource::kFirstModuleSymbol);
  if (entry == nullptr) return BadInput("a library, but not one that `hone compile` wrote");
  const hone_module* module = loaded->module_ = reinterpret_cast<const hone_module* (*)()>(entry)();
  if (module->abi_version != HONE_ABI_VERSION) {
    return BadInput("it has module ABI {}, and this hone knows {}; upgrade hone",
                    module->abi_version, HONE_ABI_VERSION);
  }
  const hone_options options = {sizeof options, threads, nullptr,
                                nullptr,        gpu,     &loaded->gpu_seconds_};
  hone_error error;
  HONE_RETURN_IF_ERROR(
      StatusOf(module->create(module, &options, &loaded->context_, &error), error));
  return loaded;
}

LoadedModule::~LoadedModule() {
  if (context_ != nullptr) module_->destroy(context_);
  if (library_ != nullptr) dlclose(library_);
}

void LoadedModule::Bind(std::vector<Tensor> inputs) {
  HONE_CHECK(std::ssize(inputs) == module_->input_count);
  inputs_ = std::move(inputs);
  input_tensors_.clear();
  for (const Tensor& input : inputs_)
    input_tensors_.push_back(TensorAt(input.type(), input.bytes().data()));
  outputs_.assign(module_->output_count, {});
  output_tensors_.clear();
  for (const hone_port& port : outputs()) {
    std::string& bytes = outputs_[output_tensors_.size()];
    bytes.resize(port.bytes);
    output_tensors_.push_back(TensorAt(TypeOf(port.tensor), bytes.data()));
  }
}

Status LoadedModule::Run(double* kernel_seconds) {
  hone_error error;
  return StatusOf(module_->profile(context_, input_tensors_.data(), output_tensors_.data(),
                                   kernel_seconds, &error),
                  error);
}

std::vector<Tensor> LoadedModule::TakeOutputs() {
  std::vector<Tensor> tensors;
  tensors.reserve(outputs_.size());
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const TensorType type = TypeOf(output_tensors_[index]);
    outputs_[index].resize(type.bytes());
    tensors.emplace_back(type, std::move(outputs_[index]));
  }
  outputs_.clear();
  output_tensors_.clear();
  return tensors;
}

}  // namespace hone
