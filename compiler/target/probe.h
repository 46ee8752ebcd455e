/* What a machine is. Plain C over libc, because it also runs in the runner, on boards that have no
 * other library. */
#ifndef HONE_PROBE_H_
#define HONE_PROBE_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { kHoneMaskWords = 16 };

/* Laid out alike under every ABI. */
typedef struct hone_machine {
  /* That of the compiler, whatever the kernel is: a 32-bit system may run on a 64-bit one. */
  char abi[32];
  char chip[128];
  char core_kind[64]; /* Empty where all cores are alike. */
  char features[256]; /* Separated by spaces. */
  char id[64];        /* The same for all processes of one running kernel. */
  int64_t emulated;
  int64_t threads;   /* The chosen physical cores, within any CPU quota. */
  int64_t caches[3]; /* First, second and last level, in bytes. 0 if the system does not say. */
  uint64_t cpus[kHoneMaskWords];
} hone_machine;

/* Describes the CPUs that `cores` chooses: "big" (also ""), "little", "all" or a list such as
 * "0,2-3". It chooses among `machine->cpus` or, if those are all zero, the affinity mask. `root` is
 * put before every path, and is "" outside tests. Returns NULL, or what is wrong with `cores`. */
const char* hone_probe(const char* root, const char* cores, hone_machine* machine);

/* Confines this thread, and those it starts, to the chosen CPUs. Returns 0 on success. */
int hone_confine(const hone_machine* machine);

#ifdef __cplusplus
}
#endif

#endif
