/* What the runtime needs to know of the processor and of its share of it. */
#ifndef HONE_RUNTIME_CPU_H_
#define HONE_RUNTIME_CPU_H_

#include <stddef.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Lists the features that the CPU has and the system has enabled, each between spaces. */
void hone_cpu_features(char* list, size_t size);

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

/* In the flushing mode, denormals are zero, rounding is to nearest and exceptions are masked. */
#if defined(__x86_64__)
enum { kHoneFlushingMode = 0x9fc0 };
static inline void hone_cpu_relax(void) { __builtin_ia32_pause(); }
static inline unsigned long hone_float_mode(void) { return __builtin_ia32_stmxcsr(); }
static inline void hone_set_float_mode(unsigned long mode) {
  __builtin_ia32_ldmxcsr((unsigned)mode);
}
#elif defined(__aarch64__) || defined(__arm__)
#if defined(__aarch64__)
#define HONE_READ_MODE "mrs %0, fpcr"
#define HONE_WRITE_MODE "msr fpcr, %0"
#else
#define HONE_READ_MODE "vmrs %0, fpscr"
#define HONE_WRITE_MODE "vmsr fpscr, %0"
#endif
enum { kHoneFlushingMode = 1 << 24 };
static inline void hone_cpu_relax(void) { __asm__ volatile("yield"); }
static inline unsigned long hone_float_mode(void) {
  unsigned long mode;
  __asm__ volatile(HONE_READ_MODE : "=r"(mode));
  return mode;
}
static inline void hone_set_float_mode(unsigned long mode) {
  __asm__ volatile(HONE_WRITE_MODE : : "r"(mode) : "memory");
}
#else
#error "The hone runtime supports x86-64 and ARM."
#endif

#ifdef __cplusplus
}
#endif

#endif
