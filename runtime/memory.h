#ifndef HONE_RUNTIME_MEMORY_H_
#define HONE_RUNTIME_MEMORY_H_

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

enum { kHoneHugePageBytes = 2 << 20 };

typedef struct hone_mapping {
  char* data; /* NULL if the memory was refused. */
  void* start;
  size_t length;
} hone_mapping;

/* Zeroed memory on huge pages, where the system grants them. They spare the TLB, and make the
 * mapping of addresses to cache sets the same from run to run. */
static inline hone_mapping hone_map(size_t bytes) {
  const size_t huge = kHoneHugePageBytes;
  const size_t used = (bytes + huge - 1) / huge * huge;
  hone_mapping mapping = {NULL, NULL, used + huge};
  char* start =
      (char*)mmap(NULL, mapping.length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return mapping;
  mapping.start = start;
  mapping.data = start + (huge - (uintptr_t)start % huge) % huge;
  if (bytes >= huge / 8) madvise(mapping.data, used, MADV_HUGEPAGE);
  return mapping;
}

static inline void hone_unmap(hone_mapping mapping) {
  if (mapping.start) munmap(mapping.start, mapping.length);
}

#endif
