/* The part of OpenCL 1.2 that hone calls, so that it builds without OpenCL's headers. Handles are
 * void*. */
#ifndef HONE_RUNTIME_GPU_OPENCL_API_H_
#define HONE_RUNTIME_GPU_OPENCL_API_H_

#include <stddef.h>
#include <stdint.h>

enum {
  kClAllocationFailure = -4,
  kClOutOfHostMemory = -6,
  kClInvalidBufferSize = -61,
  kClTypeCpu = 1 << 1,
  kClTypeGpu = 1 << 2,
  kClTypeAccelerator = 1 << 3,
  kClDeviceType = 0x1000,
  kClDeviceUnits = 0x1002,
  kClDeviceGroupSize = 0x1004,
  kClDeviceSingleConfig = 0x101b,
  kClDeviceCacheSize = 0x101e,
  kClDeviceLocalType = 0x1022,
  kClDeviceLocalSize = 0x1023,
  kClDeviceName = 0x102b,
  kClDeviceDoubleConfig = 0x1032,
  kClDeviceUnifiedMemory = 0x1035,
  kClLocal = 1,
  kClExactDivision = 1 << 7,
  kClQueueContext = 0x1090,
  kClQueueDevice = 0x1091,
  kClQueueProperties = 0x1093,
  kClOutOfOrder = 1 << 0,
  kClProfiling = 1 << 1,
  kClReadWrite = 1 << 0,
  kClMemorySize = 0x1102,
  kClMemoryContext = 0x1106,
  kClBuildLog = 0x1183,
  kClKernelGroupSize = 0x11b0,
  kClRegion = 0x1220,
  kClCommandStart = 0x1282,
  kClCommandEnd = 0x1283
};

#define HONE_OPENCL_FUNCTIONS(F)                                                                \
  F(int, clGetPlatformIDs, unsigned, void**, unsigned*)                                         \
  F(int, clGetDeviceIDs, void*, uint64_t, unsigned, void**, unsigned*)                          \
  F(int, clGetDeviceInfo, void*, unsigned, size_t, void*, size_t*)                              \
  F(void*, clCreateContext, const intptr_t*, unsigned, void* const*, void*, void*, int*)        \
  F(int, clReleaseContext, void*)                                                               \
  F(void*, clCreateCommandQueue, void*, void*, uint64_t, int*)                                  \
  F(int, clGetCommandQueueInfo, void*, unsigned, size_t, void*, size_t*)                        \
  F(int, clReleaseCommandQueue, void*)                                                          \
  F(void*, clCreateBuffer, void*, uint64_t, size_t, void*, int*)                                \
  F(void*, clCreateSubBuffer, void*, uint64_t, unsigned, const void*, int*)                     \
  F(int, clGetMemObjectInfo, void*, unsigned, size_t, void*, size_t*)                           \
  F(int, clReleaseMemObject, void*)                                                             \
  F(void*, clCreateProgramWithSource, void*, unsigned, const char* const*, const size_t*, int*) \
  F(int, clBuildProgram, void*, unsigned, void* const*, const char*, void*, void*)              \
  F(int, clGetProgramBuildInfo, void*, void*, unsigned, size_t, void*, size_t*)                 \
  F(int, clReleaseProgram, void*)                                                               \
  F(void*, clCreateKernel, void*, const char*, int*)                                            \
  F(int, clGetKernelWorkGroupInfo, void*, void*, unsigned, size_t, void*, size_t*)              \
  F(int, clSetKernelArg, void*, unsigned, size_t, const void*)                                  \
  F(int, clReleaseKernel, void*)                                                                \
  F(int, clEnqueueWriteBuffer, void*, void*, unsigned, size_t, size_t, const void*, unsigned,   \
    void* const*, void**)                                                                       \
  F(int, clEnqueueReadBuffer, void*, void*, unsigned, size_t, size_t, void*, unsigned,          \
    void* const*, void**)                                                                       \
  F(int, clEnqueueNDRangeKernel, void*, void*, unsigned, const size_t*, const size_t*,          \
    const size_t*, unsigned, void* const*, void**)                                              \
  F(int, clGetEventProfilingInfo, void*, unsigned, size_t, void*, size_t*)                      \
  F(int, clReleaseEvent, void*)                                                                 \
  F(int, clFinish, void*)

#endif
