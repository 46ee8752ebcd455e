/* CUDA through its driver API. The phases between two controls are one graph. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/error.h"
#include "runtime/gpu/cuda_api.h"
#include "runtime/gpu/driver.h"

enum { kAlignment = 16, kPlainSharedBytes = 48 * 1024 };

/* Events cost time, so each way of timing has graphs of its own. */
typedef enum hone_timing { kUntimed, kWhole, kEachPhase, kTimings } hone_timing;

/* Those of a phase under one way of timing. A graph is kept with its first phase. */
typedef struct hone_graph_slot {
  void* node;
  void* graph;
  void* instance;
} hone_graph_slot;

#define HONE_FIELD(name, ...) int (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
struct hone_gpu {
  HONE_CUDA_FUNCTIONS(HONE_FIELD)
  hone_gpu_info info;
  int device;
  void* context;
  void* stream;
  int owns_context;
  int owns_stream;
  const hone_program* program;
  void** modules;
  void** functions;
  void** events; /* One before each phase, and one after the last. */
  hone_graph_slot* slots[kTimings];
  hone_cuda_pointer* pointers[kTimings]; /* The arguments as the graphs have them. */
  void** parameters;
};

static int check(const hone_gpu* gpu, int result, const char* call, hone_error* error) {
  if (result == 0) return HONE_OK;
  const char* text = NULL;
  gpu->cuGetErrorString(result, &text);
  return hone_fail(error, result == kCudaOutOfMemory ? HONE_OUT_OF_MEMORY : HONE_GPU_FAILED,
                   "CUDA: %s (%d) in %s", text ? text : "an unknown error", result, call);
}

#define CALL(name, ...) check(gpu, gpu->name(__VA_ARGS__), #name, error)

static int enter(const hone_gpu* gpu, hone_error* error) {
  return CALL(cuCtxPushCurrent_v2, gpu->context);
}

/* Gives the thread its own context back, and passes `status` on. */
static int leave(const hone_gpu* gpu, int status) {
  void* popped = NULL;
  gpu->cuCtxPopCurrent_v2(&popped);
  return status;
}

static int find_functions(hone_gpu* gpu, hone_error* error) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    return hone_fail(error, HONE_UNSUPPORTED_GPU, "NVIDIA's driver is not installed: %s",
                     dlerror());
  }
#define HONE_ENTRY(name, ...) {#name, (void**)&gpu->name},
  const struct {
    const char* name;
    void** function;
  } entries[] = {HONE_CUDA_FUNCTIONS(HONE_ENTRY)};
  for (size_t index = 0; index < sizeof entries / sizeof *entries; ++index) {
    *entries[index].function = dlsym(library, entries[index].name);
    if (*entries[index].function) continue;
    return hone_fail(error, HONE_UNSUPPORTED_GPU,
                     "NVIDIA's driver lacks %s; install one for CUDA 11.4 or later",
                     entries[index].name);
  }
  return HONE_OK;
}

static int describe(hone_gpu* gpu, hone_error* error) {
  hone_gpu_info* info = &gpu->info;
  int64_t major = 0;
  int64_t integrated = 0;
  const struct {
    int attribute;
    int64_t* value;
  } entries[] = {{kCudaCapabilityMajor, &major},
                 {kCudaCapabilityMinor, &info->architecture},
                 {kCudaIntegrated, &integrated},
                 {kCudaMultiprocessorCount, &info->units},
                 {kCudaMaxThreadsPerBlock, &info->group_threads},
                 {kCudaMaxSharedMemoryOptIn, &info->local_bytes},
                 {kCudaL2CacheSize, &info->cache_bytes}};
  for (size_t index = 0; index < sizeof entries / sizeof *entries; ++index) {
    int value = 0;
    HONE_TRY(CALL(cuDeviceGetAttribute, &value, entries[index].attribute, gpu->device));
    *entries[index].value = value;
  }
  info->architecture += 10 * major;
  info->traits = HONE_GPU_LOCAL_MEMORY | (integrated ? HONE_GPU_INTEGRATED : 0);
  _Alignas(8) unsigned char uuid[16];
  HONE_TRY(CALL(cuDeviceGetUuid_v2, uuid, gpu->device));
  for (size_t index = 0; index < sizeof uuid; ++index)
    snprintf(info->id + 2 * index, 3, "%02x", uuid[index]);
  return CALL(cuDeviceGetName, info->name, sizeof info->name - 1, gpu->device);
}

static int retain_primary(hone_gpu* gpu, int32_t index, hone_error* error) {
  int count = 0;
  HONE_TRY(CALL(cuDeviceGetCount, &count));
  if (index < 0 || index >= count) {
    return hone_fail(error, HONE_BAD_ARGUMENT, "there is no GPU %d: CUDA finds %d, numbered from 0",
                     index, count);
  }
  HONE_TRY(CALL(cuDeviceGet, &gpu->device, index));
  HONE_TRY(CALL(cuDevicePrimaryCtxRetain, &gpu->context, gpu->device));
  gpu->owns_context = 1;
  return HONE_OK;
}

/* The stream is of the kind that follows the default stream, where a caller with no stream makes
 * its inputs. Even cudaMemcpy may return before the bytes are on the device. */
static int open_own(hone_gpu* gpu, int32_t index, hone_error* error) {
  HONE_TRY(retain_primary(gpu, index, error));
  HONE_TRY(enter(gpu, error));
  HONE_TRY(leave(gpu, CALL(cuStreamCreate, &gpu->stream, 0)));
  gpu->owns_stream = 1;
  return HONE_OK;
}

/* CU_STREAM_LEGACY and CU_STREAM_PER_THREAD are in the thread's context, and it may have none. */
static int open_callers(hone_gpu* gpu, int32_t index, void* stream, hone_error* error) {
  gpu->stream = stream;
  const int found = gpu->cuStreamGetCtx(stream, &gpu->context);
  if (found == kCudaInvalidContext) return retain_primary(gpu, index, error);
  HONE_TRY(check(gpu, found, "cuStreamGetCtx", error));
  HONE_TRY(enter(gpu, error));
  return leave(gpu, CALL(cuCtxGetDevice, &gpu->device));
}

static int open_gpu(int32_t index, void* stream, hone_gpu** result, hone_error* error) {
  hone_gpu* gpu = *result = calloc(1, sizeof *gpu);
  if (!gpu) return hone_fail(error, HONE_OUT_OF_MEMORY, "no memory for a context");
  HONE_TRY(find_functions(gpu, error));
  const int started = gpu->cuInit(0);
  if (started == kCudaNoDevice || started == kCudaStubLibrary) {
    return hone_fail(error, HONE_UNSUPPORTED_GPU,
                     started == kCudaNoDevice
                         ? "NVIDIA's driver finds no GPU"
                         : "NVIDIA's driver is not installed: libcuda.so.1 is the toolkit's stub");
  }
  if (check(gpu, started, "cuInit", error) != HONE_OK) return HONE_UNSUPPORTED_GPU;
  HONE_TRY(stream ? open_callers(gpu, index, stream, error) : open_own(gpu, index, error));
  return describe(gpu, error);
}

static void unload(hone_gpu* gpu) {
  const hone_program* program = gpu->program;
  for (int32_t phase = 0; phase <= program->phase_count; ++phase) {
    for (int timing = 0; timing < kTimings; ++timing) {
      const hone_graph_slot* slot = gpu->slots[timing] ? &gpu->slots[timing][phase] : NULL;
      if (slot && slot->instance) gpu->cuGraphExecDestroy(slot->instance);
      if (slot && slot->graph) gpu->cuGraphDestroy(slot->graph);
    }
    if (gpu->events && gpu->events[phase]) gpu->cuEventDestroy_v2(gpu->events[phase]);
  }
  for (int32_t code = 0; gpu->modules && code < program->gpu->code_count; ++code) {
    if (gpu->modules[code]) gpu->cuModuleUnload(gpu->modules[code]);
  }
}

static void close_gpu(hone_gpu* gpu) {
  if (!gpu) return;
  if (gpu->context && enter(gpu, NULL) == HONE_OK) {
    if (gpu->program) unload(gpu);
    if (gpu->owns_stream) gpu->cuStreamDestroy_v2(gpu->stream);
    leave(gpu, HONE_OK);
  }
  if (gpu->owns_context) gpu->cuDevicePrimaryCtxRelease_v2(gpu->device);
  for (int timing = 0; timing < kTimings; ++timing) {
    free(gpu->slots[timing]);
    free(gpu->pointers[timing]);
  }
  free((void*)gpu->modules);
  free((void*)gpu->functions);
  free((void*)gpu->events);
  free((void*)gpu->parameters);
  free(gpu);
}

static const hone_gpu_info* info_of(const hone_gpu* gpu) { return &gpu->info; }

static void* stream_of(const hone_gpu* gpu) { return gpu->stream; }

static hone_cuda_pointer pointer_to(hone_gpu_address address) {
  return (uintptr_t)address.memory + (hone_cuda_pointer)address.offset;
}

static int allocate(hone_gpu* gpu, int64_t bytes, void** memory, hone_error* error) {
  hone_cuda_pointer pointer = 0;
  HONE_TRY(enter(gpu, error));
  HONE_TRY(leave(gpu, CALL(cuMemAlloc_v2, &pointer, bytes > 0 ? (size_t)bytes : 1)));
  *memory = (void*)(uintptr_t)pointer; /* NOLINT(performance-no-int-to-ptr) */
  return HONE_OK;
}

static void release(hone_gpu* gpu, void* memory) {
  if (memory && enter(gpu, NULL) == HONE_OK) leave(gpu, gpu->cuMemFree_v2((uintptr_t)memory));
}

static int view(hone_gpu* gpu, hone_gpu_address from, int64_t bytes, void** result,
                hone_error* error) {
  (void)gpu;
  (void)bytes;
  (void)error;
  *result = (char*)from.memory + from.offset;
  return HONE_OK;
}

static void release_view(hone_gpu* gpu, void* memory) {
  (void)gpu;
  (void)memory;
}

static const char* objection(hone_gpu* gpu, void* memory, int64_t bytes) {
  (void)gpu;
  (void)bytes;
  return (uintptr_t)memory % kAlignment == 0 ? NULL : "is not aligned to 16 bytes";
}

static int wait_for(hone_gpu* gpu, hone_error* error) {
  HONE_TRY(enter(gpu, error));
  return leave(gpu, CALL(cuStreamSynchronize, gpu->stream));
}

static int upload(hone_gpu* gpu, hone_gpu_address to, const void* from, int64_t bytes,
                  hone_error* error) {
  if (bytes == 0) return HONE_OK;
  HONE_TRY(enter(gpu, error));
  HONE_TRY(leave(gpu, CALL(cuMemcpyHtoDAsync_v2, pointer_to(to), from, bytes, gpu->stream)));
  return wait_for(gpu, error);
}

static int download(hone_gpu* gpu, void* to, hone_gpu_address from, int64_t bytes,
                    hone_error* error) {
  if (bytes == 0) return HONE_OK;
  HONE_TRY(enter(gpu, error));
  HONE_TRY(leave(gpu, CALL(cuMemcpyDtoHAsync_v2, to, pointer_to(from), bytes, gpu->stream)));
  return wait_for(gpu, error);
}

static int refuse_architecture(const hone_gpu* gpu, const hone_gpu_program* code,
                               hone_error* error) {
  const int own = (int)gpu->info.architecture;
  return hone_fail(error, HONE_UNSUPPORTED_GPU,
                   "the module is for sm_%d, and this GPU (%s) is sm_%d; compile the model again "
                   "with --target \"cuda -arch=sm_%d\"",
                   code->architecture, gpu->info.name, own, own);
}

/* A cubin runs on its own major version, from its minor version up. */
static int check_fit(const hone_gpu* gpu, const hone_module* module, hone_error* error) {
  const hone_gpu_program* code = module->program->gpu;
  const int own = (int)gpu->info.architecture;
  if (own / 10 != code->architecture / 10 || own < code->architecture)
    return refuse_architecture(gpu, code, error);
  int driver = 0;
  HONE_TRY(CALL(cuDriverGetVersion, &driver));
  if (driver / 1000 < code->cuda_version / 1000) {
    return hone_fail(error, HONE_UNSUPPORTED_GPU,
                     "the module was compiled with CUDA %d, and NVIDIA's driver is for CUDA %d; "
                     "upgrade the driver, or compile the model with an older NVRTC",
                     code->cuda_version / 1000, driver / 1000);
  }
  return hone_check_launches(module, &gpu->info, error);
}

static int load_functions(hone_gpu* gpu, hone_error* error) {
  const hone_gpu_program* code = gpu->program->gpu;
  for (int32_t index = 0; index < code->code_count; ++index) {
    const int loaded = gpu->cuModuleLoadData(&gpu->modules[index], code->codes[index]);
    /* Between Tegra and other GPUs, not even the rule of check_fit is promised. */
    if (loaded == kCudaNoBinaryForGpu) return refuse_architecture(gpu, code, error);
    HONE_TRY(check(gpu, loaded, "cuModuleLoadData", error));
  }
  for (int32_t phase = 0; phase < gpu->program->phase_count; ++phase) {
    const hone_launch* launch = &code->launches[phase];
    HONE_TRY(CALL(cuModuleGetFunction, &gpu->functions[phase], gpu->modules[launch->code],
                  launch->name));
    if (launch->local_bytes <= kPlainSharedBytes) continue;
    HONE_TRY(CALL(cuFuncSetAttribute, gpu->functions[phase], kCudaFunctionMaxDynamicShared,
                  launch->local_bytes));
  }
  return HONE_OK;
}

static int load(hone_gpu* gpu, const hone_module* module, hone_error* error) {
  HONE_TRY(check_fit(gpu, module, error));
  const hone_program* program = gpu->program = module->program;
  gpu->modules = (void**)calloc(program->gpu->code_count + 1, sizeof(void*));
  gpu->functions = (void**)calloc(program->phase_count + 1, sizeof(void*));
  gpu->events = (void**)calloc(program->phase_count + 1, sizeof(void*));
  gpu->parameters = (void**)calloc(program->argument_count + 1, sizeof(void*));
  int enough = gpu->modules && gpu->functions && gpu->events && gpu->parameters;
  for (int timing = 0; timing < kTimings; ++timing) {
    gpu->slots[timing] = calloc(program->phase_count + 1, sizeof(hone_graph_slot));
    gpu->pointers[timing] = calloc(program->argument_count + 1, sizeof(hone_cuda_pointer));
    enough = enough && gpu->slots[timing] && gpu->pointers[timing];
  }
  if (!enough) return hone_fail(error, HONE_OUT_OF_MEMORY, "no memory for a context");
  HONE_TRY(enter(gpu, error));
  return leave(gpu, load_functions(gpu, error));
}

/* Valid until the next call. The driver copies what it points to. */
static hone_cuda_kernel_node node_of(hone_gpu* gpu, hone_timing timing, int32_t phase,
                                     const hone_gpu_address* arguments) {
  const hone_launch* launch = &gpu->program->gpu->launches[phase];
  const int32_t first = gpu->program->phases[phase].first_argument;
  for (int32_t index = 0; index < launch->argument_count; ++index) {
    gpu->pointers[timing][first + index] = pointer_to(arguments[first + index]);
    gpu->parameters[index] = &gpu->pointers[timing][first + index];
  }
  return (hone_cuda_kernel_node){gpu->functions[phase],
                                 {(unsigned)launch->groups, 1, 1},
                                 {(unsigned)launch->threads, 1, 1},
                                 (unsigned)launch->local_bytes,
                                 gpu->parameters,
                                 NULL};
}

static int add_event(hone_gpu* gpu, void* graph, int32_t position, void** last, hone_error* error) {
  void* before = *last;
  if (!gpu->events[position]) HONE_TRY(CALL(cuEventCreate, &gpu->events[position], 0));
  return CALL(cuGraphAddEventRecordNode, last, graph, before ? &before : NULL, before ? 1 : 0,
              gpu->events[position]);
}

/* The events are nodes, so that they time the device and not the host's calls. */
static int build_graph(hone_gpu* gpu, hone_timing timing, int32_t begin, int32_t end,
                       const hone_gpu_address* arguments, hone_error* error) {
  hone_graph_slot* slots = gpu->slots[timing];
  if (slots[begin].graph) gpu->cuGraphDestroy(slots[begin].graph);
  slots[begin].graph = NULL;
  HONE_TRY(CALL(cuGraphCreate, &slots[begin].graph, 0));
  void* graph = slots[begin].graph;
  void* last = NULL;
  for (int32_t phase = begin; phase < end; ++phase) {
    if (timing == kEachPhase || (timing == kWhole && phase == begin))
      HONE_TRY(add_event(gpu, graph, phase, &last, error));
    const hone_cuda_kernel_node node = node_of(gpu, timing, phase, arguments);
    HONE_TRY(CALL(cuGraphAddKernelNode, &slots[phase].node, graph, last ? &last : NULL,
                  last ? 1 : 0, &node));
    last = slots[phase].node;
  }
  if (timing != kUntimed) HONE_TRY(add_event(gpu, graph, end, &last, error));
  return CALL(cuGraphInstantiateWithFlags, &slots[begin].instance, graph, 0);
}

/* Only the nodes whose tensors have moved. */
static int update_graph(hone_gpu* gpu, hone_timing timing, int32_t begin, int32_t end,
                        const hone_gpu_address* arguments, hone_error* error) {
  for (int32_t phase = begin; phase < end; ++phase) {
    const int32_t first = gpu->program->phases[phase].first_argument;
    const int32_t count = gpu->program->gpu->launches[phase].argument_count;
    int moved = 0;
    for (int32_t index = first; index < first + count; ++index)
      moved = moved || gpu->pointers[timing][index] != pointer_to(arguments[index]);
    if (!moved) continue;
    const hone_cuda_kernel_node node = node_of(gpu, timing, phase, arguments);
    const int status = CALL(cuGraphExecKernelNodeSetParams, gpu->slots[timing][begin].instance,
                            gpu->slots[timing][phase].node, &node);
    if (status == HONE_OK) continue;
    gpu->pointers[timing][first] = 0;
    return status;
  }
  return HONE_OK;
}

static int add_time(hone_gpu* gpu, int32_t from, int32_t to, double* seconds, hone_error* error) {
  float milliseconds = 0;
  HONE_TRY(CALL(cuEventElapsedTime, &milliseconds, gpu->events[from], gpu->events[to]));
  *seconds += 1e-3 * milliseconds;
  return HONE_OK;
}

static int launch_graph(hone_gpu* gpu, int32_t begin, int32_t end,
                        const hone_gpu_address* arguments, double* phase_seconds,
                        double* total_seconds, hone_error* error) {
  const hone_timing timing = phase_seconds ? kEachPhase : (total_seconds ? kWhole : kUntimed);
  const hone_graph_slot* slot = &gpu->slots[timing][begin];
  HONE_TRY(
      (slot->instance ? update_graph : build_graph)(gpu, timing, begin, end, arguments, error));
  HONE_TRY(CALL(cuGraphLaunch, slot->instance, gpu->stream));
  if (timing == kUntimed) return HONE_OK;
  HONE_TRY(CALL(cuStreamSynchronize, gpu->stream));
  for (int32_t phase = begin; phase_seconds && phase < end; ++phase)
    HONE_TRY(add_time(gpu, phase, phase + 1, &phase_seconds[phase], error));
  return total_seconds ? add_time(gpu, begin, end, total_seconds, error) : HONE_OK;
}

static int launch(hone_gpu* gpu, int32_t begin, int32_t end, const hone_gpu_address* arguments,
                  double* phase_seconds, double* total_seconds, hone_error* error) {
  HONE_TRY(enter(gpu, error));
  return leave(gpu, launch_graph(gpu, begin, end, arguments, phase_seconds, total_seconds, error));
}

const hone_gpu_driver hone_cuda_driver = {open_gpu, close_gpu, info_of,      stream_of, allocate,
                                          release,  view,      release_view, objection, upload,
                                          download, load,      launch,       wait_for};
