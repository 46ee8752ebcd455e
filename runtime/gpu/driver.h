/* What CUDA and OpenCL have in common. Each is found with dlopen, so nothing links against it. */
#ifndef HONE_RUNTIME_GPU_DRIVER_H_
#define HONE_RUNTIME_GPU_DRIVER_H_

#include "runtime/program.h"

#ifdef __cplusplus
extern "C" {
#endif

enum hone_gpu_trait {
  HONE_GPU_LOCAL_MEMORY = 1, /* Its local memory is faster than its cache. */
  HONE_GPU_INTEGRATED = 2,   /* It shares memory, and so bandwidth, with the CPU. */
  HONE_GPU_SOFTWARE = 4      /* It is a CPU. */
};

/* Laid out alike under every ABI. */
typedef struct hone_gpu_info {
  char name[128];
  char id[64];          /* The same in every process of a machine. */
  int64_t architecture; /* CUDA's compute capability, such as 87. Otherwise 0. */
  int64_t traits;
  int64_t units;         /* Multiprocessors or compute units. */
  int64_t group_threads; /* The most in a block or work-group. */
  int64_t local_bytes;   /* Likewise. */
  int64_t cache_bytes;
} hone_gpu_info;

/* `memory` is a CUdeviceptr or a cl_mem. */
typedef struct hone_gpu_address {
  void* memory;
  int64_t offset;
} hone_gpu_address;

/* A device and one stream, on which all its work is done in order. */
typedef struct hone_gpu hone_gpu;

/* Each function that returns int returns a hone_status. */
typedef struct hone_gpu_driver {
  /* On the device of `stream` or, if that is NULL, on a new stream of device `index`. `close`
   * follows, also if this fails. */
  int (*open)(int32_t index, void* stream, hone_gpu** gpu, hone_error* error);
  void (*close)(hone_gpu* gpu);
  const hone_gpu_info* (*info)(const hone_gpu* gpu);
  void* (*stream)(const hone_gpu* gpu);

  int (*allocate)(hone_gpu* gpu, int64_t bytes, void** memory, hone_error* error);
  void (*release)(hone_gpu* gpu, void* memory); /* Takes NULL. */
  /* Part of a memory, from a multiple of 4096, as the data of a tensor. */
  int (*view)(hone_gpu* gpu, hone_gpu_address from, int64_t bytes, void** view, hone_error* error);
  void (*release_view)(hone_gpu* gpu, void* view);
  /* What keeps the caller's memory from serving as `bytes` of a tensor or a workspace, or NULL. */
  const char* (*objection)(hone_gpu* gpu, void* memory, int64_t bytes);
  /* Both return when the host's memory is done with. */
  int (*upload)(hone_gpu* gpu, hone_gpu_address to, const void* from, int64_t bytes,
                hone_error* error);
  int (*download)(hone_gpu* gpu, void* to, hone_gpu_address from, int64_t bytes, hone_error* error);

  /* Loads the kernels, once. */
  int (*load)(hone_gpu* gpu, const hone_module* module, hone_error* error);
  /* Starts the phases from `begin` up to `end`. `arguments` has an entry for each of the program's.
   * With `phase_seconds` or `total_seconds`, it waits, and adds the device's times to them. */
  int (*launch)(hone_gpu* gpu, int32_t begin, int32_t end, const hone_gpu_address* arguments,
                double* phase_seconds, double* total_seconds, hone_error* error);
  int (*wait)(hone_gpu* gpu, hone_error* error);
} hone_gpu_driver;

/* Refuses a module whose blocks are beyond the GPU's limits. */
int hone_check_launches(const hone_module* module, const hone_gpu_info* gpu, hone_error* error);

extern const hone_gpu_driver hone_cuda_driver;
extern const hone_gpu_driver hone_opencl_driver;

#ifdef __cplusplus
}
#endif

#endif
