/* Runs modules for a worker, in a process that may crash or hang at no cost but one trial. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "compiler/target/probe.h"
#include "runtime/cpu.h"
#include "runtime/hone_module.h"
#include "runtime/memory.h"
#include "worker/runner/protocol.h"

/* The guard is a whole page on every system. */
enum { kPageBytes = 4096, kGuardBytes = 65536, kPoisonByte = 0xff };

typedef struct buffer {
  hone_mapping mapping;
  char* data;
  int64_t bytes;
  int64_t cursor;
  int guarded;
} buffer;

static buffer* buffers;
static int64_t buffer_count;
static buffer workspace;
static void* library;
static int library_file = -1;
static int64_t* output_sizes;
static int64_t output_count;

/* The runner ends when its worker goes away, or when it cannot go on at all. */
static void* must(void* result) {
  if (!result) _exit(1);
  return result;
}

static void receive(void* data, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = read(STDIN_FILENO, (char*)data + done, bytes - done);
    if (count <= 0) _exit(0);
    done += count;
  }
}

static void send_all(int file, const void* data, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = write(file, (const char*)data + done, bytes - done);
    if (count <= 0) _exit(1);
    done += count;
  }
}

static void reply(int failed, const void* payload, int64_t bytes) {
  const hone_reply header = {failed, bytes};
  send_all(STDOUT_FILENO, &header, sizeof header);
  send_all(STDOUT_FILENO, payload, bytes);
}

static void conclude(const char* error) {
  reply(error ? HONE_FAILED : 0, error, error ? (int64_t)strlen(error) : 0);
}

static const char* allocate(buffer* target, int64_t bytes) {
  if ((uint64_t)bytes > SIZE_MAX / 2) return "out of memory";
  hone_unmap(target->mapping);
  const int64_t used = (bytes + kHoneHugePageBytes - 1) / kHoneHugePageBytes * kHoneHugePageBytes;
  *target = (buffer){hone_map(used + kGuardBytes), NULL, 0, 0, 0};
  if (!target->mapping.data) return "out of memory";
  target->data = target->mapping.data + used - bytes;
  target->bytes = bytes;
  madvise(target->data + bytes, kGuardBytes, MADV_NOHUGEPAGE);
  target->data[bytes] = 0;
  return NULL;
}

/* The guard is for checks only. A masked access that reaches into it is right, but very slow. */
static void set_guard(buffer* target, int guarded) {
  if (!target->data || target->guarded == guarded) return;
  mprotect(target->data + target->bytes, kGuardBytes, guarded ? PROT_NONE : PROT_READ | PROT_WRITE);
  if (!guarded) target->data[target->bytes] = 0;
  target->guarded = guarded;
}

static buffer* find_buffer(int64_t index) {
  if (index >= buffer_count) {
    buffers = must(realloc(buffers, (index + 1) * sizeof(buffer)));
    memset(buffers + buffer_count, 0, (index + 1 - buffer_count) * sizeof(buffer));
    buffer_count = index + 1;
  }
  return &buffers[index];
}

static char* locate(int64_t index, int64_t offset, int64_t bytes) {
  const buffer* found = find_buffer(index);
  return must(offset >= 0 && bytes >= 0 && offset + bytes <= found->bytes ? found->data + offset
                                                                          : NULL);
}

static const char* load(const char* image, int64_t bytes) {
  if (library) dlclose(library);
  library = NULL;
  if (library_file >= 0) close(library_file);
  library_file = memfd_create("candidates", MFD_CLOEXEC);
  if (library_file < 0) return strerror(errno);
  send_all(library_file, image, bytes);
  char path[64];
  snprintf(path, sizeof path, "/proc/self/fd/%d", library_file);
  library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return library ? NULL : dlerror();
}

static void bind_tensors(const hone_module* module, const hone_binding* bindings,
                         hone_tensor* tensors) {
  for (int32_t index = 0; index < module->input_count + module->output_count; ++index) {
    const hone_port* port = index < module->input_count
                                ? &module->inputs[index]
                                : &module->outputs[index - module->input_count];
    int64_t offset = bindings[index].offset;
    if (bindings[index].cycle_bytes > 0) {
      buffer* cycle = find_buffer(bindings[index].buffer);
      if (cycle->cursor + port->bytes > bindings[index].cycle_bytes) cycle->cursor = 0;
      offset = cycle->cursor;
      cycle->cursor += (port->bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
    }
    tensors[index] = port->tensor;
    tensors[index].data = locate(bindings[index].buffer, offset, port->bytes);
  }
}

static void note_sizes(const hone_tensor* outputs, int32_t count) {
  output_sizes = must(realloc(output_sizes, (count + 1) * sizeof *output_sizes));
  output_count = count;
  for (int32_t index = 0; index < count; ++index) {
    output_sizes[index] = 1;
    for (int32_t axis = 0; axis < outputs[index].rank; ++axis)
      output_sizes[index] *= outputs[index].shape[axis];
  }
}

static void fill(char* data, int64_t bytes, const void* word) {
  int64_t done = 0;
  for (; done + 4 <= bytes; done += 4) memcpy(data + done, word, 4);
  memcpy(data + done, word, bytes - done);
}

static void time_runs(const hone_module* module, hone_context* context,
                      const hone_run_request* request) {
  const hone_binding* bindings = (const hone_binding*)(request + 1);
  const int64_t width = request->profile ? module->kernel_count : 1;
  hone_tensor* tensors = must(calloc(module->input_count + module->output_count, sizeof *tensors));
  double* times = must(calloc(request->max_runs * width + 1, sizeof *times));
  const double warm_at = hone_seconds() + request->warm_up_seconds;
  int warm = request->warm_up_seconds <= 0;
  double timed = 0;
  int64_t runs = 0;
  int status = HONE_OK;
  hone_error error;
  while (status == HONE_OK && runs < request->max_runs &&
         (runs < request->min_runs || timed < request->min_seconds)) {
    bind_tensors(module, bindings, tensors);
    const double start = hone_seconds();
    status = module->profile(context, tensors, tensors + module->input_count,
                             request->profile ? times + runs * width : NULL, &error);
    const double end = hone_seconds();
    if (warm) {
      if (!request->profile) times[runs] = end - start;
      timed += end - start;
      ++runs;
    }
    warm = warm || end >= warm_at;
  }
  /* Before the reply, so that no thread still spins when the worker wakes. */
  module->destroy(context);
  if (status == HONE_OK) {
    note_sizes(tensors + module->input_count, module->output_count);
    reply(0, times, runs * width * (int64_t)sizeof *times);
  } else {
    reply(status == HONE_BAD_DATA ? HONE_FAILED_ON_DATA : HONE_FAILED, error.message,
          (int64_t)strlen(error.message));
  }
  free(times);
  free(tensors);
}

static void run(const hone_run_request* request) {
  const hone_module* (*entry)(void) = NULL;
  if (library) *(void**)&entry = dlsym(library, request->symbol);
  if (!entry) {
    conclude("no such module");
    return;
  }
  const hone_module* module = entry();
  const int64_t bytes = (int64_t)module->workspace_bytes(module, (int32_t)request->threads);
  if ((!workspace.data || bytes > workspace.bytes) && allocate(&workspace, bytes) != NULL) {
    conclude("out of memory");
    return;
  }
  const hone_options options = {sizeof options, (int32_t)request->threads,
                                workspace.data + workspace.bytes - bytes};
  for (int64_t index = 0; index < buffer_count; ++index)
    set_guard(&buffers[index], request->checking != 0);
  set_guard(&workspace, request->checking != 0);
  if (request->checking) memset(options.workspace, kPoisonByte, bytes);
  hone_context* context = NULL;
  hone_error error;
  if (module->create(module, &options, &context, &error) != HONE_OK) {
    conclude(error.message);
    return;
  }
  alarm((unsigned)request->alarm_seconds);
  time_runs(module, context, request);
  alarm(0);
}

static void probe(const char* cores) {
  hone_machine machine = {0};
  const char* error = hone_probe("", cores, &machine);
  if (!error && hone_confine(&machine) != 0) error = strerror(errno);
  if (error) {
    conclude(error);
  } else {
    reply(0, &machine, sizeof machine);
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
    receive(locate(request->buffer, request->offset, request->payload_bytes),
            request->payload_bytes);
    conclude(NULL);
    return;
  }
  void* payload = must(calloc(1, request->payload_bytes + sizeof(hone_run_request)));
  receive(payload, request->payload_bytes);
  switch (request->kind) {
    case HONE_LOAD:
      conclude(load(payload, request->payload_bytes));
      break;
    case HONE_ALLOCATE:
      conclude(allocate(find_buffer(request->buffer), request->bytes));
      break;
    case HONE_FILL:
      fill(locate(request->buffer, request->offset, request->bytes), request->bytes, payload);
      conclude(NULL);
      break;
    case HONE_READ:
      reply(0, locate(request->buffer, request->offset, request->bytes), request->bytes);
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
      conclude("unknown request");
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

  const int64_t version = HONE_RUNNER_VERSION;
  reply(0, &version, sizeof version);
  for (;;) {
    hone_request request;
    receive(&request, sizeof request);
    serve(&request);
  }
}
