// What the driver's handles stand for, and the work that waits in its streams.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/gpu/cuda_api.h"
#include "tests/simulated_cuda/memory.h"
#include "tests/simulated_cuda/threads.h"

namespace simulated {

inline constexpr int kMostThreads = 1024;

// The variable SIMULATED_CUDA_<name>, as a number.
int Option(const std::string& name, int otherwise);
inline int Architecture() { return Option("ARCHITECTURE", 90); }

struct Context;

struct Object {
  virtual ~Object() = default;
  Context* context = nullptr;
};

// Nothing runs until somebody waits for it, so a missing wait shows.
struct Stream : Object {
  void Enqueue(std::function<void()> work);
  void Finish();

  bool blocking = false;  // Its work follows that of the default stream.
  std::deque<std::function<void()>> queue;
};

// A device's primary context.
struct Context {
  int device = 0;
  int users = 0;
  Result fault = kSuccess;  // Sticky.
  Stream default_stream;
};

struct Memory : Object {
  explicit Memory(size_t bytes) : allocation(bytes, 256) {}
  Allocation allocation;
};

struct Module : Object {
  explicit Module(const void* image);
  ~Module() override;

  int file = -1;
  std::unique_ptr<void, int (*)(void*)> library;
  int architecture = 0;
  std::map<std::string, void*> functions;
};

struct Function : Object {
  std::string name;
  const Entry* entry = nullptr;
  int architecture = 0;
  int most_shared_bytes = 48 * 1024;
};

struct Event : Object {
  int pending = 0;
  double milliseconds = -1;
};

// It launches a function, or else records an event.
struct Node {
  void SetKernel(const hone_cuda_kernel_node& parameters);
  void Run() const;

  void* handle = nullptr;
  std::vector<void*> dependencies = {};
  void* event = nullptr;
  void* function = nullptr;
  Launch launch = {};
};

struct Graph : Object {
  std::vector<Node> nodes;
};

// With its nodes in the order in which they run.
struct Instance : Object {
  Instance(void* graph_handle, std::vector<Node> waiting);
  void* graph;
  std::vector<Node> nodes;
};

// No handle is used twice, so a stale one is always found out.
void* NewHandle();
std::map<void*, std::unique_ptr<Object>>& Objects();

template <typename T>
T& Find(void* handle) {
  const auto found = Objects().find(handle);
  T* object = found == Objects().end() ? nullptr : dynamic_cast<T*>(found->second.get());
  if (object == nullptr) throw kInvalidHandle;
  return *object;
}

// The allocation that holds all of a range.
const Allocation& AllocationAt(const Context* context, void* start, size_t bytes, Result otherwise);

}  // namespace simulated
