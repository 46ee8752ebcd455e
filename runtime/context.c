#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cpu.h"
#include "runtime/memory.h"
#include "runtime/program.h"

enum { kMaxThreads = 1024, kWorkspaceAlignment = 64 };

struct hone_context {
  const hone_module* module;
  int32_t threads;
  hone_mapping owned_workspace;
  char* arena;
  void** arguments;
  hone_phase* phases;
  double* phase_seconds;
  hone_pool* pool;
};

__attribute__((format(printf, 3, 4))) static int fail(hone_error* error, int status,
                                                      const char* format, ...) {
  if (!error) return status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  return status;
}

static int check_cpu(const hone_module* module, hone_error* error) {
  char present[256];
  hone_cpu_features(present, sizeof present);
  for (const char* name = module->cpu_features; *name; name += strspn(name, " ")) {
    const size_t length = strcspn(name, " ");
    char word[32];
    snprintf(word, sizeof word, " %.*s ", (int)length, name);
    if (!strstr(present, word)) {
      return fail(error, HONE_UNSUPPORTED_CPU,
                  "this CPU lacks %.*s, which a module for %s needs; compile the model again with "
                  "a --target that this machine supports",
                  (int)length, name, module->target);
    }
    name += length;
  }
  return HONE_OK;
}

/* Along `bounded_axis`, an earlier run may have left any extent up to the bound. */
static int has_shape(const hone_tensor* tensor, const hone_tensor* wanted, int32_t bounded_axis) {
  if (tensor->rank != wanted->rank) return 0;
  for (int32_t axis = 0; axis < wanted->rank; ++axis) {
    const int64_t least = axis == bounded_axis ? 0 : wanted->shape[axis];
    if (tensor->shape[axis] < least || tensor->shape[axis] > wanted->shape[axis]) return 0;
  }
  return 1;
}

static int check_tensors(const hone_port* ports, const hone_tensor* tensors, int32_t count,
                         const hone_length* lengths, int32_t length_count, hone_error* error) {
  for (int32_t index = 0, next = 0; index < count; ++index) {
    const hone_tensor* wanted = &ports[index].tensor;
    const int32_t bounded_axis =
        next < length_count && lengths[next].output == index ? lengths[next++].axis : -1;
    const char* fault = NULL;
    if (!tensors || (!tensors[index].data && ports[index].bytes > 0)) {
      fault = "no data";
    } else if (tensors[index].dtype != wanted->dtype) {
      fault = "the wrong element type";
    } else if (tensors[index].device != wanted->device) {
      fault = "the wrong device";
    } else if (!has_shape(&tensors[index], wanted, bounded_axis)) {
      fault = "the wrong shape";
    }
    if (fault) {
      return fail(error, HONE_BAD_ARGUMENT, "tensor '%s' has %s", ports[index].name, fault);
    }
  }
  return HONE_OK;
}

size_t hone_workspace_bytes(const hone_module* module, int32_t threads) {
  const hone_program* program = module->program;
  return (size_t)(program->arena_bytes +
                  program->scratch_bytes * (threads > 0 ? threads : module->threads));
}

int32_t hone_context_threads(const hone_context* context) { return context->threads; }

static int start(hone_context* context, char* workspace) {
  const hone_program* program = context->module->program;
  if (!workspace) {
    context->owned_workspace = hone_map(hone_workspace_bytes(context->module, context->threads));
    workspace = context->owned_workspace.data;
  }
  context->arena = workspace;
  context->arguments = (void**)calloc(program->argument_count + 1, sizeof(void*));
  context->phases = calloc(program->phase_count + 1, sizeof(hone_phase));
  context->phase_seconds = calloc(program->phase_count + 1, sizeof(double));
  if (!workspace || !context->arguments || !context->phases || !context->phase_seconds) return 0;
  for (int32_t index = 0; index < program->phase_count; ++index) {
    const hone_program_phase* phase = &program->phases[index];
    context->phases[index] =
        (hone_phase){phase->function, context->arguments + phase->first_argument, phase->parts};
  }
  context->pool = hone_pool_create(context->phases, context->threads,
                                   workspace + program->arena_bytes, program->scratch_bytes);
  return context->pool != NULL;
}

int hone_create(const hone_module* module, const hone_options* options, hone_context** result,
                hone_error* error) {
  if (!module || !result) return fail(error, HONE_BAD_ARGUMENT, "module or context is NULL");
  *result = NULL;
  const int status = check_cpu(module, error);
  if (status != HONE_OK) return status;

  hone_options chosen = {0};
  if (options) {
    if (options->size == 0) return fail(error, HONE_BAD_ARGUMENT, "options.size is not set");
    memcpy(&chosen, options, options->size < sizeof chosen ? options->size : sizeof chosen);
  }
  if (chosen.threads < 0 || chosen.threads > kMaxThreads) {
    return fail(error, HONE_BAD_ARGUMENT, "options.threads must be from 0 to %d", kMaxThreads);
  }
  if ((uintptr_t)chosen.workspace % kWorkspaceAlignment != 0) {
    return fail(error, HONE_BAD_ARGUMENT, "options.workspace must be aligned to %d bytes",
                kWorkspaceAlignment);
  }
  if (chosen.threads == 0) {
    const int usable = hone_usable_cpus();
    chosen.threads = usable < module->threads ? usable : module->threads;
  }

  hone_context* context = calloc(1, sizeof *context);
  if (context) {
    context->module = module;
    context->threads = chosen.threads;
  }
  if (!context || !start(context, chosen.workspace)) {
    hone_destroy(context);
    return fail(error, HONE_OUT_OF_MEMORY, "no memory for a workspace of %zu bytes",
                hone_workspace_bytes(module, chosen.threads));
  }
  *result = context;
  return HONE_OK;
}

static char* address_of(const hone_context* context, const hone_argument* argument,
                        const hone_tensor* inputs, const hone_tensor* outputs) {
  const hone_module* module = context->module;
  const int32_t space = argument->space;
  if (space == HONE_SPACE_ARENA) return context->arena + argument->offset;
  if (space == HONE_SPACE_WEIGHTS) return (char*)module->program->weights + argument->offset;
  const hone_tensor* port =
      space < module->input_count ? &inputs[space] : &outputs[space - module->input_count];
  return (char*)port->data + argument->offset;
}

/* Runs the phases between one control and the next on the pool, and decides here what follows. */
static int follow_controls(hone_context* context, const hone_tensor* inputs,
                           const hone_tensor* outputs, double* seconds, hone_error* error) {
  const hone_program* program = context->module->program;
  int32_t phase = 0;
  for (int32_t next = 0; next < program->control_count;) {
    const hone_control* control = &program->controls[next++];
    hone_pool_run(context->pool, phase, control->before_phase, seconds);
    phase = control->before_phase;
    if (control->kind == HONE_LABEL) continue;
    if (control->kind != HONE_JUMP && *address_of(context, &control->condition, inputs, outputs))
      continue;
    if (control->kind == HONE_FAIL_UNLESS)
      return fail(error, HONE_BAD_DATA, "%s", control->message);
    next = control->target;
    phase = program->controls[next].before_phase;
  }
  hone_pool_run(context->pool, phase, program->phase_count, seconds);
  return HONE_OK;
}

/* Kernels write an output at its upper bound. This closes the gaps that a lesser extent leaves. */
static void trim(const hone_port* port, int32_t axis, int64_t extent, hone_tensor* output) {
  const int64_t bound = port->tensor.shape[axis];
  output->shape[axis] = extent < 0 ? 0 : (extent < bound ? extent : bound);
  if (port->bytes == 0) return;
  int64_t rows = 1;
  for (int32_t outer = 0; outer < axis; ++outer) rows *= output->shape[outer];
  const int64_t pitch = port->bytes / rows;
  const int64_t kept = pitch / bound * output->shape[axis];
  char* data = output->data;
  for (int64_t row = 1; row < rows; ++row)
    memmove(data + row * kept, data + row * pitch, (size_t)kept);
}

int hone_profile(hone_context* context, const hone_tensor* inputs, hone_tensor* outputs,
                 double* seconds, hone_error* error) {
  if (!context) return fail(error, HONE_BAD_ARGUMENT, "context is NULL");
  const hone_module* module = context->module;
  const hone_program* program = module->program;
  int status = check_tensors(module->inputs, inputs, module->input_count, NULL, 0, error);
  if (status == HONE_OK) {
    status = check_tensors(module->outputs, outputs, module->output_count, program->lengths,
                           program->length_count, error);
  }
  if (status != HONE_OK) return status;

  for (int32_t index = 0; index < program->argument_count; ++index) {
    char* address = address_of(context, &program->arguments[index], inputs, outputs);
    /* An unchanged entry stays in the other cores' caches. */
    if (context->arguments[index] != address) context->arguments[index] = address;
  }
  if (seconds) memset(context->phase_seconds, 0, program->phase_count * sizeof(double));
  status =
      follow_controls(context, inputs, outputs, seconds ? context->phase_seconds : NULL, error);
  if (status != HONE_OK) return status;
  for (int32_t index = 0; index < program->length_count; ++index) {
    const hone_length* length = &program->lengths[index];
    int64_t extent = 0;
    memcpy(&extent, address_of(context, &length->extent, inputs, outputs), sizeof extent);
    trim(&module->outputs[length->output], length->axis, extent, &outputs[length->output]);
  }
  if (seconds) {
    memset(seconds, 0, module->kernel_count * sizeof(double));
    for (int32_t index = 0; index < program->phase_count; ++index) {
      seconds[program->phases[index].kernel] += context->phase_seconds[index];
    }
  }
  return HONE_OK;
}

int hone_run(hone_context* context, const hone_tensor* inputs, hone_tensor* outputs,
             hone_error* error) {
  return hone_profile(context, inputs, outputs, NULL, error);
}

void hone_destroy(hone_context* context) {
  if (!context) return;
  hone_pool_destroy(context->pool);
  hone_unmap(context->owned_workspace);
  free((void*)context->arguments);
  free(context->phases);
  free(context->phase_seconds);
  free(context);
}
