/* The runner's memory: on the CPU or, once one is open, on the GPU. */
#ifndef HONE_RUNNER_BUFFERS_H_
#define HONE_RUNNER_BUFFERS_H_

#include <unistd.h>

#include "runtime/gpu/driver.h"
#include "runtime/memory.h"

typedef struct hone_buffer {
  char* data; /* Or the GPU's handle. */
  int64_t bytes;
  int64_t cursor;
  hone_mapping mapping;
  int guarded;
} hone_buffer;

/* Both are NULL on the CPU. */
extern const hone_gpu_driver* hone_runner_driver;
extern hone_gpu* hone_runner_gpu;

/* The runner ends when its worker goes away, or when it cannot go on at all. */
static inline void* hone_must(void* result) {
  if (!result) _exit(1);
  return result;
}

/* Each function that returns int returns a hone_status. */

/* Replaces the buffer's memory. On the CPU, it ends where a page does. */
int hone_allocate(hone_buffer* buffer, int64_t bytes, hone_error* error);
void hone_release(hone_buffer* buffer);
/* Forbids or allows the page after the buffer, on the CPU. */
void hone_guard(hone_buffer* buffer, int guarded);

int hone_write(hone_buffer* buffer, int64_t offset, const void* from, int64_t bytes,
               hone_error* error);
int hone_read(const hone_buffer* buffer, int64_t offset, void* to, int64_t bytes,
              hone_error* error);
int hone_fill(hone_buffer* buffer, int64_t offset, int64_t bytes, uint32_t word, hone_error* error);

/* Points the tensor at part of the buffer, until it is unbound. */
int hone_bind(const hone_buffer* buffer, int64_t offset, int64_t bytes, hone_tensor* tensor,
              hone_error* error);
void hone_unbind(hone_tensor* tensor);

#endif
