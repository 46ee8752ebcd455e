// Compiles only if hone's declarations of CUDA and OpenCL agree with the installed headers.
#include <type_traits>

#include "runtime/gpu/cuda_api.h"
#include "runtime/gpu/opencl_api.h"

namespace {

// Whether a value of our type is passed and laid out as one of theirs. Our void is anything.
template <typename Ours, typename Theirs>
constexpr bool Agree() {
  if constexpr (std::is_void_v<Ours>) {
    return true;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return Agree<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else if constexpr (std::is_same_v<Ours, unsigned char>) {
    return sizeof(Theirs) == 16;  // The bytes of a UUID.
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <typename Ours, typename Theirs>
constexpr bool kSameCall = false;
template <typename Result, typename... Ours, typename TheirResult, typename... Theirs>
constexpr bool kSameCall<Result(Ours...), TheirResult(Theirs...)> =
    Agree<Result, TheirResult>() && (Agree<Ours, Theirs>() && ...);

}  // namespace

#define SAME(ours, theirs) static_assert(static_cast<long>(ours) == static_cast<long>(theirs))
#define SAME_CALL(result, name, ...) static_assert(kSameCall<result(__VA_ARGS__), decltype(name)>);

#if __has_include(<cuda.h>)
// This declares each function under the name that the library exports, old versions included.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#define SAME_CUDA_CALL(...) SAME_CALL(int, __VA_ARGS__)
HONE_CUDA_FUNCTIONS(SAME_CUDA_CALL)

#define SAME_FIELD(ours, theirs) \
  SAME(offsetof(hone_cuda_kernel_node, ours), offsetof(CUDA_KERNEL_NODE_PARAMS_v1, theirs))
SAME_FIELD(function, func);
SAME_FIELD(grid, gridDimX);
SAME_FIELD(block, blockDimX);
SAME_FIELD(shared_bytes, sharedMemBytes);
SAME_FIELD(parameters, kernelParams);
SAME_FIELD(extra, extra);
SAME(sizeof(hone_cuda_kernel_node), sizeof(CUDA_KERNEL_NODE_PARAMS_v1));

SAME(kCudaOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
SAME(kCudaStubLibrary, CUDA_ERROR_STUB_LIBRARY);
SAME(kCudaNoDevice, CUDA_ERROR_NO_DEVICE);
SAME(kCudaInvalidContext, CUDA_ERROR_INVALID_CONTEXT);
SAME(kCudaNoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU);
SAME(kCudaMaxThreadsPerBlock, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
SAME(kCudaMultiprocessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME(kCudaIntegrated, CU_DEVICE_ATTRIBUTE_INTEGRATED);
SAME(kCudaL2CacheSize, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
SAME(kCudaCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME(kCudaCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME(kCudaMaxSharedMemoryOptIn, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
SAME(kCudaFunctionMaxDynamicShared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
#endif

#if __has_include(<CL/cl.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

HONE_OPENCL_FUNCTIONS(SAME_CALL)

SAME(kClAllocationFailure, CL_MEM_OBJECT_ALLOCATION_FAILURE);
SAME(kClOutOfHostMemory, CL_OUT_OF_HOST_MEMORY);
SAME(kClInvalidBufferSize, CL_INVALID_BUFFER_SIZE);
SAME(kClTypeCpu, CL_DEVICE_TYPE_CPU);
SAME(kClTypeGpu, CL_DEVICE_TYPE_GPU);
SAME(kClTypeAccelerator, CL_DEVICE_TYPE_ACCELERATOR);
SAME(kClDeviceType, CL_DEVICE_TYPE);
SAME(kClDeviceUnits, CL_DEVICE_MAX_COMPUTE_UNITS);
SAME(kClDeviceGroupSize, CL_DEVICE_MAX_WORK_GROUP_SIZE);
SAME(kClDeviceSingleConfig, CL_DEVICE_SINGLE_FP_CONFIG);
SAME(kClDeviceCacheSize, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
SAME(kClDeviceLocalType, CL_DEVICE_LOCAL_MEM_TYPE);
SAME(kClDeviceLocalSize, CL_DEVICE_LOCAL_MEM_SIZE);
SAME(kClDeviceName, CL_DEVICE_NAME);
SAME(kClDeviceDoubleConfig, CL_DEVICE_DOUBLE_FP_CONFIG);
SAME(kClDeviceUnifiedMemory, CL_DEVICE_HOST_UNIFIED_MEMORY);
SAME(kClLocal, CL_LOCAL);
SAME(kClExactDivision, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT);
SAME(kClQueueContext, CL_QUEUE_CONTEXT);
SAME(kClQueueDevice, CL_QUEUE_DEVICE);
SAME(kClQueueProperties, CL_QUEUE_PROPERTIES);
SAME(kClOutOfOrder, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
SAME(kClProfiling, CL_QUEUE_PROFILING_ENABLE);
SAME(kClReadWrite, CL_MEM_READ_WRITE);
SAME(kClMemorySize, CL_MEM_SIZE);
SAME(kClMemoryContext, CL_MEM_CONTEXT);
SAME(kClBuildLog, CL_PROGRAM_BUILD_LOG);
SAME(kClKernelGroupSize, CL_KERNEL_WORK_GROUP_SIZE);
SAME(kClRegion, CL_BUFFER_CREATE_TYPE_REGION);
SAME(kClCommandStart, CL_PROFILING_COMMAND_START);
SAME(kClCommandEnd, CL_PROFILING_COMMAND_END);
#endif
