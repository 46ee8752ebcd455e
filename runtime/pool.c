#include "runtime/pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/cpu.h"

/* Two cache lines, because prefetchers fetch them in pairs. */
enum { kApart = 128, kSpinsPerClockReading = 32 };

/* A wait longer than this suggests that a thread is without a core: offer it ours. */
static const double kYieldAfterSeconds = 30e-6;
/* Long enough to bridge the gap between calls in a loop. */
static const double kSleepAfterSeconds = 500e-6;

/* Tickets that stand for no run. */
enum { kPending = -1, kClosing = -2 };

typedef struct hone_stretch {
  int64_t ticket;
  int32_t begin;
  int32_t end;
} hone_stretch;

/* Parts are numbered on from phase to phase and from run to run. Nothing is ever reset, so a
 * thread that wakes up late finds the old numbers taken and moves on. */
typedef struct member {
  _Alignas(kApart) _Atomic int64_t next_part;
  _Alignas(kApart) hone_pool* pool;
  char* scratch;
  pthread_t thread;
  int32_t index;
  int barred_cpu; /* Taken out of `cpus`, or -1. */
  cpu_set_t cpus; /* The mask that we last gave the thread. */
} member;

struct hone_pool {
  const hone_phase* phases;
  int32_t threads;
  int32_t started;
  pid_t process;
  int caller_cpu;
  _Alignas(kApart) _Atomic int64_t parts_done;
  _Alignas(kApart) _Atomic int64_t ticket; /* The number of the run's first part, or as above. */
  _Atomic int32_t begin;                   /* The run's phases. */
  _Atomic int32_t end;
  atomic_uint alarm; /* The futex. */
  atomic_int sleepers;
  member members[];
};

typedef struct waiter {
  unsigned spins;
  double since;
} waiter;

/* One step of a wait. Returns the seconds waited, or 0 if it did not read the clock. */
static double wait_a_little(waiter* state) {
  hone_cpu_relax();
  if (++state->spins % kSpinsPerClockReading != 0) return 0;
  const double now = hone_seconds();
  if (state->spins == kSpinsPerClockReading) state->since = now;
  if (now - state->since > kYieldAfterSeconds) sched_yield();
  return now - state->since;
}

/* Runs what is left of one member's share of the phase whose parts are numbered from `first`. */
static void drain(const member* self, int32_t owner, const hone_phase* phase, int64_t first) {
  hone_pool* pool = self->pool;
  const int64_t threads = pool->threads;
  const int64_t begin = first + (phase->parts * owner + threads - 1) / threads;
  const int64_t end = first + (phase->parts * (owner + 1) + threads - 1) / threads;
  _Atomic int64_t* next = &pool->members[owner].next_part;
  int64_t done = 0;
  int64_t seen = atomic_load_explicit(next, memory_order_relaxed);
  for (;;) {
    const int64_t part = seen > begin ? seen : begin;
    if (part >= end) break;
    if (!atomic_compare_exchange_weak(next, &seen, part + 1)) continue;
    phase->function(phase->arguments, part - first, self->scratch);
    seen = part + 1;
    ++done;
  }
  if (done > 0) atomic_fetch_add(&pool->parts_done, done);
}

static void take_part(const member* self, hone_stretch work, double* seconds) {
  hone_pool* pool = self->pool;
  int64_t first = work.ticket;
  double started = seconds ? hone_seconds() : 0;
  for (int32_t index = work.begin; index < work.end; ++index) {
    const hone_phase* phase = &pool->phases[index];
    waiter state = {0, 0};
    int32_t visited = 0;
    while (atomic_load_explicit(&pool->parts_done, memory_order_acquire) < first + phase->parts) {
      if (visited < pool->threads) {
        drain(self, (self->index + visited++) % pool->threads, phase, first);
      } else {
        wait_a_little(&state);
      }
    }
    first += phase->parts;
    if (seconds) {
      const double now = hone_seconds();
      seconds[index] += now - started;
      started = now;
    }
  }
}

static hone_stretch await_run(hone_pool* pool, int64_t last_seen) {
  waiter state = {0, 0};
  for (;;) {
    const unsigned alarm = atomic_load(&pool->alarm);
    const int64_t ticket = atomic_load(&pool->ticket);
    if (ticket != last_seen && ticket != kPending) {
      const hone_stretch work = {ticket, atomic_load(&pool->begin), atomic_load(&pool->end)};
      /* Otherwise the phases may be those of a later run. */
      if (atomic_load(&pool->ticket) == ticket) return work;
    }
    if (wait_a_little(&state) < kSleepAfterSeconds) continue;
    atomic_fetch_add(&pool->sleepers, 1);
    syscall(SYS_futex, &pool->alarm, FUTEX_WAIT_PRIVATE, alarm, NULL, NULL, 0);
    atomic_fetch_sub(&pool->sleepers, 1);
  }
}

static void announce(hone_pool* pool, int64_t ticket) {
  atomic_store(&pool->ticket, ticket);
  atomic_fetch_add(&pool->alarm, 1);
  if (atomic_load(&pool->sleepers) > 0) {
    syscall(SYS_futex, &pool->alarm, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
  }
}

/* In a virtual machine, Linux often wakes a thread on its waker's CPU while another is idle, and
 * leaves it there for many milliseconds. So helpers may run anywhere but on the caller's CPU. */
static void keep_helpers_away(hone_pool* pool) {
  const int cpu = sched_getcpu();
  if (cpu == pool->caller_cpu || cpu < 0 || cpu >= CPU_SETSIZE) return;
  pool->caller_cpu = cpu;
  for (int32_t index = 1; index < pool->started && getpid() == pool->process; ++index) {
    member* helper = &pool->members[index];
    cpu_set_t cpus;
    if (pthread_getaffinity_np(helper->thread, sizeof cpus, &cpus) != 0) continue;
    /* A mask that someone else has set since is theirs. */
    if (helper->barred_cpu >= 0 && CPU_EQUAL(&cpus, &helper->cpus))
      CPU_SET(helper->barred_cpu, &cpus);
    helper->barred_cpu = CPU_ISSET(cpu, &cpus) && CPU_COUNT(&cpus) >= pool->threads ? cpu : -1;
    if (helper->barred_cpu >= 0) CPU_CLR(cpu, &cpus);
    helper->cpus = cpus;
    pthread_setaffinity_np(helper->thread, sizeof cpus, &cpus);
  }
}

static void* serve(void* argument) {
  const member* self = argument;
  hone_set_float_mode(kHoneFlushingMode);
  for (hone_stretch work = await_run(self->pool, kPending); work.ticket != kClosing;
       work = await_run(self->pool, work.ticket)) {
    take_part(self, work, NULL);
  }
  return NULL;
}

hone_pool* hone_pool_create(const hone_phase* phases, int32_t threads, char* scratch,
                            int64_t scratch_bytes) {
  const size_t bytes = sizeof(hone_pool) + (size_t)threads * sizeof(member);
  hone_pool* pool = aligned_alloc(kApart, bytes);
  if (!pool) return NULL;
  memset(pool, 0, bytes);
  pool->phases = phases;
  pool->threads = threads;
  pool->process = getpid();
  pool->caller_cpu = -1;
  atomic_init(&pool->ticket, kPending);
  for (int32_t index = 0; index < threads; ++index) {
    pool->members[index].pool = pool;
    pool->members[index].index = index;
    pool->members[index].barred_cpu = -1;
    pool->members[index].scratch = scratch + index * scratch_bytes;
  }

  /* The application's signals are for its own threads. */
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  for (pool->started = 1; pool->started < threads; ++pool->started) {
    member* helper = &pool->members[pool->started];
    if (pthread_create(&helper->thread, NULL, serve, helper) != 0) break;
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  return pool;
}

void hone_pool_run(hone_pool* pool, int32_t begin, int32_t end, double* seconds) {
  if (begin == end) return;
  const unsigned long mode = hone_float_mode();
  hone_set_float_mode(kHoneFlushingMode);
  const hone_stretch work = {atomic_load(&pool->parts_done), begin, end};
  keep_helpers_away(pool);
  if (atomic_load(&pool->begin) != begin || atomic_load(&pool->end) != end) {
    atomic_store(&pool->ticket, kPending);
    atomic_store(&pool->begin, begin);
    atomic_store(&pool->end, end);
  }
  announce(pool, work.ticket);
  take_part(&pool->members[0], work, seconds);
  hone_set_float_mode(mode);
}

void hone_pool_destroy(hone_pool* pool) {
  if (!pool) return;
  announce(pool, kClosing);
  /* The child of a fork has the pool but not its threads. */
  for (int32_t index = 1; index < pool->started && getpid() == pool->process; ++index) {
    pthread_join(pool->members[index].thread, NULL);
  }
  free(pool);
}
