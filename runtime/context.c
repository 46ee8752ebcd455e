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

static int check_tensors(const hone_port* ports, const hone_tensor* tensors, int32_t count,
                         hone_error* error) {
  for (int32_t index = 0; index < count; ++index) {
    const hone_tensor* wanted = &ports[index].tensor;
    const char* fault = NULL;
    if (!tensors || !tensors[index].data) {
      fault = "no data";
    } else if (tensors[index].dtype != wanted->dtype) {
      fault = "the wrong element type";
    } else if (tensors[index].device != wanted->device) {
      fault = "the wrong device";
    } else if (tensors[index].rank != wanted->rank ||
               memcmp(tensors[index].shape, wanted->shape, wanted->rank * sizeof(int64_t)) != 0) {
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
  context->pool = hone_pool_create(context->phases, program->phase_count, context->threads,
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

static char* base_of(const hone_context* context, int32_t space, const hone_tensor* inputs,
                     const hone_tensor* outputs) {
  const hone_module* module = context->module;
  if (space == HONE_SPACE_ARENA) return context->arena;
  if (space == HONE_SPACE_WEIGHTS) return (char*)module->program->weights;
  return space < module->input_count ? inputs[space].data
                                     : outputs[space - module->input_count].data;
}

int hone_profile(hone_context* context, const hone_tensor* inputs, hone_tensor* outputs,
                 double* seconds, hone_error* error) {
  if (!context) return fail(error, HONE_BAD_ARGUMENT, "context is NULL");
  const hone_module* module = context->module;
  const hone_program* program = module->program;
  int status = check_tensors(module->inputs, inputs, module->input_count, error);
  if (status == HONE_OK) {
    status = check_tensors(module->outputs, outputs, module->output_count, error);
  }
  if (status != HONE_OK) return status;

  for (int32_t index = 0; index < program->argument_count; ++index) {
    const hone_argument* argument = &program->arguments[index];
    char* address = base_of(context, argument->space, inputs, outputs) + argument->offset;
    /* An unchanged entry stays in the other cores' caches. */
    if (context->arguments[index] != address) context->arguments[index] = address;
  }
  hone_pool_run(context->pool, seconds ? context->phase_seconds : NULL);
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
