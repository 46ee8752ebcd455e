"""The C program that measures the ceilings. It is compiled where it runs, for that chip."""

SOURCE = r"""
/* Measures the hardware's ceilings on `ceiling THREADS` threads, and prints them as JSON. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
/* Enough independent sums to fill every multiply-add unit, and few enough to stay in registers. */
#if defined(__AVX512F__) || defined(__aarch64__)
#define CHAINS 24
#else
#define CHAINS 12
#endif

enum { kSteps = 1 << 21, kStreams = 4, kAttempts = 40, kMaxThreads = 1024 };
/* Far beyond any last-level cache. */
static const size_t kBytes = (size_t)1 << 30;

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

typedef struct Part {
  pthread_t thread;
  const Vector* data;
  size_t count;
  volatile Vector result;
} Part;

static void* MultiplyAdd(void* argument) {
  Part* part = argument;
  const Vector factor = part->data[0];
  Vector sums[CHAINS];
#pragma GCC unroll 24
  for (int i = 0; i < CHAINS; ++i) sums[i] = part->data[i];
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; ++i) sums[i] = sums[i] * factor + factor;
  }
#pragma GCC unroll 24
  for (int i = 0; i < CHAINS; ++i) part->result = sums[i];
  return NULL;
}

static void* Read(void* argument) {
  Part* part = argument;
  const size_t length = part->count / kStreams;
  Vector sums[kStreams] = {0};
  for (size_t at = 0; at < length; ++at) {
#pragma GCC unroll 4
    for (int i = 0; i < kStreams; ++i) sums[i] += part->data[i * length + at];
  }
#pragma GCC unroll 4
  for (int i = 0; i < kStreams; ++i) part->result = sums[i];
  return NULL;
}

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static double BestSeconds(void* (*work)(void*), Part* parts, long threads) {
  double best = 0;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double start = Now();
    for (long i = 1; i < threads; ++i) {
      if (pthread_create(&parts[i].thread, NULL, work, &parts[i]) != 0) abort();
    }
    work(&parts[0]);
    for (long i = 1; i < threads; ++i) pthread_join(parts[i].thread, NULL);
    const double seconds = Now() - start;
    if (attempt == 0 || seconds < best) best = seconds;
  }
  return best;
}

int main(int argc, char** argv) {
  static Part parts[kMaxThreads];
  const long threads = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
  if (threads < 1 || threads > kMaxThreads) return 2;
  Vector* data = aligned_alloc(sizeof(Vector), kBytes);
  if (data == NULL) return 1;
  memset(data, 0x3c, kBytes); /* Each float is about 0.01. */
  for (long i = 0; i < threads; ++i) {
    parts[i].count = kBytes / sizeof(Vector) / threads;
    parts[i].data = data + i * parts[i].count;
  }
  const double flops = 2.0 * LANES * CHAINS * kSteps * (double)threads;
  printf("{\"gflops\": %.1f, \"gigabytes_per_second\": %.1f}\n",
         1e-9 * flops / BestSeconds(MultiplyAdd, parts, threads),
         1e-9 * (double)kBytes / BestSeconds(Read, parts, threads));
  free(data);
  return 0;
}
"""
