/* The module's API: checks the caller's arguments, and follows controls and lengths. */
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/cpu.h"
#include "runtime/error.h"

enum { kMaxThreads = 1024 };

static const hone_engine* engine_of(const hone_context* context) {
  return context->module->program->engine;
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

static int check_tensors(const hone_context* context, const hone_port* ports,
                         const hone_tensor* tensors, int32_t count, int32_t length_count,
                         hone_error* error) {
  const hone_length* lengths = context->module->program->lengths;
  for (int32_t index = 0, next = 0; index < count; ++index) {
    const hone_tensor* wanted = &ports[index].tensor;
    const int32_t bounded_axis =
        next < length_count && lengths[next].output == index ? lengths[next++].axis : -1;
    const char* fault = NULL;
    if (!tensors || (!tensors[index].data && ports[index].bytes > 0)) {
      fault = "no data";
    } else if (tensors[index].dtype != wanted->dtype) {
      fault = "the wrong element type";
    } else if (tensors[index].device != HONE_DEVICE_CPU &&
               tensors[index].device != context->module->program->device) {
      fault = "the wrong device";
    } else if (!has_shape(&tensors[index], wanted, bounded_axis)) {
      fault = "the wrong shape";
    }
    if (fault)
      return hone_fail(error, HONE_BAD_ARGUMENT, "tensor '%s' has %s", ports[index].name, fault);
  }
  return HONE_OK;
}

size_t hone_workspace_bytes(const hone_module* module, int32_t threads) {
  const hone_program* program = module->program;
  return (size_t)(program->arena_bytes +
                  program->scratch_bytes * (threads > 0 ? threads : module->threads));
}

int32_t hone_context_threads(const hone_context* context) { return context->options.threads; }

int hone_create(const hone_module* module, const hone_options* options, hone_context** result,
                hone_error* error) {
  if (!module || !result) return hone_fail(error, HONE_BAD_ARGUMENT, "module or context is NULL");
  *result = NULL;
  hone_options chosen = {0};
  if (options) {
    if (options->size == 0) return hone_fail(error, HONE_BAD_ARGUMENT, "options.size is not set");
    memcpy(&chosen, options, options->size < sizeof chosen ? options->size : sizeof chosen);
  }
  if (chosen.threads < 0 || chosen.threads > kMaxThreads)
    return hone_fail(error, HONE_BAD_ARGUMENT, "options.threads must be from 0 to %d", kMaxThreads);
  if (chosen.threads == 0) {
    const int usable = hone_usable_cpus();
    chosen.threads = usable < module->threads ? usable : module->threads;
  }

  hone_context* context = calloc(1, sizeof *context);
  if (!context) return hone_fail(error, HONE_OUT_OF_MEMORY, "no memory for a context");
  context->module = module;
  context->options = chosen;
  context->phase_seconds = calloc(module->program->phase_count + 1, sizeof(double));
  const int status = context->phase_seconds
                         ? engine_of(context)->start(context, error)
                         : hone_fail(error, HONE_OUT_OF_MEMORY, "no memory for a context");
  if (status == HONE_OK) {
    *result = context;
  } else {
    hone_destroy(context);
  }
  return status;
}

/* The engine runs the phases between one control and the next, and this decides what follows. */
static int follow_controls(hone_context* context, double* seconds, hone_error* error) {
  const hone_program* program = context->module->program;
  const hone_engine* engine = program->engine;
  int32_t phase = 0;
  for (int32_t next = 0; next < program->control_count;) {
    const hone_control* control = &program->controls[next++];
    HONE_TRY(engine->run(context, phase, control->before_phase, seconds, error));
    phase = control->before_phase;
    char goes_on = (char)(control->kind == HONE_LABEL);
    if (control->kind == HONE_JUMP_UNLESS || control->kind == HONE_FAIL_UNLESS)
      HONE_TRY(engine->read(context, control->condition, &goes_on, 1, error));
    if (goes_on) continue;
    if (control->kind == HONE_FAIL_UNLESS)
      return hone_fail(error, HONE_BAD_DATA, "%s", control->message);
    next = control->target;
    phase = program->controls[next].before_phase;
  }
  return engine->run(context, phase, program->phase_count, seconds, error);
}

/* Kernels write an output at its upper bound. This closes the gaps that a lesser extent leaves. */
static int trim(hone_context* context, const hone_length* length, int64_t extent,
                hone_tensor* output, hone_error* error) {
  const hone_port* port = &context->module->outputs[length->output];
  const int32_t axis = length->axis;
  const int64_t bound = port->tensor.shape[axis];
  output->shape[axis] = extent < 0 ? 0 : (extent < bound ? extent : bound);
  if (port->bytes == 0) return HONE_OK;
  int64_t rows = 1;
  for (int32_t outer = 0; outer < axis; ++outer) rows *= output->shape[outer];
  const int64_t pitch = port->bytes / rows;
  const int64_t kept = pitch / bound * output->shape[axis];
  for (int64_t row = 1; row < rows && kept < pitch; ++row) {
    const hone_argument from = {context->module->input_count + length->output, row * pitch};
    HONE_TRY(engine_of(context)->move_down(context, from, row * (pitch - kept), kept, error));
  }
  return HONE_OK;
}

static int apply_lengths(hone_context* context, hone_tensor* outputs, hone_error* error) {
  const hone_program* program = context->module->program;
  for (int32_t index = 0; index < program->length_count; ++index) {
    const hone_length* length = &program->lengths[index];
    int64_t extent = 0;
    HONE_TRY(program->engine->read(context, length->extent, &extent, sizeof extent, error));
    HONE_TRY(trim(context, length, extent, &outputs[length->output], error));
  }
  return HONE_OK;
}

int hone_profile(hone_context* context, const hone_tensor* inputs, hone_tensor* outputs,
                 double* seconds, hone_error* error) {
  if (!context) return hone_fail(error, HONE_BAD_ARGUMENT, "context is NULL");
  const hone_module* module = context->module;
  const hone_program* program = module->program;
  HONE_TRY(check_tensors(context, module->inputs, inputs, module->input_count, 0, error));
  HONE_TRY(check_tensors(context, module->outputs, outputs, module->output_count,
                         program->length_count, error));
  context->inputs = inputs;
  context->outputs = outputs;
  HONE_TRY(program->engine->bind(context, error));
  if (seconds) memset(context->phase_seconds, 0, program->phase_count * sizeof(double));
  HONE_TRY(follow_controls(context, seconds ? context->phase_seconds : NULL, error));
  HONE_TRY(apply_lengths(context, outputs, error));
  HONE_TRY(program->engine->finish(context, error));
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
  engine_of(context)->stop(context);
  free(context->phase_seconds);
  free(context);
}
