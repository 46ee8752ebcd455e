#include "worker/runner/modules.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/error.h"

typedef struct hone_library {
  void* handle;
  /* The loader tells libraries apart by path, so the descriptor's number must stay taken. */
  int file;
  struct hone_library* next;
} hone_library;

static hone_library* libraries;
static hone_session* sessions;
static hone_buffer cpu_workspace;

static void destroy(hone_session* session) {
  session->module->destroy(session->context);
  hone_release(&session->workspace);
  free(session);
}

void hone_unload_libraries(void) {
  for (hone_session* next = NULL; sessions; sessions = next) {
    next = sessions->next;
    destroy(sessions);
  }
  for (hone_library* next = NULL; libraries; libraries = next) {
    next = libraries->next;
    if (libraries->handle) dlclose(libraries->handle);
    close(libraries->file);
    free(libraries);
  }
}

int hone_load_library(const char* image, int64_t bytes, hone_error* error) {
  const int file = memfd_create("candidates", MFD_CLOEXEC);
  if (file < 0) return hone_fail(error, HONE_OUT_OF_MEMORY, "%s", strerror(errno));
  hone_library* library = hone_must(malloc(sizeof *library));
  *library = (hone_library){NULL, file, libraries};
  libraries = library;
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = write(file, image + done, bytes - done);
    if (count <= 0) return hone_fail(error, HONE_OUT_OF_MEMORY, "%s", strerror(errno));
    done += count;
  }
  char path[64];
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  library->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return library->handle ? HONE_OK : hone_fail(error, HONE_BAD_ARGUMENT, "%s", dlerror());
}

/* That of the oldest library that has one. */
static const hone_module* find_module(const char* symbol) {
  const hone_module* module = NULL;
  for (const hone_library* library = libraries; library; library = library->next) {
    const hone_module* (*entry)(void) = NULL;
    if (library->handle) *(void**)&entry = dlsym(library->handle, symbol);
    if (entry) module = entry();
  }
  return module;
}

int hone_begin_session(const char* symbol, int32_t threads, int checking, hone_session** result,
                       hone_error* error) {
  const hone_module* module = find_module(symbol);
  if (!module) return hone_fail(error, HONE_BAD_ARGUMENT, "no such module");
  hone_session* session = sessions;
  while (session && session->module != module) session = session->next;
  if (!session) {
    session = hone_must(calloc(1, sizeof *session));
    *session = (hone_session){.module = module, .next = sessions};
    sessions = session;
  }
  *result = session;

  hone_buffer* workspace = hone_runner_gpu ? &session->workspace : &cpu_workspace;
  const int64_t bytes = (int64_t)module->workspace_bytes(module, threads);
  if (!workspace->data || bytes > workspace->bytes)
    HONE_TRY(hone_allocate(workspace, bytes, error));
  const int64_t offset = workspace->bytes - bytes;
  hone_guard(workspace, checking);
  if (checking) HONE_TRY(hone_fill(workspace, offset, bytes, UINT32_MAX, error));
  if (session->context) return HONE_OK;
  const hone_options options = {
      .size = sizeof options,
      .threads = threads,
      .workspace = workspace->data + offset,
      .stream = hone_runner_gpu ? hone_runner_driver->stream(hone_runner_gpu) : NULL,
      .gpu_seconds = &session->gpu_seconds};
  return module->create(module, &options, &session->context, error);
}

void hone_end_session(hone_session* session) {
  if (hone_runner_gpu) return;
  session->module->destroy(session->context);
  session->context = NULL;
}
