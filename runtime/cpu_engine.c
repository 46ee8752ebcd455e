/* Runs a module's phases on a pool of threads. */
#include <stdlib.h>
#include <string.h>

#include "runtime/context.h"
#include "runtime/cpu.h"
#include "runtime/error.h"
#include "runtime/memory.h"

enum { kWorkspaceAlignment = 64 };

typedef struct hone_cpu_state {
  hone_mapping owned_workspace;
  char* arena;
  void** arguments;
  hone_phase* phases;
  hone_pool* pool;
} hone_cpu_state;

static int check_cpu(const hone_module* module, hone_error* error) {
  char present[256];
  hone_cpu_features(present, sizeof present);
  for (const char* name = module->cpu_features; *name; name += strspn(name, " ")) {
    const size_t length = strcspn(name, " ");
    char word[32];
    snprintf(word, sizeof word, " %.*s ", (int)length, name);
    if (!strstr(present, word)) {
      return hone_fail(error, HONE_UNSUPPORTED_CPU,
                       "this CPU lacks %.*s, which a module for %s needs; compile the model again "
                       "with a --target that this machine supports",
                       (int)length, name, module->target);
    }
    name += length;
  }
  return HONE_OK;
}

static int set_up(hone_context* context) {
  const hone_program* program = context->module->program;
  const int32_t threads = context->options.threads;
  hone_cpu_state* state = context->state = calloc(1, sizeof *state);
  if (!state) return 0;
  state->arena = context->options.workspace;
  if (!state->arena) {
    state->owned_workspace = hone_map(hone_workspace_bytes(context->module, threads));
    state->arena = state->owned_workspace.data;
  }
  state->arguments = (void**)calloc(program->argument_count + 1, sizeof(void*));
  state->phases = calloc(program->phase_count + 1, sizeof(hone_phase));
  if (!state->arena || !state->arguments || !state->phases) return 0;
  for (int32_t index = 0; index < program->phase_count; ++index) {
    const hone_program_phase* phase = &program->phases[index];
    state->phases[index] =
        (hone_phase){phase->function, state->arguments + phase->first_argument, phase->parts};
  }
  state->pool = hone_pool_create(state->phases, threads, state->arena + program->arena_bytes,
                                 program->scratch_bytes);
  return state->pool != NULL;
}

static int start(hone_context* context, hone_error* error) {
  HONE_TRY(check_cpu(context->module, error));
  if ((uintptr_t)context->options.workspace % kWorkspaceAlignment != 0) {
    return hone_fail(error, HONE_BAD_ARGUMENT, "options.workspace must be aligned to %d bytes",
                     kWorkspaceAlignment);
  }
  if (set_up(context)) return HONE_OK;
  return hone_fail(error, HONE_OUT_OF_MEMORY, "no memory for a workspace of %zu bytes",
                   hone_workspace_bytes(context->module, context->options.threads));
}

static char* address_of(const hone_context* context, hone_argument argument) {
  const hone_cpu_state* state = context->state;
  if (argument.space == HONE_SPACE_ARENA) return state->arena + argument.offset;
  if (argument.space == HONE_SPACE_WEIGHTS)
    return (char*)context->module->program->weights + argument.offset;
  return (char*)hone_tensor_in(context, argument.space)->data + argument.offset;
}

static int bind(hone_context* context, hone_error* error) {
  (void)error;
  const hone_program* program = context->module->program;
  hone_cpu_state* state = context->state;
  for (int32_t index = 0; index < program->argument_count; ++index) {
    char* address = address_of(context, program->arguments[index]);
    /* An unchanged entry stays in the other cores' caches. */
    if (state->arguments[index] != address) state->arguments[index] = address;
  }
  return HONE_OK;
}

static int run(hone_context* context, int32_t begin, int32_t end, double* seconds,
               hone_error* error) {
  (void)error;
  hone_pool_run(((hone_cpu_state*)context->state)->pool, begin, end, seconds);
  return HONE_OK;
}

static int read_bytes(hone_context* context, hone_argument from, void* to, int64_t bytes,
                      hone_error* error) {
  (void)error;
  memcpy(to, address_of(context, from), (size_t)bytes);
  return HONE_OK;
}

static int move_down(hone_context* context, hone_argument from, int64_t distance, int64_t bytes,
                     hone_error* error) {
  (void)error;
  char* data = address_of(context, from);
  memmove(data - distance, data, (size_t)bytes);
  return HONE_OK;
}

static int finish(hone_context* context, hone_error* error) {
  (void)context;
  (void)error;
  return HONE_OK;
}

static void stop(hone_context* context) {
  hone_cpu_state* state = context->state;
  if (!state) return;
  hone_pool_destroy(state->pool);
  hone_unmap(state->owned_workspace);
  free((void*)state->arguments);
  free(state->phases);
  free(state);
}

const hone_engine hone_cpu_engine = {start, bind, run, read_bytes, move_down, finish, stop};
