/* The C API of a module that `hone compile` built. A module named NAME exports
 *
 *     const hone_module* NAME_module(void);
 *
 * and everything else is reached through that descriptor. */
#ifndef HONE_MODULE_H_
#define HONE_MODULE_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Within one version, structs only gain fields at their end. */
#define HONE_ABI_VERSION 1
#define HONE_MAX_RANK 8

enum hone_status {
  HONE_OK = 0,
  HONE_UNSUPPORTED_CPU = 1,
  HONE_BAD_ARGUMENT = 2,
  HONE_OUT_OF_MEMORY = 3,
  /* The model cannot go on with these inputs, as when an index is out of range. The outputs hold
   * nothing of use, and the context may run again. */
  HONE_BAD_DATA = 4,
  /* There is no driver or no GPU, or the module is for another. */
  HONE_UNSUPPORTED_GPU = 5,
  /* The GPU or its driver failed. The context can only be destroyed. */
  HONE_GPU_FAILED = 6
};

/* Element types have the numbers that ONNX gives them. */
enum hone_dtype {
  HONE_FLOAT32 = 1,
  HONE_UINT8 = 2,
  HONE_INT8 = 3,
  HONE_INT32 = 6,
  HONE_INT64 = 7,
  HONE_BOOL = 9, /* A byte that is 0 or 1. */
  HONE_FLOAT16 = 10,
  HONE_FLOAT64 = 11
};

/* Where a tensor's data is, by DLPack's numbers. Every module takes tensors on the CPU. A module
 * for a GPU also takes its own kind, which it does not copy. */
enum hone_device {
  HONE_DEVICE_CPU = 1,
  HONE_DEVICE_CUDA = 2,  /* `data` is a device pointer, aligned to 16 bytes. */
  HONE_DEVICE_OPENCL = 4 /* `data` is a cl_mem in the context of hone_options.stream. */
};

typedef struct hone_error {
  char message[256];
} hone_error;

/* A dense, row-major array. On the CPU, it needs no alignment beyond that of its elements. */
typedef struct hone_tensor {
  void* data;
  int32_t dtype;
  int32_t device;
  int32_t rank;
  int64_t shape[HONE_MAX_RANK];
} hone_tensor;

/* An input or output of the model. To make a tensor for it, copy `tensor` and point `data` at
 * `bytes` of memory. Where an output's extent depends on the data, these are its upper bound. */
typedef struct hone_port {
  const char* name;
  int64_t bytes;
  hone_tensor tensor;
} hone_port;

typedef struct hone_kernel_info {
  const char* name;     /* The layer's name in the model. */
  const char* workload; /* What it computes. */
  const char* schedule; /* How. */
  double flops;
} hone_kernel_info;

/* Start from `hone_options options = {sizeof options};`. Zero selects each default. */
typedef struct hone_options {
  size_t size;
  /* The caller counts as one. Default: the module's `threads`, or fewer if the affinity mask or
   * the CPU quota allows fewer. */
  int32_t threads;
  /* workspace_bytes(module, threads) bytes, aligned to 64. For a GPU, they are its memory, as a
   * tensor's data would be. Default: the context allocates them. */
  void* workspace;

  /* The rest are for modules that run on a GPU. */

  /* A CUstream or cudaStream_t, or an in-order cl_command_queue. It chooses the GPU, and must
   * outlive the context. `run` then waits only for outputs that are on the CPU; the others are
   * ready in the stream's order. Default: a stream of the context's own, and `run` waits.
   * Under CUDA, that stream starts after what is already in the default stream. */
  void* stream;
  /* Which GPU, if there is no stream, or it is a default one and the thread has no context. */
  int32_t gpu;
  /* Each run waits for its kernels, and stores here how long they took by the GPU's own clock. */
  double* gpu_seconds;
} hone_options;

/* Owns a workspace, and threads or a stream. It runs one call at a time; separate contexts run at
 * once. */
typedef struct hone_context hone_context;

typedef struct hone_module hone_module;
struct hone_module {
  int32_t abi_version;
  int32_t threads; /* The thread count that the schedules were chosen for. */
  const char* name;
  const char* target;
  const char* cpu_features; /* What the CPU must have, separated by spaces. */
  const char* built_with;
  int32_t input_count;
  int32_t output_count;
  int32_t kernel_count;
  const hone_port* inputs;
  const hone_port* outputs;
  const hone_kernel_info* kernels;

  /* Calls that return int return a hone_status, and explain a failure in `error` if it is not
   * NULL. `create` checks the CPU or the GPU first. `options` may be NULL. */
  int (*create)(const hone_module* module, const hone_options* options, hone_context** context,
                hone_error* error);
  /* One tensor for each port, in order. Outputs overlap neither inputs nor each other. The call
   * leaves each output's actual extents in its `shape`, and its data dense at that shape. The
   * same tensors may be passed again as they are. */
  int (*run)(hone_context* context, const hone_tensor* inputs, hone_tensor* outputs,
             hone_error* error);
  /* As `run`, and stores each kernel's time, over all its runs, in `seconds[kernel_count]`. */
  int (*profile)(hone_context* context, const hone_tensor* inputs, hone_tensor* outputs,
                 double* seconds, hone_error* error);
  void (*destroy)(hone_context* context);
  size_t (*workspace_bytes)(const hone_module* module, int32_t threads);
  int32_t (*context_threads)(const hone_context* context);

  const struct hone_program* program; /* Private. */
};

#ifdef __cplusplus
}
#endif

#endif
