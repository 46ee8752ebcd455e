#include "runtime/cpu.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>

/* Clang does not know its name. */
static int has_avx_vnni(void) {
  unsigned a = 0, b = 0, c = 0, d = 0;
  return __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a >> 4 & 1);
}
#endif

void hone_cpu_features(char* list, size_t size) {
#if defined(__x86_64__)
#define HONE_FEATURE(name) {name, __builtin_cpu_supports(name)}
  __builtin_cpu_init();
#else
#define HONE_FEATURE(name, word, bit)         \
  {                                           \
    name, (int)(getauxval(word) >> (bit) & 1) \
  }
#endif
  const struct {
    const char* name;
    int present;
  } features[] = {
#if defined(__x86_64__)
      HONE_FEATURE("sse2"),       HONE_FEATURE("sse4.2"),     HONE_FEATURE("avx2"),
      HONE_FEATURE("fma"),        HONE_FEATURE("bmi2"),       HONE_FEATURE("avx512f"),
      HONE_FEATURE("avx512bw"),   HONE_FEATURE("avx512dq"),   HONE_FEATURE("avx512vl"),
      HONE_FEATURE("avx512vnni"), HONE_FEATURE("avx512bf16"), {"avxvnni", has_avx_vnni()},
#elif defined(__aarch64__)
      HONE_FEATURE("neon", AT_HWCAP, 1),
      HONE_FEATURE("fp16", AT_HWCAP, 10),
      HONE_FEATURE("dotprod", AT_HWCAP, 20),
      HONE_FEATURE("i8mm", AT_HWCAP2, 13),
#else
      HONE_FEATURE("neon", AT_HWCAP, 12),
      HONE_FEATURE("vfpv4", AT_HWCAP, 16),
#endif
  };
  snprintf(list, size, " ");
  for (size_t index = 0; index < sizeof features / sizeof *features; ++index) {
    const size_t length = strlen(list);
    if (features[index].present)
      snprintf(list + length, size - length, "%s ", features[index].name);
  }
}

/* The `index`th number in a file, or 0 if there is none, as when the file says "max". */
static long read_number(const char* folder, const char* name, int index) {
  char text[PATH_MAX + 32];
  snprintf(text, sizeof text, "%s/%s", folder, name);
  FILE* file = fopen(text, "re");
  if (!file) return 0;
  char* cursor = fgets(text, sizeof text, file);
  fclose(file);
  long number = 0;
  for (int skipped = 0; cursor && skipped <= index; ++skipped) number = strtol(cursor, &cursor, 10);
  return number;
}

static int tighter(int a, int b) { return a == 0 || (b != 0 && b < a) ? b : a; }

static int quota_of_group(const char* folder) {
  long quota = read_number(folder, "cpu.max", 0);
  long period = read_number(folder, "cpu.max", 1);
  if (quota <= 0) {
    quota = read_number(folder, "cpu.cfs_quota_us", 0);
    period = read_number(folder, "cpu.cfs_period_us", 0);
  }
  return quota > 0 && period > 0 ? (int)((quota + period - 1) / period) : 0;
}

/* A parent's quota binds its children, and in a container only the top folder may exist. */
static int quota_of_lineage(const char* root, const char* mount, char* group) {
  int cpus = 0;
  for (;;) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, mount, group);
    cpus = tighter(cpus, quota_of_group(folder));
    char* last = strrchr(group, '/');
    if (!last) return cpus;
    *last = '\0';
  }
}

int hone_cpu_quota(const char* root) {
  char line[PATH_MAX];
  snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
  FILE* file = fopen(line, "re");
  if (!file) return 0;
  int cpus = 0;
  /* Each line is "id:controllers:group". Version 2 lists no controllers. */
  while (fgets(line, sizeof line, file)) {
    char* rest = line;
    strsep(&rest, ":");
    const char* controllers = strsep(&rest, ":");
    char* group = strsep(&rest, "\n");
    if (group && (*controllers == '\0' || strstr(controllers, "cpu"))) {
      cpus = tighter(cpus, quota_of_lineage(root, controllers, group));
    }
  }
  fclose(file);
  return cpus;
}

int hone_usable_cpus(void) {
  cpu_set_t allowed;
  const int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                       ? CPU_COUNT(&allowed)
                       : (int)sysconf(_SC_NPROCESSORS_ONLN);
  return tighter(cpus > 0 ? cpus : 1, hone_cpu_quota(""));
}
