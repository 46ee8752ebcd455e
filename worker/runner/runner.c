/* Runs modules for a worker, in a process that may crash or hang at no cost but one trial. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "compiler/target/probe.h"
#include "runtime/cpu.h"
#include "runtime/error.h"
#include "worker/runner/modules.h"
#include "worker/runner/protocol.h"

enum { kPageBytes = 4096, kChunkBytes = 1 << 20 };

static hone_buffer* buffers;
static int64_t buffer_count;
static int64_t* output_sizes;
static int64_t output_count;
static char chunk[kChunkBytes];
/* A GPU's driver may print, so standard output is given over to standard error. */
static int replies;

static void receive(void* data, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = read(STDIN_FILENO, (char*)data + done, bytes - done);
    if (count <= 0) _exit(0);
    done += count;
  }
}

static void send_all(const void* data, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = write(replies, (const char*)data + done, bytes - done);
    if (count <= 0) _exit(1);
    done += count;
  }
}

static void reply(int failed, const void* payload, int64_t bytes) {
  const hone_reply header = {failed, bytes};
  send_all(&header, sizeof header);
  send_all(payload, bytes);
}

static void conclude(int status, const hone_error* error) {
  reply(status, error->message, status == HONE_OK ? 0 : (int64_t)strlen(error->message));
}

static hone_buffer* find_buffer(int64_t index) {
  if (index >= buffer_count) {
    buffers = hone_must(realloc(buffers, (index + 1) * sizeof *buffers));
    memset(buffers + buffer_count, 0, (index + 1 - buffer_count) * sizeof *buffers);
    buffer_count = index + 1;
  }
  return &buffers[index];
}

static int64_t chunk_of(int64_t left) { return left < kChunkBytes ? left : kChunkBytes; }

static void write_buffer(const hone_request* request) {
  hone_error error;
  int status = HONE_OK;
  for (int64_t done = 0; done < request->payload_bytes; done += kChunkBytes) {
    const int64_t count = chunk_of(request->payload_bytes - done);
    receive(chunk, count);
    if (status == HONE_OK)
      status =
          hone_write(find_buffer(request->buffer), request->offset + done, chunk, count, &error);
  }
  conclude(status, &error);
}

static void read_buffer(const hone_request* request) {
  const hone_reply header = {0, request->bytes};
  send_all(&header, sizeof header);
  for (int64_t done = 0; done < request->bytes; done += kChunkBytes) {
    const int64_t count = chunk_of(request->bytes - done);
    if (hone_read(find_buffer(request->buffer), request->offset + done, chunk, count, NULL))
      _exit(1);
    send_all(chunk, count);
  }
}

static int bind_tensors(const hone_module* module, const hone_binding* bindings,
                        hone_tensor* tensors, hone_error* error) {
  for (int32_t index = 0; index < module->input_count + module->output_count; ++index) {
    const hone_port* port = index < module->input_count
                                ? &module->inputs[index]
                                : &module->outputs[index - module->input_count];
    hone_buffer* buffer = find_buffer(bindings[index].buffer);
    int64_t offset = bindings[index].offset;
    if (bindings[index].cycle_bytes > 0) {
      if (buffer->cursor + port->bytes > bindings[index].cycle_bytes) buffer->cursor = 0;
      offset = buffer->cursor;
      buffer->cursor += (port->bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
    }
    tensors[index] = port->tensor;
    tensors[index].device = module->program->device;
    HONE_TRY(hone_bind(buffer, offset, port->bytes, &tensors[index], error));
  }
  return HONE_OK;
}

static void note_sizes(const hone_tensor* outputs, int32_t count) {
  output_sizes = hone_must(realloc(output_sizes, (count + 1) * sizeof *output_sizes));
  output_count = count;
  for (int32_t index = 0; index < count; ++index) {
    output_sizes[index] = 1;
    for (int32_t axis = 0; axis < outputs[index].rank; ++axis)
      output_sizes[index] *= outputs[index].shape[axis];
  }
}

static void time_runs(hone_session* session, const hone_run_request* request) {
  const hone_module* module = session->module;
  const hone_binding* bindings = (const hone_binding*)(request + 1);
  const int64_t width = request->profile ? module->kernel_count : 1;
  const int32_t ports = module->input_count + module->output_count;
  hone_tensor* tensors = hone_must(calloc(ports, sizeof *tensors));
  double* times = hone_must(calloc(request->max_runs * width + 1, sizeof *times));
  const double warm_at = hone_seconds() + request->warm_up_seconds;
  int warm = request->warm_up_seconds <= 0;
  double timed = 0;
  int64_t runs = 0;
  int status = HONE_OK;
  hone_error error;
  while (status == HONE_OK && runs < request->max_runs &&
         (runs < request->min_runs || timed < request->min_seconds)) {
    status = bind_tensors(module, bindings, tensors, &error);
    if (status != HONE_OK) break;
    const double start = hone_seconds();
    status = module->profile(session->context, tensors, tensors + module->input_count,
                             request->profile ? times + runs * width : NULL, &error);
    const double end = hone_seconds();
    for (int32_t index = 0; index < ports; ++index) hone_unbind(&tensors[index]);
    if (warm) {
      if (!request->profile) times[runs] = hone_runner_gpu ? session->gpu_seconds : end - start;
      timed += end - start;
      ++runs;
    }
    warm = warm || end >= warm_at;
  }
  /* Before the reply, so that no thread still spins when the worker wakes. */
  hone_end_session(session);
  if (status == HONE_OK) {
    note_sizes(tensors + module->input_count, module->output_count);
    reply(0, times, runs * width * (int64_t)sizeof *times);
  } else {
    conclude(status, &error);
  }
  free(times);
  free(tensors);
}

static void run(const hone_run_request* request) {
  const int checking = request->checking != 0;
  for (int64_t index = 0; index < buffer_count; ++index) hone_guard(&buffers[index], checking);
  alarm((unsigned)request->alarm_seconds);
  hone_session* session = NULL;
  hone_error error;
  const int status =
      hone_begin_session(request->symbol, (int32_t)request->threads, checking, &session, &error);
  if (status == HONE_OK) {
    time_runs(session, request);
  } else {
    conclude(status, &error);
  }
  alarm(0);
}

static void probe(const char* cores) {
  hone_machine machine = {0};
  const char* error = hone_probe("", cores, &machine);
  if (!error && hone_confine(&machine) != 0) error = strerror(errno);
  if (error) {
    reply(HONE_BAD_ARGUMENT, error, (int64_t)strlen(error));
  } else {
    reply(0, &machine, sizeof machine);
  }
}

static void open_gpu(int32_t index) {
  hone_error error = {"this runner was built for the CPU"};
#ifdef HONE_GPU_DRIVER
  hone_runner_driver = &HONE_GPU_DRIVER;
#endif
  const int status = hone_runner_driver
                         ? hone_runner_driver->open(index, NULL, &hone_runner_gpu, &error)
                         : HONE_UNSUPPORTED_GPU;
  if (status == HONE_OK) {
    reply(0, hone_runner_driver->info(hone_runner_gpu), sizeof(hone_gpu_info));
  } else {
    conclude(status, &error);
  }
}

/* The quickest of several, so that an interrupt does not count. */
static void measure_pace(void) {
  double best = 0;
  for (int attempt = 0; attempt < 16; ++attempt) {
    const double start = hone_seconds();
    unsigned value = 3;
    for (int step = 0; step < 20000; ++step) {
      value *= value;
      __asm__ volatile("" : "+r"(value));
    }
    const double seconds = hone_seconds() - start;
    if (attempt == 0 || seconds < best) best = seconds;
  }
  reply(0, &best, sizeof best);
}

static void serve(const hone_request* request) {
  if (request->kind == HONE_WRITE) {
    write_buffer(request);
    return;
  }
  void* payload = hone_must(calloc(1, request->payload_bytes + sizeof(hone_run_request)));
  receive(payload, request->payload_bytes);
  hone_error error = {"unknown request"};
  switch (request->kind) {
    case HONE_LOAD:
      if (request->buffer == 0) hone_unload_libraries();
      conclude(hone_load_library(payload, request->payload_bytes, &error), &error);
      break;
    case HONE_ALLOCATE:
      conclude(hone_allocate(find_buffer(request->buffer), request->bytes, &error), &error);
      break;
    case HONE_FILL:
      conclude(hone_fill(find_buffer(request->buffer), request->offset, request->bytes,
                         *(const uint32_t*)payload, &error),
               &error);
      break;
    case HONE_READ:
      read_buffer(request);
      break;
    case HONE_OPEN_GPU:
      open_gpu((int32_t)request->buffer);
      break;
    case HONE_RUN:
      run(payload);
      break;
    case HONE_PROBE:
      probe(payload);
      break;
    case HONE_PACE:
      measure_pace();
      break;
    case HONE_SIZES:
      reply(0, output_sizes, output_count * (int64_t)sizeof *output_sizes);
      break;
    default:
      conclude(HONE_BAD_ARGUMENT, &error);
  }
  free(payload);
}

/* With an argument, the program is a copy that was sent here, and removes itself. */
int main(int argc, char** argv) {
  if (argc > 1) unlink(argv[0]);
  /* A candidate that hangs must not outlive a killed worker, nor one that crashes leave a core. */
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const struct rlimit none = {0, 0};
  setrlimit(RLIMIT_CORE, &none);

  replies = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);

  const int64_t version = HONE_RUNNER_VERSION;
  reply(0, &version, sizeof version);
  for (;;) {
    hone_request request;
    receive(&request, sizeof request);
    serve(&request);
  }
}
