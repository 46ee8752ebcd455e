/* cuda-caller MODULE MODE: uses a module as an application would, and prints its outputs. The
 * inputs are floats. There are three runs, and the second moves every tensor.
 *
 *   host     Tensors are on the host.
 *   device   They are on GPU 1, copied there in the default stream.
 *   stream   Likewise, but all work is in a stream of the caller's, which waits only at the end.
 *   legacy   Likewise, in CU_STREAM_LEGACY. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/gpu/cuda_api.h"
#include "runtime/hone_module.h"

#define HONE_DECLARE(name, ...) int name(__VA_ARGS__);
HONE_CUDA_FUNCTIONS(HONE_DECLARE)

enum { kGpu = 1, kSets = 2, kMostPorts = 8, kMostBytes = 16384 };

static const hone_module* module;
static hone_error error = {"a call of the driver failed"};
static void* cuda; /* The context, unless tensors are on the host. */
static void* stream;
static hone_tensor tensors[kSets][kMostPorts];
static union {
  float floats[kMostBytes / 4];
  long long wholes[kMostBytes / 8];
} host[kSets][kMostPorts];

static void must(int status) {
  if (status == 0) return;
  fprintf(stderr, "%d: %s\n", status, error.message);
  exit(1);
}

/* The module is never called with a current context. */
#define CUDA(call) (must(cuCtxPushCurrent_v2(cuda)), must(call), must(cuCtxPopCurrent_v2(&cuda)))

static const hone_port* port_at(int index) {
  const int inputs = module->input_count;
  return index < inputs ? &module->inputs[index] : &module->outputs[index - inputs];
}

static void prepare(int set, int index) {
  const hone_port* port = port_at(index);
  hone_tensor* tensor = &tensors[set][index];
  *tensor = port->tensor;
  tensor->data = &host[set][index];
  for (int at = 0; at < kMostBytes / 4; ++at)
    host[set][index].floats[at] = (float)((at * at + at / 3 + 2 * set) % 5 - 2);
  if (!cuda) return;
  hone_cuda_pointer pointer = 0;
  CUDA(cuMemAlloc_v2(&pointer, port->bytes));
  if (index < module->input_count)
    CUDA(cuMemcpyHtoDAsync_v2(pointer, tensor->data, port->bytes, stream));
  tensor->data = (void*)(uintptr_t)pointer; /* NOLINT(performance-no-int-to-ptr) */
  tensor->device = HONE_DEVICE_CUDA;
}

static void print_and_free(int set, int index) {
  const hone_tensor* tensor = &tensors[set][index];
  if (cuda) {
    const hone_cuda_pointer pointer = (uintptr_t)tensor->data;
    CUDA(cuMemcpyDtoHAsync_v2(&host[set][index], pointer, port_at(index)->bytes, stream));
    CUDA(cuStreamSynchronize(stream));
    CUDA(cuMemFree_v2(pointer));
  }
  if (index < module->input_count) return;
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank; ++axis) count *= tensor->shape[axis];
  printf("%s:", port_at(index)->name);
  for (int64_t at = 0; at < count; ++at) {
    printf(" %lld", tensor->dtype == HONE_INT64 ? host[set][index].wholes[at]
                                                : (long long)host[set][index].floats[at]);
  }
  printf("\n");
}

int main(int argc, char** argv) {
  void* library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (!library) return 2;
  module = ((const hone_module* (*)(void))dlsym(library, "model_module"))();
  const int own_stream = strcmp(argv[2], "stream") == 0;
  if (strcmp(argv[2], "host") != 0) {
    must(cuInit(0));
    must(cuDevicePrimaryCtxRetain(&cuda, kGpu));
  }
  if (own_stream) CUDA(cuStreamCreate(&stream, 1));
  if (strcmp(argv[2], "legacy") == 0) stream = (void*)1;

  const hone_options options = {
      .size = sizeof options, .stream = stream, .gpu = cuda && !own_stream ? kGpu : 0};
  hone_context* context = NULL;
  must(module->create(module, &options, &context, &error));
  const int ports = module->input_count + module->output_count;
  for (int index = 0; index < kSets * ports; ++index) prepare(index / ports, index % ports);
  for (int run = 0; run < 3; ++run) {
    hone_tensor* set = tensors[run > 0];
    must(module->run(context, set, set + module->input_count, &error));
  }
  for (int index = 0; index < kSets * ports; ++index) print_and_free(index / ports, index % ports);
  module->destroy(context);
  if (own_stream) CUDA(cuStreamDestroy_v2(stream));
  if (cuda) must(cuDevicePrimaryCtxRelease_v2(kGpu));
  return 0;
}
