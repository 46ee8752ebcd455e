/* Runs a module's phases on a GPU. A tensor on the host passes through a copy on the device. */
#include <stdlib.h>
#include <string.h>

#include "runtime/context.h"
#include "runtime/error.h"
#include "runtime/gpu/driver.h"

enum { kChunkBytes = 16384 };

typedef struct hone_gpu_state {
  const hone_gpu_driver* driver;
  hone_gpu* gpu;
  void* owned_arena;
  void* weights;
  void* counters;
  void** copies; /* For each port, from when its tensor is first on the host. */
  hone_gpu_address* arguments;
} hone_gpu_state;

static int32_t port_count(const hone_module* module) {
  return module->input_count + module->output_count;
}

static const hone_port* port_in(const hone_module* module, int32_t space) {
  return space < module->input_count ? &module->inputs[space]
                                     : &module->outputs[space - module->input_count];
}

static int on_host(const hone_context* context, int32_t space) {
  return hone_tensor_in(context, space)->device == HONE_DEVICE_CPU;
}

static int create_with(hone_gpu_state* state, const void* contents, int64_t bytes, void** memory,
                       hone_error* error) {
  HONE_TRY(state->driver->allocate(state->gpu, bytes, memory, error));
  return state->driver->upload(state->gpu, (hone_gpu_address){*memory, 0}, contents, bytes, error);
}

static int create_counters(hone_gpu_state* state, int64_t bytes, hone_error* error) {
  void* zeros = calloc(1, (size_t)bytes + 1);
  if (!zeros) return hone_fail(error, HONE_OUT_OF_MEMORY, "no memory for a context");
  const int status = create_with(state, zeros, bytes, &state->counters, error);
  free(zeros);
  return status;
}

static int start(hone_context* context, hone_error* error) {
  const hone_program* program = context->module->program;
  const hone_options* options = &context->options;
  context->options.threads = 1;
  hone_gpu_state* state = context->state = calloc(1, sizeof *state);
  if (state) {
    state->copies = (void**)calloc(port_count(context->module) + 1, sizeof(void*));
    state->arguments = calloc(program->argument_count + 1, sizeof *state->arguments);
  }
  if (!state || !state->copies || !state->arguments)
    return hone_fail(error, HONE_OUT_OF_MEMORY, "no memory for a context");
  const hone_gpu_driver* driver = state->driver = program->gpu->driver;
  HONE_TRY(driver->open(options->gpu, options->stream, &state->gpu, error));
  HONE_TRY(driver->load(state->gpu, context->module, error));
  if (options->workspace) {
    const char* objection = driver->objection(state->gpu, options->workspace, program->arena_bytes);
    if (objection) return hone_fail(error, HONE_BAD_ARGUMENT, "options.workspace %s", objection);
  } else {
    HONE_TRY(driver->allocate(state->gpu, program->arena_bytes, &state->owned_arena, error));
  }
  HONE_TRY(create_with(state, program->weights, program->weight_bytes, &state->weights, error));
  return create_counters(state, program->gpu->counter_bytes, error);
}

static hone_gpu_address address_of(const hone_context* context, hone_argument argument) {
  const hone_gpu_state* state = context->state;
  hone_gpu_address address = {NULL, argument.offset};
  if (argument.space == HONE_SPACE_ARENA) {
    address.memory = state->owned_arena ? state->owned_arena : context->options.workspace;
  } else if (argument.space == HONE_SPACE_WEIGHTS) {
    address.memory = state->weights;
  } else if (argument.space == HONE_SPACE_COUNTERS) {
    address.memory = state->counters;
  } else {
    address.memory = on_host(context, argument.space)
                         ? state->copies[argument.space]
                         : hone_tensor_in(context, argument.space)->data;
  }
  return address;
}

static int bind_port(hone_context* context, int32_t space, hone_error* error) {
  hone_gpu_state* state = context->state;
  const hone_port* port = port_in(context->module, space);
  void* data = hone_tensor_in(context, space)->data;
  if (!on_host(context, space)) {
    const char* objection = state->driver->objection(state->gpu, data, port->bytes);
    return objection ? hone_fail(error, HONE_BAD_ARGUMENT, "tensor '%s' %s", port->name, objection)
                     : HONE_OK;
  }
  if (!state->copies[space])
    HONE_TRY(state->driver->allocate(state->gpu, port->bytes, &state->copies[space], error));
  if (space >= context->module->input_count) return HONE_OK;
  return state->driver->upload(state->gpu, (hone_gpu_address){state->copies[space], 0}, data,
                               port->bytes, error);
}

static int bind(hone_context* context, hone_error* error) {
  const hone_program* program = context->module->program;
  hone_gpu_state* state = context->state;
  for (int32_t space = 0; space < port_count(context->module); ++space)
    HONE_TRY(bind_port(context, space, error));
  for (int32_t index = 0; index < program->argument_count; ++index)
    state->arguments[index] = address_of(context, program->arguments[index]);
  if (context->options.gpu_seconds) *context->options.gpu_seconds = 0;
  return HONE_OK;
}

static int run(hone_context* context, int32_t begin, int32_t end, double* seconds,
               hone_error* error) {
  hone_gpu_state* state = context->state;
  if (begin == end) return HONE_OK;
  return state->driver->launch(state->gpu, begin, end, state->arguments, seconds,
                               context->options.gpu_seconds, error);
}

static int read_bytes(hone_context* context, hone_argument from, void* to, int64_t bytes,
                      hone_error* error) {
  hone_gpu_state* state = context->state;
  return state->driver->download(state->gpu, to, address_of(context, from), bytes, error);
}

/* By way of the host, because neither driver copies between ranges that overlap. */
static int move_down(hone_context* context, hone_argument from, int64_t distance, int64_t bytes,
                     hone_error* error) {
  hone_gpu_state* state = context->state;
  char chunk[kChunkBytes];
  for (int64_t done = 0; done < bytes; done += kChunkBytes) {
    const int64_t count = bytes - done < kChunkBytes ? bytes - done : kChunkBytes;
    hone_gpu_address address = address_of(context, from);
    address.offset += done;
    HONE_TRY(state->driver->download(state->gpu, chunk, address, count, error));
    address.offset -= distance;
    HONE_TRY(state->driver->upload(state->gpu, address, chunk, count, error));
  }
  return HONE_OK;
}

static int finish(hone_context* context, hone_error* error) {
  const hone_module* module = context->module;
  hone_gpu_state* state = context->state;
  for (int32_t space = module->input_count; space < port_count(module); ++space) {
    if (!on_host(context, space)) continue;
    HONE_TRY(read_bytes(context, (hone_argument){space, 0}, hone_tensor_in(context, space)->data,
                        port_in(module, space)->bytes, error));
  }
  return context->options.stream ? HONE_OK : state->driver->wait(state->gpu, error);
}

static void stop(hone_context* context) {
  hone_gpu_state* state = context->state;
  if (!state) return;
  if (state->gpu) {
    void* owned[] = {state->owned_arena, state->weights, state->counters};
    /* A context without counters never started, and so has no work in flight. */
    if (state->counters) state->driver->wait(state->gpu, NULL);
    for (size_t index = 0; index < sizeof owned / sizeof *owned; ++index)
      state->driver->release(state->gpu, owned[index]);
    for (int32_t space = 0; space < port_count(context->module); ++space)
      state->driver->release(state->gpu, state->copies[space]);
    state->driver->close(state->gpu);
  }
  free((void*)state->copies);
  free(state->arguments);
  free(state);
}

const hone_engine hone_gpu_engine = {start, bind, run, read_bytes, move_down, finish, stop};
