/* A team of threads that runs stretches of a fixed sequence of phases, again and again.
 *
 * Each thread starts a phase on its own share of the parts, so that consecutive layers find their
 * data in the same core's cache, and then takes what others have not started. A phase ends when
 * its parts are done, not when every thread has arrived: one that is asleep or has no core delays
 * nobody. */
#ifndef HONE_RUNTIME_POOL_H_
#define HONE_RUNTIME_POOL_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void (*hone_part_function)(void* const* arguments, int64_t part, void* scratch);

typedef struct hone_phase {
  hone_part_function function;
  void* const* arguments;
  int64_t parts;
} hone_phase;

typedef struct hone_pool hone_pool;

/* Thread t gets `scratch + t * scratch_bytes`. `phases` and `scratch` must outlive the pool. If
 * the system refuses a thread, the others do its share. Returns NULL when out of memory. */
hone_pool* hone_pool_create(const hone_phase* phases, int32_t threads, char* scratch,
                            int64_t scratch_bytes);

/* Runs the phases from `begin` up to `end`, with the caller as thread 0 and denormals flushed to
 * zero. Adds the time of each phase to its entry of `seconds`, unless that is NULL. */
void hone_pool_run(hone_pool* pool, int32_t begin, int32_t end, double* seconds);

void hone_pool_destroy(hone_pool* pool);

#ifdef __cplusplus
}
#endif

#endif
