/* The tables that the compiler writes for a module, and the functions that its descriptor names. */
#ifndef HONE_RUNTIME_PROGRAM_H_
#define HONE_RUNTIME_PROGRAM_H_

#include "runtime/hone_module.h"
#include "runtime/pool.h"

/* Spaces from 0 up are the ports: inputs, then outputs. */
enum { HONE_SPACE_ARENA = -1, HONE_SPACE_WEIGHTS = -2, HONE_SPACE_COUNTERS = -3 };

typedef struct hone_argument {
  int32_t space;
  int64_t offset;
} hone_argument;

typedef struct hone_program_phase {
  hone_part_function function; /* NULL on a GPU. */
  int64_t parts;
  int32_t first_argument;
  int32_t kernel;
} hone_program_phase;

/* As Control::Kind in compiler/program/program.h. */
enum { HONE_LABEL = 1, HONE_JUMP = 2, HONE_JUMP_UNLESS = 3, HONE_FAIL_UNLESS = 4 };

typedef struct hone_control {
  int32_t kind;
  int32_t before_phase;
  int32_t target; /* Another control. */
  hone_argument condition;
  const char* message;
} hone_control;

/* Where to find the int64_t that is the extent of an output's axis. */
typedef struct hone_length {
  int32_t output;
  int32_t axis;
  hone_argument extent;
} hone_length;

/* How a GPU runs a phase. */
typedef struct hone_launch {
  const char* name;
  int32_t code;
  int32_t argument_count;
  int32_t groups;
  int32_t threads; /* Of each group. */
  int32_t local_bytes;
} hone_launch;

typedef struct hone_gpu_program {
  const struct hone_gpu_driver* driver;
  int32_t architecture; /* CUDA's compute capability. */
  int32_t cuda_version; /* That of the compiler, as 1000 * major + 10 * minor. */
  int32_t needs_float64;
  int32_t code_count;
  const char* const* codes; /* Cubins, or OpenCL source. */
  const hone_launch* launches;
  int64_t counter_bytes; /* They start at zero, and every kernel leaves them so. */
} hone_gpu_program;

typedef struct hone_program {
  int32_t phase_count;
  int32_t argument_count;
  const hone_program_phase* phases;
  const hone_argument* arguments;
  const char* weights;
  int64_t weight_bytes;
  int64_t arena_bytes;
  int64_t scratch_bytes; /* For each thread. */
  int32_t control_count;
  int32_t length_count;
  const hone_control* controls;
  const hone_length* lengths; /* In the order of the outputs. */
  const struct hone_engine* engine;
  int32_t device; /* Where tensors may be, besides on the CPU. */
  const hone_gpu_program* gpu;
} hone_program;

extern const struct hone_engine hone_cpu_engine;
extern const struct hone_engine hone_gpu_engine;

int hone_create(const hone_module* module, const hone_options* options, hone_context** result,
                hone_error* error);
int hone_run(hone_context* context, const hone_tensor* inputs, hone_tensor* outputs,
             hone_error* error);
int hone_profile(hone_context* context, const hone_tensor* inputs, hone_tensor* outputs,
                 double* seconds, hone_error* error);
void hone_destroy(hone_context* context);
size_t hone_workspace_bytes(const hone_module* module, int32_t threads);
int32_t hone_context_threads(const hone_context* context);

#endif
