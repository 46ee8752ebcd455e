/* The part of CUDA's driver API that hone calls, so that it builds without CUDA's headers. All of
 * it is in CUDA 11.4 and later. Every function returns a CUresult, and handles are void*. */
#ifndef HONE_RUNTIME_GPU_CUDA_API_H_
#define HONE_RUNTIME_GPU_CUDA_API_H_

#include <stddef.h>

typedef unsigned long long hone_cuda_pointer;

/* The first version of CUDA_KERNEL_NODE_PARAMS, which goes with the functions' plain names. */
typedef struct hone_cuda_kernel_node {
  void* function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** parameters;
  void** extra;
} hone_cuda_kernel_node;

enum {
  kCudaOutOfMemory = 2,
  kCudaStubLibrary = 34,
  kCudaNoDevice = 100,
  kCudaInvalidContext = 201,
  kCudaNoBinaryForGpu = 209,
  kCudaMaxThreadsPerBlock = 1,
  kCudaMultiprocessorCount = 16,
  kCudaIntegrated = 18,
  kCudaL2CacheSize = 38,
  kCudaCapabilityMajor = 75,
  kCudaCapabilityMinor = 76,
  kCudaMaxSharedMemoryOptIn = 97,
  kCudaFunctionMaxDynamicShared = 8
};

#define HONE_CUDA_FUNCTIONS(F)                                                               \
  F(cuInit, unsigned)                                                                        \
  F(cuDriverGetVersion, int*)                                                                \
  F(cuGetErrorString, int, const char**)                                                     \
  F(cuDeviceGetCount, int*)                                                                  \
  F(cuDeviceGet, int*, int)                                                                  \
  F(cuDeviceGetName, char*, int, int)                                                        \
  F(cuDeviceGetUuid_v2, unsigned char*, int)                                                 \
  F(cuDeviceGetAttribute, int*, int, int)                                                    \
  F(cuDevicePrimaryCtxRetain, void**, int)                                                   \
  F(cuDevicePrimaryCtxRelease_v2, int)                                                       \
  F(cuCtxPushCurrent_v2, void*)                                                              \
  F(cuCtxPopCurrent_v2, void**)                                                              \
  F(cuCtxGetDevice, int*)                                                                    \
  F(cuStreamCreate, void**, unsigned)                                                        \
  F(cuStreamGetCtx, void*, void**)                                                           \
  F(cuStreamSynchronize, void*)                                                              \
  F(cuStreamDestroy_v2, void*)                                                               \
  F(cuMemAlloc_v2, hone_cuda_pointer*, size_t)                                               \
  F(cuMemFree_v2, hone_cuda_pointer)                                                         \
  F(cuMemcpyHtoDAsync_v2, hone_cuda_pointer, const void*, size_t, void*)                     \
  F(cuMemcpyDtoHAsync_v2, void*, hone_cuda_pointer, size_t, void*)                           \
  F(cuModuleLoadData, void**, const void*)                                                   \
  F(cuModuleGetFunction, void**, void*, const char*)                                         \
  F(cuModuleUnload, void*)                                                                   \
  F(cuFuncSetAttribute, void*, int, int)                                                     \
  F(cuEventCreate, void**, unsigned)                                                         \
  F(cuEventElapsedTime, float*, void*, void*)                                                \
  F(cuEventDestroy_v2, void*)                                                                \
  F(cuGraphCreate, void**, unsigned)                                                         \
  F(cuGraphAddKernelNode, void**, void*, void* const*, size_t, const hone_cuda_kernel_node*) \
  F(cuGraphAddEventRecordNode, void**, void*, void* const*, size_t, void*)                   \
  F(cuGraphInstantiateWithFlags, void**, void*, unsigned long long)                          \
  F(cuGraphExecKernelNodeSetParams, void*, void*, const hone_cuda_kernel_node*)              \
  F(cuGraphLaunch, void*, void*)                                                             \
  F(cuGraphExecDestroy, void*)                                                               \
  F(cuGraphDestroy, void*)

#endif
