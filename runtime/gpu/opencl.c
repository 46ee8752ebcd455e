/* OpenCL 1.2. The device's own compiler builds the kernels, when a context is created. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/error.h"
#include "runtime/gpu/driver.h"
#include "runtime/gpu/opencl_api.h"

enum { kMostPlatforms = 16, kMostDevices = 64 };

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define HONE_FIELD(result, name, ...) result (*name)(__VA_ARGS__);
struct hone_gpu {
  HONE_OPENCL_FUNCTIONS(HONE_FIELD)
  hone_gpu_info info;
  void* device;
  void* context;
  void* queue;
  int owns_queue;
  int has_timer;
  const hone_program* program;
  void* built;
  void** kernels; /* One for each phase, which keeps its arguments. */
  void** events;
};

static int check(int result, const char* call, hone_error* error) {
  if (result == 0) return HONE_OK;
  if (result == kClAllocationFailure || result == kClOutOfHostMemory ||
      result == kClInvalidBufferSize) {
    return hone_fail(error, HONE_OUT_OF_MEMORY, "OpenCL: out of memory (%d) in %s", result, call);
  }
  return hone_fail(error, HONE_GPU_FAILED, "OpenCL: error %d in %s", result, call);
}

#define CALL(name, ...) check(gpu->name(__VA_ARGS__), #name, error)
/* For the functions that return a handle, and their error through a last parameter. */
#define CREATE(handle, name, ...)               \
  do {                                          \
    int result = 0;                             \
    (handle) = gpu->name(__VA_ARGS__, &result); \
    HONE_TRY(check(result, #name, error));      \
  } while (0)

static int find_functions(hone_gpu* gpu, hone_error* error) {
  /* The program's own OpenCL comes first, since a queue may be from it, or it may be a debugger's.
   * Boards that have no loader offer the vendor's library under the plain name. */
  void* library = dlopen(NULL, RTLD_NOW);
  if (!dlsym(library, "clGetPlatformIDs"))
    library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) library = dlopen("libOpenCL.so", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return hone_fail(error, HONE_UNSUPPORTED_GPU, "OpenCL is not installed: %s", dlerror());
#define HONE_ENTRY(result, name, ...) {#name, (void**)&gpu->name},
  const struct {
    const char* name;
    void** function;
  } entries[] = {HONE_OPENCL_FUNCTIONS(HONE_ENTRY)};
  for (size_t index = 0; index < sizeof entries / sizeof *entries; ++index) {
    *entries[index].function = dlsym(library, entries[index].name);
    if (*entries[index].function) continue;
    return hone_fail(error, HONE_UNSUPPORTED_GPU, "OpenCL lacks %s; install version 1.2 or later",
                     entries[index].name);
  }
  return HONE_OK;
}

/* A number of any width. 0 if the device does not say. */
static int64_t ask(const hone_gpu* gpu, unsigned question) {
  int64_t answer = 0;
  gpu->clGetDeviceInfo(gpu->device, question, sizeof answer, &answer, NULL);
  return answer;
}

static int describe(hone_gpu* gpu, hone_error* error) {
  hone_gpu_info* info = &gpu->info;
  char name[1024] = {0};
  HONE_TRY(CALL(clGetDeviceInfo, gpu->device, kClDeviceName, sizeof name - 1, name, NULL));
  memcpy(info->name, name, sizeof info->name - 1);
  info->units = ask(gpu, kClDeviceUnits);
  info->group_threads = ask(gpu, kClDeviceGroupSize);
  info->local_bytes = ask(gpu, kClDeviceLocalSize);
  info->cache_bytes = ask(gpu, kClDeviceCacheSize);
  if (ask(gpu, kClDeviceLocalType) == kClLocal) info->traits |= HONE_GPU_LOCAL_MEMORY;
  if (ask(gpu, kClDeviceUnifiedMemory)) info->traits |= HONE_GPU_INTEGRATED;
  if (ask(gpu, kClDeviceType) & kClTypeCpu) info->traits |= HONE_GPU_SOFTWARE;
  return HONE_OK;
}

/* The GPUs of all platforms come first, and then their other devices. */
static int choose_device(hone_gpu* gpu, int32_t index, hone_error* error) {
  void* platforms[kMostPlatforms];
  unsigned platform_count = 0;
  if (gpu->clGetPlatformIDs(kMostPlatforms, platforms, &platform_count) != 0) platform_count = 0;
  const uint64_t types[] = {kClTypeGpu, kClTypeAccelerator | kClTypeCpu};
  void* all[kMostDevices];
  int32_t count = 0;
  for (size_t type = 0; type < sizeof types / sizeof *types; ++type) {
    for (unsigned platform = 0; platform < platform_count && platform < kMostPlatforms;
         ++platform) {
      void* devices[kMostDevices];
      unsigned found = 0;
      if (gpu->clGetDeviceIDs(platforms[platform], types[type], kMostDevices, devices, &found) != 0)
        continue;
      for (unsigned next = 0; next < found && next < kMostDevices && count < kMostDevices; ++next) {
        int32_t known = 0;
        while (known < count && all[known] != devices[next]) ++known;
        if (known == count) all[count++] = devices[next];
      }
    }
  }
  if (count == 0) {
    return hone_fail(error, HONE_UNSUPPORTED_GPU,
                     "OpenCL finds no device; install the OpenCL driver of this machine's GPU");
  }
  if (index < 0 || index >= count) {
    return hone_fail(error, HONE_BAD_ARGUMENT,
                     "there is no GPU %d: OpenCL finds %d, numbered from 0", index, count);
  }
  gpu->device = all[index];
  snprintf(gpu->info.id, sizeof gpu->info.id, "cl%d", index);
  return HONE_OK;
}

static int adopt_queue(hone_gpu* gpu, void* queue, hone_error* error) {
  uint64_t properties = 0;
  gpu->queue = queue;
  HONE_TRY(CALL(clGetCommandQueueInfo, queue, kClQueueContext, sizeof(void*), (void*)&gpu->context,
                NULL));
  HONE_TRY(
      CALL(clGetCommandQueueInfo, queue, kClQueueDevice, sizeof(void*), (void*)&gpu->device, NULL));
  HONE_TRY(
      CALL(clGetCommandQueueInfo, queue, kClQueueProperties, sizeof properties, &properties, NULL));
  gpu->has_timer = (properties & kClProfiling) != 0;
  if (properties & kClOutOfOrder)
    return hone_fail(error, HONE_BAD_ARGUMENT, "options.stream must be an in-order queue");
  return HONE_OK;
}

static int open_gpu(int32_t index, void* stream, hone_gpu** opened, hone_error* error) {
  hone_gpu* gpu = *opened = calloc(1, sizeof *gpu);
  if (!gpu) return hone_fail(error, HONE_OUT_OF_MEMORY, "no memory for a context");
  HONE_TRY(find_functions(gpu, error));
  if (stream) {
    HONE_TRY(adopt_queue(gpu, stream, error));
  } else {
    HONE_TRY(choose_device(gpu, index, error));
    gpu->owns_queue = gpu->has_timer = 1;
    CREATE(gpu->context, clCreateContext, NULL, 1, &gpu->device, NULL, NULL);
    CREATE(gpu->queue, clCreateCommandQueue, gpu->context, gpu->device, kClProfiling);
  }
  return describe(gpu, error);
}

static void close_gpu(hone_gpu* gpu) {
  if (!gpu) return;
  for (int32_t phase = 0; gpu->kernels && phase < gpu->program->phase_count; ++phase) {
    if (gpu->kernels[phase]) gpu->clReleaseKernel(gpu->kernels[phase]);
  }
  if (gpu->built) gpu->clReleaseProgram(gpu->built);
  if (gpu->owns_queue && gpu->queue) gpu->clReleaseCommandQueue(gpu->queue);
  if (gpu->owns_queue && gpu->context) gpu->clReleaseContext(gpu->context);
  free((void*)gpu->kernels);
  free((void*)gpu->events);
  free(gpu);
}

static const hone_gpu_info* info_of(const hone_gpu* gpu) { return &gpu->info; }

static void* stream_of(const hone_gpu* gpu) { return gpu->queue; }

static int allocate(hone_gpu* gpu, int64_t bytes, void** memory, hone_error* error) {
  if ((uint64_t)bytes > SIZE_MAX / 2) return check(kClInvalidBufferSize, "clCreateBuffer", error);
  CREATE(*memory, clCreateBuffer, gpu->context, kClReadWrite, bytes > 0 ? (size_t)bytes : 1, NULL);
  return HONE_OK;
}

static void release(hone_gpu* gpu, void* memory) {
  if (memory) gpu->clReleaseMemObject(memory);
}

static int view(hone_gpu* gpu, hone_gpu_address from, int64_t bytes, void** memory,
                hone_error* error) {
  const size_t region[] = {(size_t)from.offset, (size_t)bytes};
  CREATE(*memory, clCreateSubBuffer, from.memory, kClReadWrite, kClRegion, region);
  return HONE_OK;
}

static const char* objection(hone_gpu* gpu, void* memory, int64_t bytes) {
  size_t size = 0;
  void* context = NULL;
  gpu->clGetMemObjectInfo(memory, kClMemorySize, sizeof size, &size, NULL);
  gpu->clGetMemObjectInfo(memory, kClMemoryContext, sizeof context, (void*)&context, NULL);
  if (context != gpu->context) return "is not a buffer in the OpenCL context of options.stream";
  return (int64_t)size < bytes ? "is too small" : NULL;
}

static int upload(hone_gpu* gpu, hone_gpu_address to, const void* from, int64_t bytes,
                  hone_error* error) {
  if (bytes == 0) return HONE_OK;
  return CALL(clEnqueueWriteBuffer, gpu->queue, to.memory, 1, to.offset, bytes, from, 0, NULL,
              NULL);
}

static int download(hone_gpu* gpu, void* to, hone_gpu_address from, int64_t bytes,
                    hone_error* error) {
  if (bytes == 0) return HONE_OK;
  return CALL(clEnqueueReadBuffer, gpu->queue, from.memory, 1, from.offset, bytes, to, 0, NULL,
              NULL);
}

static int wait_for(hone_gpu* gpu, hone_error* error) { return CALL(clFinish, gpu->queue); }

static int explain_build(hone_gpu* gpu, int result, hone_error* error) {
  size_t size = 0;
  gpu->clGetProgramBuildInfo(gpu->built, gpu->device, kClBuildLog, 0, NULL, &size);
  char* log = calloc(1, size + 1);
  if (log) gpu->clGetProgramBuildInfo(gpu->built, gpu->device, kClBuildLog, size, log, NULL);
  hone_fail(error, 0, "the OpenCL compiler of %s refused the kernels (%d): %s", gpu->info.name,
            result, log ? log : "");
  free(log);
  return HONE_UNSUPPORTED_GPU;
}

static int build(hone_gpu* gpu, hone_error* error) {
  const hone_gpu_program* code = gpu->program->gpu;
  if (code->needs_float64 && !ask(gpu, kClDeviceDoubleConfig)) {
    return hone_fail(error, HONE_UNSUPPORTED_GPU,
                     "%s has no float64, which the model needs for a tensor of that type or for an "
                     "operator such as Pow, Mod, Sin or Cos",
                     gpu->info.name);
  }
  CREATE(gpu->built, clCreateProgramWithSource, gpu->context, code->code_count, code->codes, NULL);
  const char* options = ask(gpu, kClDeviceSingleConfig) & kClExactDivision
                            ? "-w -cl-denorms-are-zero -cl-fp32-correctly-rounded-divide-sqrt"
                            : "-w -cl-denorms-are-zero";
  const int result = gpu->clBuildProgram(gpu->built, 1, &gpu->device, options, NULL, NULL);
  return result == 0 ? HONE_OK : explain_build(gpu, result, error);
}

static int load(hone_gpu* gpu, const hone_module* module, hone_error* error) {
  HONE_TRY(hone_check_launches(module, &gpu->info, error));
  const hone_program* program = gpu->program = module->program;
  gpu->kernels = (void**)calloc(program->phase_count + 1, sizeof(void*));
  gpu->events = (void**)calloc(program->phase_count + 1, sizeof(void*));
  if (!gpu->kernels || !gpu->events)
    return hone_fail(error, HONE_OUT_OF_MEMORY, "no memory for a context");
  if (program->phase_count > 0) HONE_TRY(build(gpu, error));
  for (int32_t phase = 0; phase < program->phase_count; ++phase) {
    const hone_launch* launch = &program->gpu->launches[phase];
    CREATE(gpu->kernels[phase], clCreateKernel, gpu->built, launch->name);
  }
  return HONE_OK;
}

static int enqueue(hone_gpu* gpu, int32_t phase, const hone_gpu_address* arguments, void** event,
                   hone_error* error) {
  const hone_launch* launch = &gpu->program->gpu->launches[phase];
  const hone_gpu_address* own = arguments + gpu->program->phases[phase].first_argument;
  void* kernel = gpu->kernels[phase];
  /* Always, because a new buffer may have the handle of one that was released. */
  for (int32_t index = 0; index < launch->argument_count; ++index) {
    HONE_TRY(
        CALL(clSetKernelArg, kernel, 2 * index, sizeof(void*), (const void*)&own[index].memory));
    HONE_TRY(CALL(clSetKernelArg, kernel, 2 * index + 1, sizeof(int64_t), &own[index].offset));
  }
  const size_t local = launch->threads;
  const size_t global = local * launch->groups;
  const int status =
      CALL(clEnqueueNDRangeKernel, gpu->queue, kernel, 1, NULL, &global, &local, 0, NULL, event);
  if (status == HONE_OK) return HONE_OK;
  /* A kernel that needs many registers may allow fewer threads than the device does. */
  size_t most = local;
  gpu->clGetKernelWorkGroupInfo(kernel, gpu->device, kClKernelGroupSize, sizeof most, &most, NULL);
  if (most >= local) return status;
  return hone_fail(error, HONE_UNSUPPORTED_GPU,
                   "%s runs kernel %s on %zu threads, and its schedule has %zu; tune the model on "
                   "this GPU",
                   gpu->info.name, launch->name, most, local);
}

/* From the start of one phase to the end of another. */
static int add_time(hone_gpu* gpu, int32_t first, int32_t last, double* seconds,
                    hone_error* error) {
  uint64_t start = 0;
  uint64_t end = 0;
  HONE_TRY(CALL(clGetEventProfilingInfo, gpu->events[first], kClCommandStart, sizeof start, &start,
                NULL));
  HONE_TRY(CALL(clGetEventProfilingInfo, gpu->events[last], kClCommandEnd, sizeof end, &end, NULL));
  if (end > start) *seconds += 1e-9 * (double)(end - start);
  return HONE_OK;
}

static int launch_phases(hone_gpu* gpu, int32_t begin, int32_t end,
                         const hone_gpu_address* arguments, double* phase_seconds,
                         double* total_seconds, hone_error* error) {
  for (int32_t phase = begin; phase < end; ++phase) {
    const int timed = phase_seconds || (total_seconds && (phase == begin || phase == end - 1));
    HONE_TRY(enqueue(gpu, phase, arguments, timed ? &gpu->events[phase] : NULL, error));
  }
  if (!phase_seconds && !total_seconds) return HONE_OK;
  HONE_TRY(wait_for(gpu, error));
  for (int32_t phase = begin; phase_seconds && phase < end; ++phase)
    HONE_TRY(add_time(gpu, phase, phase, &phase_seconds[phase], error));
  return total_seconds ? add_time(gpu, begin, end - 1, total_seconds, error) : HONE_OK;
}

static int launch(hone_gpu* gpu, int32_t begin, int32_t end, const hone_gpu_address* arguments,
                  double* phase_seconds, double* total_seconds, hone_error* error) {
  if ((phase_seconds || total_seconds) && !gpu->has_timer) {
    return hone_fail(error, HONE_BAD_ARGUMENT,
                     "timing needs a queue with CL_QUEUE_PROFILING_ENABLE in options.stream");
  }
  const int status = launch_phases(gpu, begin, end, arguments, phase_seconds, total_seconds, error);
  for (int32_t phase = begin; phase < end; ++phase) {
    if (gpu->events[phase]) gpu->clReleaseEvent(gpu->events[phase]);
    gpu->events[phase] = NULL;
  }
  return status;
}

const hone_gpu_driver hone_opencl_driver = {open_gpu, close_gpu, info_of, stream_of, allocate,
                                            release,  view,      release, objection, upload,
                                            download, load,      launch,  wait_for};
