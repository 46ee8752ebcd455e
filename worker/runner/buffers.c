#include "worker/runner/buffers.h"

#include <string.h>

#include "runtime/error.h"

/* The guard is a whole page on every system. */
enum { kGuardBytes = 65536, kFillWords = 65536 };

const hone_gpu_driver* hone_runner_driver;
hone_gpu* hone_runner_gpu;

static hone_gpu_address locate(const hone_buffer* buffer, int64_t offset, int64_t bytes) {
  if (offset < 0 || bytes < 0 || offset + bytes > buffer->bytes) _exit(1);
  return (hone_gpu_address){buffer->data, offset};
}

void hone_release(hone_buffer* buffer) {
  if (hone_runner_gpu) hone_runner_driver->release(hone_runner_gpu, buffer->data);
  hone_unmap(buffer->mapping);
  *buffer = (hone_buffer){0};
}

int hone_allocate(hone_buffer* buffer, int64_t bytes, hone_error* error) {
  hone_release(buffer);
  if (hone_runner_gpu) {
    HONE_TRY(hone_runner_driver->allocate(hone_runner_gpu, bytes, (void**)&buffer->data, error));
  } else {
    const int64_t used = (bytes + kHoneHugePageBytes - 1) / kHoneHugePageBytes * kHoneHugePageBytes;
    if ((uint64_t)bytes <= SIZE_MAX / 2) buffer->mapping = hone_map(used + kGuardBytes);
    if (!buffer->mapping.data) return hone_fail(error, HONE_OUT_OF_MEMORY, "out of memory");
    buffer->data = buffer->mapping.data + used - bytes;
    madvise(buffer->data + bytes, kGuardBytes, MADV_NOHUGEPAGE);
    buffer->data[bytes] = 0;
  }
  buffer->bytes = bytes;
  return HONE_OK;
}

/* The guard is for checks only. A masked access that reaches into it is right, but very slow. */
void hone_guard(hone_buffer* buffer, int guarded) {
  if (!buffer->mapping.data || buffer->guarded == guarded) return;
  mprotect(buffer->data + buffer->bytes, kGuardBytes, guarded ? PROT_NONE : PROT_READ | PROT_WRITE);
  if (!guarded) buffer->data[buffer->bytes] = 0;
  buffer->guarded = guarded;
}

int hone_write(hone_buffer* buffer, int64_t offset, const void* from, int64_t bytes,
               hone_error* error) {
  const hone_gpu_address to = locate(buffer, offset, bytes);
  if (hone_runner_gpu) return hone_runner_driver->upload(hone_runner_gpu, to, from, bytes, error);
  memcpy(buffer->data + offset, from, bytes);
  return HONE_OK;
}

int hone_read(const hone_buffer* buffer, int64_t offset, void* to, int64_t bytes,
              hone_error* error) {
  const hone_gpu_address from = locate(buffer, offset, bytes);
  if (hone_runner_gpu) return hone_runner_driver->download(hone_runner_gpu, to, from, bytes, error);
  memcpy(to, buffer->data + offset, bytes);
  return HONE_OK;
}

int hone_fill(hone_buffer* buffer, int64_t offset, int64_t bytes, uint32_t word,
              hone_error* error) {
  static uint32_t words[kFillWords];
  const int64_t most = sizeof words;
  for (int64_t index = 0; index < kFillWords && index * 4 < bytes; ++index) words[index] = word;
  for (int64_t done = 0; done < bytes; done += most) {
    const int64_t count = bytes - done < most ? bytes - done : most;
    HONE_TRY(hone_write(buffer, offset + done, words, count, error));
  }
  return HONE_OK;
}

int hone_bind(const hone_buffer* buffer, int64_t offset, int64_t bytes, hone_tensor* tensor,
              hone_error* error) {
  const hone_gpu_address from = locate(buffer, offset, bytes);
  if (hone_runner_gpu)
    return hone_runner_driver->view(hone_runner_gpu, from, bytes, &tensor->data, error);
  tensor->data = buffer->data + offset;
  return HONE_OK;
}

void hone_unbind(hone_tensor* tensor) {
  if (hone_runner_gpu) hone_runner_driver->release_view(hone_runner_gpu, tensor->data);
  tensor->data = NULL;
}
