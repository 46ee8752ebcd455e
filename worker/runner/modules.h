/* The runner's libraries, and contexts for their modules. */
#ifndef HONE_RUNNER_MODULES_H_
#define HONE_RUNNER_MODULES_H_

#include "worker/runner/buffers.h"

typedef struct hone_session {
  const hone_module* module;
  hone_context* context;
  hone_buffer workspace; /* On a GPU. */
  double gpu_seconds;    /* Of the last run. */
  struct hone_session* next;
} hone_session;

/* Each function that returns int returns a hone_status. */

void hone_unload_libraries(void);
int hone_load_library(const char* image, int64_t bytes, hone_error* error);

/* With `checking`, the workspace is full of NaNs and, on the CPU, ends at a guard page. */
int hone_begin_session(const char* symbol, int32_t threads, int checking, hone_session** session,
                       hone_error* error);
/* A GPU's context stays until its library goes, because making one compiles or loads code. */
void hone_end_session(hone_session* session);

#endif
