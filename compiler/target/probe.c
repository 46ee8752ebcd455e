#include "compiler/target/probe.h"

#include <limits.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "runtime/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>
static const char kAbi[] = "x86_64-linux-gnu";
#elif defined(__aarch64__)
static const char kAbi[] = "aarch64-linux-gnu";
#else
static const char kAbi[] = "arm-linux-gnueabihf";
#endif

enum { kMaxCpus = 64 * kHoneMaskWords, kNameBytes = 32, kTextBytes = 4096 };

#define CPU_FOLDER "%s/sys/devices/system/cpu/cpu%d/"

static int has(const uint64_t* mask, int cpu) { return (int)(mask[cpu / 64] >> (cpu % 64) & 1); }
static void add(uint64_t* mask, int cpu) { mask[cpu / 64] |= (uint64_t)1 << (cpu % 64); }

static int first_of(const uint64_t* mask) {
  for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (has(mask, cpu)) return cpu;
  }
  return -1;
}

/* Reads a small file into `text[kTextBytes]`, without its last newline. Returns the length. */
__attribute__((format(printf, 2, 3))) static size_t slurp(char* text, const char* format, ...) {
  char path[PATH_MAX];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(path, sizeof path, format, arguments);
  va_end(arguments);
  FILE* file = fopen(path, "re");
  size_t length = file ? fread(text, 1, kTextBytes - 1, file) : 0;
  if (file) fclose(file);
  if (length > 0 && text[length - 1] == '\n') --length;
  text[length] = '\0';
  return length;
}

/* Fills `mask` from a list such as "0,2-3". Returns whether it is one. */
static int parse_list(const char* text, uint64_t* mask) {
  memset(mask, 0, kHoneMaskWords * sizeof *mask);
  while (*text >= '0' && *text <= '9') {
    char* end = NULL;
    const long low = strtol(text, &end, 10);
    const long high = *end == '-' ? strtol(end + 1, &end, 10) : low;
    if (high < low || high >= kMaxCpus) return 0;
    for (long cpu = low; cpu <= high; ++cpu) add(mask, (int)cpu);
    if (*end != ',') return *end == '\0';
    text = end + 1;
  }
  return 0;
}

static void name_arm_core(unsigned long implementer, unsigned long part, char* name) {
  static const struct {
    unsigned part;
    const char* name;
  } kCores[] = {{0xc07, "Cortex-A7"},   {0xc09, "Cortex-A9"},  {0xc0f, "Cortex-A15"},
                {0xd03, "Cortex-A53"},  {0xd04, "Cortex-A35"}, {0xd05, "Cortex-A55"},
                {0xd07, "Cortex-A57"},  {0xd08, "Cortex-A72"}, {0xd09, "Cortex-A73"},
                {0xd0a, "Cortex-A75"},  {0xd0b, "Cortex-A76"}, {0xd0c, "Neoverse-N1"},
                {0xd40, "Neoverse-V1"}, {0xd41, "Cortex-A78"}, {0xd42, "Cortex-A78AE"},
                {0xd49, "Neoverse-N2"}, {0xd4f, "Neoverse-V2"}};
  snprintf(name, kNameBytes, "core-%02lx-%03lx", implementer, part);
  for (size_t index = 0; index < sizeof kCores / sizeof *kCores; ++index) {
    if (implementer == 0x41 && part == kCores[index].part)
      snprintf(name, kNameBytes, "%s", kCores[index].name);
  }
}

static void name_midr(unsigned long long midr, char* name) {
  name_arm_core(midr >> 24 & 0xff, midr >> 4 & 0xfff, name);
}

/* 32-bit kernels have no register files in sysfs. */
static void name_from_cpuinfo(const char* root, int cpu, char* name) {
  char line[PATH_MAX];
  snprintf(line, sizeof line, "%s/proc/cpuinfo", root);
  FILE* file = fopen(line, "re");
  if (!file) return;
  unsigned long processor = 0;
  unsigned long implementer = 0;
  while (fgets(line, sizeof line, file)) {
    const char* colon = strchr(line, ':');
    const unsigned long value = colon ? strtoul(colon + 1, NULL, 0) : 0;
    if (strstr(line, "vendor_id") == line) break;
    if (strstr(line, "processor") == line) processor = value;
    if (strstr(line, "CPU implementer") == line) implementer = value;
    if (strstr(line, "CPU part") == line && processor == (unsigned long)cpu)
      name_arm_core(implementer, value, name);
  }
  fclose(file);
}

/* Empty on an x86 chip whose cores are all alike. */
static void name_core(const char* root, int cpu, char* name) {
  char text[kTextBytes];
  uint64_t small[kHoneMaskWords];
  *name = '\0';
  if (slurp(text, CPU_FOLDER "regs/identification/midr_el1", root, cpu)) {
    name_midr(strtoull(text, NULL, 16), name);
  } else if (slurp(text, "%s/sys/devices/cpu_atom/cpus", root) && parse_list(text, small)) {
    snprintf(name, kNameBytes, "%s", has(small, cpu) ? "E-core" : "P-core");
  } else {
    name_from_cpuinfo(root, cpu, name);
  }
}

static long speed_of(const char* root, int cpu) {
  char text[kTextBytes];
  if (!slurp(text, CPU_FOLDER "cpu_capacity", root, cpu))
    slurp(text, CPU_FOLDER "cpufreq/cpuinfo_max_freq", root, cpu);
  return strtol(text, NULL, 10);
}

/* Keeps the CPUs of the same kind as the fastest, or the slowest. */
static void keep_kind(const char* root, int fastest, uint64_t* cpus) {
  int chosen = first_of(cpus);
  for (int cpu = chosen; cpu < kMaxCpus; ++cpu) {
    if (!has(cpus, cpu)) continue;
    const long lead = speed_of(root, cpu) - speed_of(root, chosen);
    if (fastest ? lead > 0 : lead < 0) chosen = cpu;
  }
  char wanted[kNameBytes];
  name_core(root, chosen, wanted);
  uint64_t kept[kHoneMaskWords] = {0};
  for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
    char name[kNameBytes];
    if (!has(cpus, cpu)) continue;
    name_core(root, cpu, name);
    if (strcmp(name, wanted) == 0) add(kept, cpu);
  }
  memcpy(cpus, kept, sizeof kept);
}

/* The kinds among `cpus`, joined by '+'. */
static void list_kinds(const char* root, const uint64_t* cpus, char* list, size_t size) {
  *list = '\0';
  for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
    char name[kNameBytes];
    if (!has(cpus, cpu)) continue;
    name_core(root, cpu, name);
    const size_t length = strlen(list);
    if (!strstr(list, name))
      snprintf(list + length, size - length, "%s%s", length ? "+" : "", name);
  }
}

static const char* choose_cpus(const char* root, const char* cores, uint64_t* cpus) {
  cpu_set_t allowed;
  if (first_of(cpus) < 0 && sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) add(cpus, cpu);
    }
  }
  if (first_of(cpus) < 0) return "cannot be applied, because the affinity mask cannot be read";
  if (strcmp(cores, "all") == 0) return NULL;
  if (*cores == '\0' || strcmp(cores, "big") == 0 || strcmp(cores, "little") == 0) {
    keep_kind(root, *cores != 'l', cpus);
    return NULL;
  }
  uint64_t listed[kHoneMaskWords];
  if (!parse_list(cores, listed)) return "is not big, little, all or a list such as 0,2-3";
  for (int word = 0; word < kHoneMaskWords; ++word) {
    if (listed[word] & ~cpus[word]) return "names a CPU that this process may not use";
  }
  memcpy(cpus, listed, sizeof listed);
  return NULL;
}

static int count_cores(const char* root, const uint64_t* cpus) {
  int cores = 0;
  for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (!has(cpus, cpu)) continue;
    char text[kTextBytes];
    uint64_t siblings[kHoneMaskWords];
    slurp(text, CPU_FOLDER "topology/thread_siblings_list", root, cpu);
    parse_list(text, siblings);
    add(siblings, cpu);
    for (int word = 0; word < kHoneMaskWords; ++word) siblings[word] &= cpus[word];
    cores += first_of(siblings) == cpu;
  }
  const int quota = hone_cpu_quota(root);
  return quota > 0 && quota < cores ? quota : cores;
}

static void read_caches(const char* root, int cpu, int64_t* caches) {
  char text[kTextBytes];
  for (int index = 0; slurp(text, CPU_FOLDER "cache/index%d/type", root, cpu, index); ++index) {
    if (strcmp(text, "Instruction") == 0) continue;
    slurp(text, CPU_FOLDER "cache/index%d/level", root, cpu, index);
    const long level = strtol(text, NULL, 10);
    if (!slurp(text, CPU_FOLDER "cache/index%d/size", root, cpu, index)) continue;
    const int64_t bytes = (int64_t)strtol(text, NULL, 10) * 1024;
    if (level == 1 || level == 2) caches[level - 1] = bytes;
    if (level >= 2) caches[2] = bytes;
  }
}

#if defined(__x86_64__)
/* Virtual machines give many generations one name, so the family and model are part of it. */
static void ask_processor(hone_machine* machine) {
  unsigned brand[13] = {0};
  for (size_t leaf = 0; leaf < 3; ++leaf) {
    unsigned* words = brand + 4 * leaf;
    __get_cpuid(0x80000002 + leaf, words, words + 1, words + 2, words + 3);
  }
  char* name = (char*)brand + strspn((char*)brand, " ");
  for (size_t end = strlen(name); end > 0 && name[end - 1] == ' '; --end) name[end - 1] = '\0';
  unsigned id[4] = {0};
  __cpuid(1, id[0], id[1], id[2], id[3]);
  snprintf(machine->chip, sizeof machine->chip, "%.48s (%u.%u)", name,
           (id[0] >> 8 & 15) + (id[0] >> 20 & 255), (id[0] >> 4 & 15) + (id[0] >> 12 & 0xf0));
  __cpuid(0x40000000, id[0], id[1], id[2], id[3]);
  if (memcmp(id + 1, "TCGTCGTCGTCG", 12) == 0) machine->emulated = 1;
}
#else
static void ask_processor(hone_machine* machine) {
  snprintf(machine->chip, sizeof machine->chip, "ARM");
#if defined(__aarch64__)
  if (!(getauxval(AT_HWCAP) & HWCAP_CPUID)) return;
  unsigned long long midr = 0;
  __asm__("mrs %0, midr_el1" : "=r"(midr));
  name_midr(midr, machine->chip);
#endif
}
#endif

/* Boards with the same core differ in caches and memory, so the system-on-chip is named too. */
static void name_arm_chip(const char* root, const char* cores, hone_machine* machine) {
  char text[kTextBytes];
  const size_t length = slurp(text, "%s/proc/device-tree/compatible", root);
  const char* system = text;
  for (const char* entry = text; entry < text + length; entry += strlen(entry) + 1) system = entry;
  if (strchr(system, ',')) system = strchr(system, ',') + 1;
  snprintf(machine->chip, sizeof machine->chip, "%.40s%s%s", system, *system ? " " : "", cores);
}

const char* hone_probe(const char* root, const char* cores, hone_machine* machine) {
  const char* error = choose_cpus(root, cores, machine->cpus);
  if (error) return error;
  char text[kTextBytes];
  snprintf(machine->abi, sizeof machine->abi, "%s", kAbi);
  hone_cpu_features(machine->features, sizeof machine->features);
  slurp(text, "%s/proc/sys/kernel/random/boot_id", root);
  snprintf(machine->id, sizeof machine->id, "%.63s", text);
  machine->threads = count_cores(root, machine->cpus);

  /* Under a user-mode emulator, the files describe the host. */
  slurp(text, "%s/sys/devices/system/cpu/modalias", root);
  if (*text && (strstr(text, "cpu:type:x86") != NULL) != (*kAbi == 'x')) machine->emulated = 1;
  ask_processor(machine);
  if (machine->emulated) return NULL;
  read_caches(root, first_of(machine->cpus), machine->caches);

  uint64_t online[kHoneMaskWords];
  slurp(text, "%s/sys/devices/system/cpu/online", root);
  char all_kinds[sizeof machine->core_kind];
  list_kinds(root, parse_list(text, online) ? online : machine->cpus, all_kinds, sizeof all_kinds);
  if (strchr(all_kinds, '+'))
    list_kinds(root, machine->cpus, machine->core_kind, sizeof machine->core_kind);
  if (*all_kinds && !strstr(all_kinds, "-core")) name_arm_chip(root, all_kinds, machine);
  return NULL;
}

int hone_confine(const hone_machine* machine) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (has(machine->cpus, cpu)) CPU_SET(cpu, &set);
  }
  return sched_setaffinity(0, sizeof set, &set);
}
