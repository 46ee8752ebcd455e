/* What the runtime needs to know of the processor and of its share of it. */
#ifndef HONE_RUNTIME_CPU_H_
#define HONE_RUNTIME_CPU_H_

#include <stddef.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Whether the CPU has, and the system has enabled, the feature that GCC calls `name`. */
int hone_cpu_has(const char* name, size_t length);

/* The tightest CPU quota on this process's control groups, rounded up to whole CPUs, or 0 if there
 * is none. `root` is put before every path, and is "" outside tests. */
int hone_cpu_quota(const char* root);

/* How many threads can run at once, given the affinity mask and the quota. */
int hone_usable_cpus(void);

static inline double hone_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#if defined(__x86_64__)
static inline void hone_cpu_relax(void) { __builtin_ia32_pause(); }
static inline void hone_restore_float_mode(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }

/* Also selects round-to-nearest and masks exceptions. Returns the mode to restore. */
static inline unsigned hone_flush_denormals(void) {
  const unsigned mode = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(0x9fc0);
  return mode;
}
#else
#error "The hone runtime supports x86-64 only."
#endif

#ifdef __cplusplus
}
#endif

#endif
