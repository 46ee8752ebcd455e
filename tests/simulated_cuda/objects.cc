#include "tests/simulated_cuda/objects.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <sstream>
#include <utility>

namespace simulated {
namespace {

// The marker file keeps later processes from doing it again.
void InjectFault(const std::string& kernel) {
  static int launches = 0;
  const char* plan = std::getenv("SIMULATED_CUDA_FAULT");
  std::string kind, prefix, marker;
  int ordinal = 0;
  std::istringstream(plan != nullptr ? plan : "") >> kind >> prefix >> ordinal >> std::ws >> marker;
  if (!kernel.starts_with(prefix) || ++launches != ordinal) return;
  if (close(open(marker.c_str(), O_CREAT | O_EXCL, 0600)) != 0) return;
  if (kind != "hang") throw kIllegalAddress;
  while (true) pause();
}

}  // namespace

int Option(const std::string& name, int otherwise) {
  const char* text = std::getenv(("SIMULATED_CUDA_" + name).c_str());
  return text != nullptr ? std::stoi(text) : otherwise;
}

void* NewHandle() {
  static uintptr_t last = 0x100;
  return std::bit_cast<void*>(++last);
}

std::map<void*, std::unique_ptr<Object>>& Objects() {
  static auto* objects = new std::map<void*, std::unique_ptr<Object>>;
  return *objects;
}

const Allocation& AllocationAt(const Context* context, void* start, size_t bytes,
                               Result otherwise) {
  const auto after = Objects().upper_bound(start);
  const auto* memory =
      after == Objects().begin() ? nullptr : dynamic_cast<Memory*>(std::prev(after)->second.get());
  if (memory == nullptr || memory->context != context || !memory->allocation.Holds(start, bytes))
    throw otherwise;
  return memory->allocation;
}

void Stream::Enqueue(std::function<void()> work) {
  if (blocking) context->default_stream.Finish();
  queue.push_back(std::move(work));
}

void Stream::Finish() {
  try {
    for (const auto& work : std::exchange(queue, {})) work();
  } catch (const Result fault) {
    context->fault = fault;
    throw;
  }
}

Module::Module(const void* image) : library(nullptr, dlclose) {
  Require(std::bit_cast<uintptr_t>(image) % 8 == 0 && std::memcmp(image, ELFMAG, SELFMAG) == 0,
          kInvalidImage);
  const auto& header = *static_cast<const Elf64_Ehdr*>(image);
  const auto bytes = static_cast<ssize_t>(header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr));
  // Kernels find the functions of kernel.h here.
  dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
  file = memfd_create("cubin", MFD_CLOEXEC);
  Require(write(file, image, bytes) == bytes, kOutOfMemory);
  library.reset(dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW));
  const void* symbol = library ? dlsym(library.get(), "architecture") : nullptr;
  if (symbol == nullptr) throw kInvalidImage;
  architecture = *static_cast<const int*>(symbol);
  // Tegra, which is sm_87, shares no code with other GPUs.
  const int own = Architecture();
  Require(
      own / 10 == architecture / 10 && own >= architecture && (own == 87) == (architecture == 87),
      kNoBinaryForGpu);
}

Module::~Module() {
  library.reset();
  close(file);
}

void Node::SetKernel(const hone_cuda_kernel_node& parameters) {
  const auto& [handle_of_function, grid, block, shared_bytes, values, extra] = parameters;
  const Function& kernel = Find<Function>(handle_of_function);
  Require(grid[0] >= 1 && grid[0] <= INT32_MAX && grid[1] == 1 && grid[2] == 1, kInvalidValue);
  Require(block[0] >= 1 && block[1] == 1 && block[2] == 1, kInvalidValue);
  Require(block[0] <= kernel.entry->most_threads && block[0] <= kMostThreads, kInvalidValue);
  Require(std::cmp_less_equal(shared_bytes, kernel.most_shared_bytes) && !extra, kInvalidValue);
  function = handle_of_function;
  launch = {kernel.entry, kernel.architecture, grid[0], block[0], shared_bytes, {}};
  for (unsigned index = 0; index < kernel.entry->arity; ++index)
    launch.arguments.push_back(*static_cast<void**>(values[index]));
}

void Node::Run() const {
  if (event != nullptr) {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    Find<Event>(event).milliseconds = std::chrono::duration<double, std::milli>(now).count();
    --Find<Event>(event).pending;
    return;
  }
  const Function& kernel = Find<Function>(function);
  InjectFault(kernel.name);
  Access access;
  for (void* argument : launch.arguments) {
    if (argument) access.Open(AllocationAt(kernel.context, argument, 0, kIllegalAddress));
  }
  const Result result = simulated::Run(launch);
  Require(result == kSuccess, result);
}

// Of the nodes that are free to run, the newest goes first, so that a missing dependency shows.
Instance::Instance(void* graph_handle, std::vector<Node> waiting) : graph(graph_handle) {
  const auto is_free = [&](const Node& node) {
    return std::ranges::none_of(node.dependencies, [&](void* needed) {
      return std::ranges::count(waiting, needed, &Node::handle) > 0;
    });
  };
  while (!waiting.empty()) {
    const auto next = std::prev(std::find_if(waiting.rbegin(), waiting.rend(), is_free).base());
    nodes.push_back(*next);
    waiting.erase(next);
  }
}

}  // namespace simulated
