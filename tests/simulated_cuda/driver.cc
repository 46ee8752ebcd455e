// Stands in for libcuda.so.1, and refuses whatever NVIDIA's documentation does not promise.
//
//   SIMULATED_CUDA_ARCHITECTURE  The compute capability (90).
//   SIMULATED_CUDA_DEVICES       How many GPUs there are (1).
//   SIMULATED_CUDA_DRIVER        The driver's version (13000).
//   SIMULATED_CUDA_LOG           A file that gets a line for each call: its name and its result.
//   SIMULATED_CUDA_FAULT         "fault|hang PREFIX N MARKER": so ends the Nth launch of a kernel
//                                whose name has the prefix, unless the marker file exists.
#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <mutex>

#include "tests/simulated_cuda/objects.h"

#define HONE_DECLARE(name, ...) extern "C" int name(__VA_ARGS__);
HONE_CUDA_FUNCTIONS(HONE_DECLARE)

namespace simulated {
namespace {

enum Needs { kNothing, kInit, kContext };

std::mutex mutex;
bool initialized = false;
std::map<int, Context> contexts;  // By device.
thread_local std::vector<Context*> context_stack;

Context& Current() {
  Require(!context_stack.empty() && context_stack.back()->users > 0, kInvalidContext);
  return *context_stack.back();
}

Result Serve(const char* name, Needs needs, const std::function<void()>& body) {
  const std::scoped_lock lock(mutex);
  Result result = kSuccess;
  try {
    Require(needs == kNothing || initialized, kNotInitialized);
    if (needs == kContext) Require(Current().fault == kSuccess, Current().fault);
    body();
  } catch (const Result error) {
    result = error;
  }
  if (const char* log = std::getenv("SIMULATED_CUDA_LOG"))
    std::ofstream(log, std::ios::app) << name << ' ' << result << '\n';
  return result;
}

#define SERVE(needs, ...) return Serve(__func__, needs, [&] { __VA_ARGS__; })

int Checked(int device) {
  Require(device >= 0 && device < Option("DEVICES", 1), kInvalidDevice);
  return device;
}

// An allocation's handle is its address.
template <typename T, typename... Arguments>
T& Create(void** handle, const Arguments&... arguments) {
  auto object = std::make_unique<T>(arguments...);
  T& created = *object;
  created.context = &Current();
  if constexpr (std::is_same_v<T, Memory>) {
    *handle = created.allocation.data();
  } else {
    *handle = NewHandle();
  }
  Objects()[*handle] = std::move(object);
  return created;
}

template <typename T>
T& Own(void* handle) {
  Require(Find<T>(handle).context == &Current(), kInvalidContext);
  return Find<T>(handle);
}

template <typename T>
void Destroy(void* handle) {
  Own<T>(handle);
  Objects().erase(handle);
}

// NULL, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD.
bool IsDefault(void* stream) { return std::bit_cast<uintptr_t>(stream) <= 2; }
Stream& StreamOf(void* s) { return IsDefault(s) ? Current().default_stream : Own<Stream>(s); }

// As with page-locked memory, the host's bytes are touched only when the copy runs.
void EnqueueCopy(void* stream, void* on_device, void* to, const void* from, size_t bytes) {
  const Context* context = &Current();
  AllocationAt(context, on_device, bytes, kInvalidValue);
  StreamOf(stream).Enqueue([=] {
    Access access;
    access.Open(AllocationAt(context, on_device, bytes, kIllegalAddress));
    std::memcpy(to, from, bytes);
  });
}

int Attribute(int attribute) {
  const int own = Architecture();
  const std::map<int, int> values = {
      {kCudaMaxThreadsPerBlock, kMostThreads},
      {kCudaMultiprocessorCount, 4},
      {kCudaIntegrated, own == 87},
      {kCudaL2CacheSize, 1 << 20},
      {kCudaCapabilityMajor, own / 10},
      {kCudaCapabilityMinor, own % 10},
      {kCudaMaxSharedMemoryOptIn, 1024 * (own == 90 ? 227 : (own < 80 ? 64 : 99))}};
  Require(values.contains(attribute), kInvalidValue);
  return values.at(attribute);
}

void AddNode(void** handle, void* graph, void* const* after, size_t count, Node node) {
  std::vector<Node>& nodes = Own<Graph>(graph).nodes;
  node.dependencies.assign(after, after + count);
  for (void* needed : node.dependencies)
    Require(std::ranges::count(nodes, needed, &Node::handle) == 1, kInvalidValue);
  *handle = node.handle = NewHandle();
  nodes.push_back(std::move(node));
}

void* FindFunction(Module& module, const std::string& name) {
  const void* entry = dlsym(module.library.get(), (name + "_entry").c_str());
  Require(entry != nullptr, kNotFound);
  if (module.functions.contains(name)) return module.functions[name];
  Function& function = Create<Function>(&module.functions[name]);
  function.name = name;
  function.entry = static_cast<const Entry*>(entry);
  function.architecture = module.architecture;
  return module.functions[name];
}

// The last user takes everything in the context with it.
void Release(Context& context) {
  Require(context.users > 0, kInvalidContext);
  if (--context.users > 0) return;
  std::erase_if(Objects(), [&](const auto& each) { return each.second->context == &context; });
  context.fault = kSuccess;
}

float Elapsed(const Event& from, const Event& to) {
  Require(from.pending + to.pending == 0, kNotReady);
  Require(from.milliseconds >= 0 && to.milliseconds >= 0, kInvalidHandle);
  return static_cast<float>(to.milliseconds - from.milliseconds);
}

const char* Explain(int result) {
  if (result == kIllegalAddress) return "an illegal memory access was encountered";
  if (result == kIllegalInstruction) return "an illegal instruction was encountered";
  return result == kMisalignedAddress ? "misaligned address" : "the simulated driver refuses this";
}

}  // namespace

extern "C" {

int cuInit(unsigned flags) {
  SERVE(kNothing, {
    Require(flags == 0, kInvalidValue);
    Require(Option("DEVICES", 1) > 0, kNoDevice);
    initialized = true;
  });
}
int cuDriverGetVersion(int* version) { SERVE(kNothing, *version = Option("DRIVER", 13000)); }
int cuGetErrorString(int result, const char** text) { SERVE(kNothing, *text = Explain(result)); }

int cuDeviceGetCount(int* count) { SERVE(kInit, *count = Option("DEVICES", 1)); }
int cuDeviceGet(int* device, int index) { SERVE(kInit, *device = Checked(index)); }
int cuDeviceGetName(char* name, int bytes, int device) {
  SERVE(kInit, {
    Checked(device);
    std::snprintf(name, bytes, "Simulated GPU");
  });
}
int cuDeviceGetUuid_v2(unsigned char* uuid, int device) {
  SERVE(kInit, std::memset(uuid, Checked(device) + 1, 16));
}
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  SERVE(kInit, {
    Checked(device);
    *value = Attribute(attribute);
  });
}

int cuDevicePrimaryCtxRetain(void** handle, int device) {
  SERVE(kInit, {
    Context& context = contexts[Checked(device)];
    context.device = device;
    ++context.users;
    *handle = context.default_stream.context = &context;
  });
}
int cuDevicePrimaryCtxRelease_v2(int device) { SERVE(kInit, Release(contexts[Checked(device)])); }
int cuCtxPushCurrent_v2(void* context) {
  SERVE(kInit, {
    Require(context != nullptr, kInvalidContext);
    context_stack.push_back(static_cast<Context*>(context));
  });
}
int cuCtxPopCurrent_v2(void** context) {
  SERVE(kInit, {
    *context = &Current();
    context_stack.pop_back();
  });
}
int cuCtxGetDevice(int* device) { SERVE(kContext, *device = Current().device); }

int cuStreamCreate(void** stream, unsigned flags) {
  SERVE(kContext, Create<Stream>(stream).blocking = flags == 0);
}
int cuStreamGetCtx(void* stream, void** context) {
  SERVE(kInit, *context = IsDefault(stream) ? &Current() : Find<Stream>(stream).context);
}
int cuStreamSynchronize(void* stream) { SERVE(kContext, StreamOf(stream).Finish()); }
int cuStreamDestroy_v2(void* stream) {
  SERVE(kContext, {
    Own<Stream>(stream).Finish();
    Destroy<Stream>(stream);
  });
}

int cuMemAlloc_v2(hone_cuda_pointer* pointer, size_t bytes) {
  SERVE(kContext, {
    Require(bytes > 0, kInvalidValue);
    void* data = nullptr;
    Create<Memory>(&data, bytes);
    *pointer = std::bit_cast<hone_cuda_pointer>(data);
  });
}
int cuMemFree_v2(hone_cuda_pointer pointer) {
  SERVE(kContext, Destroy<Memory>(std::bit_cast<void*>(pointer)));
}
int cuMemcpyHtoDAsync_v2(hone_cuda_pointer pointer, const void* from, size_t bytes, void* stream) {
  SERVE(kContext, {
    void* to = std::bit_cast<void*>(pointer);
    EnqueueCopy(stream, to, to, from, bytes);
  });
}
int cuMemcpyDtoHAsync_v2(void* to, hone_cuda_pointer pointer, size_t bytes, void* stream) {
  SERVE(kContext, {
    void* from = std::bit_cast<void*>(pointer);
    EnqueueCopy(stream, from, to, from, bytes);
  });
}

int cuModuleLoadData(void** module, const void* image) {
  SERVE(kContext, Create<Module>(module, image));
}
int cuModuleGetFunction(void** function, void* module, const char* name) {
  SERVE(kContext, *function = FindFunction(Own<Module>(module), name));
}
int cuModuleUnload(void* module) {
  SERVE(kContext, {
    for (const auto& each : Own<Module>(module).functions) Destroy<Function>(each.second);
    Destroy<Module>(module);
  });
}
int cuFuncSetAttribute(void* function, int attribute, int bytes) {
  SERVE(kContext, {
    Require(attribute == kCudaFunctionMaxDynamicShared, kInvalidValue);
    Require(bytes <= Attribute(kCudaMaxSharedMemoryOptIn), kInvalidValue);
    Own<Function>(function).most_shared_bytes = bytes;
  });
}

int cuEventCreate(void** event, unsigned flags) {
  SERVE(kContext, {
    Require(flags == 0, kInvalidValue);
    Create<Event>(event);
  });
}
int cuEventElapsedTime(float* milliseconds, void* from, void* to) {
  SERVE(kContext, *milliseconds = Elapsed(Own<Event>(from), Own<Event>(to)));
}
int cuEventDestroy_v2(void* event) { SERVE(kContext, Destroy<Event>(event)); }

int cuGraphCreate(void** graph, unsigned flags) {
  SERVE(kContext, {
    Require(flags == 0, kInvalidValue);
    Create<Graph>(graph);
  });
}
int cuGraphAddKernelNode(void** handle, void* graph, void* const* after, size_t count,
                         const hone_cuda_kernel_node* parameters) {
  SERVE(kContext, {
    Own<Function>(parameters->function);
    Node node;
    node.SetKernel(*parameters);
    AddNode(handle, graph, after, count, node);
  });
}
int cuGraphAddEventRecordNode(void** handle, void* graph, void* const* after, size_t count,
                              void* event) {
  SERVE(kContext, {
    Own<Event>(event);
    AddNode(handle, graph, after, count, {.event = event});
  });
}
int cuGraphInstantiateWithFlags(void** instance, void* graph, unsigned long long flags) {
  SERVE(kContext, {
    Require(flags == 0, kInvalidValue);
    Create<Instance>(instance, graph, Own<Graph>(graph).nodes);
  });
}
// The node must still be in its graph.
int cuGraphExecKernelNodeSetParams(void* handle, void* node,
                                   const hone_cuda_kernel_node* parameters) {
  SERVE(kContext, {
    Instance& instance = Own<Instance>(handle);
    Own<Graph>(instance.graph);
    const auto found = std::ranges::find(instance.nodes, node, &Node::handle);
    Require(found != instance.nodes.end() && found->function, kInvalidValue);
    found->SetKernel(*parameters);
  });
}
// It takes the nodes as they are now.
int cuGraphLaunch(void* instance, void* stream) {
  SERVE(kContext, {
    for (const Node& node : Own<Instance>(instance).nodes) {
      if (node.event) ++Own<Event>(node.event).pending;
      StreamOf(stream).Enqueue([node] { node.Run(); });
    }
  });
}
int cuGraphExecDestroy(void* instance) { SERVE(kContext, Destroy<Instance>(instance)); }
int cuGraphDestroy(void* graph) { SERVE(kContext, Destroy<Graph>(graph)); }

}  // extern "C"
}  // namespace simulated
