/* Between a worker and its runner, over the runner's standard input and output. The two share no
 * files. Each request is a header and a payload, and gets one reply. Numbers are little-endian.
 * The runner begins by sending a reply whose payload is the version, as an int64_t. */
#ifndef HONE_RUNNER_PROTOCOL_H_
#define HONE_RUNNER_PROTOCOL_H_

#include <stdint.h>

#define HONE_RUNNER_VERSION 2

enum hone_request_kind {
  /* Loads the payload, a library. If `buffer` is 0, it replaces all the others. */
  HONE_LOAD = 1,
  /* Replaces buffer `buffer` by one of `bytes` that, on the CPU, ends where a page does. */
  HONE_ALLOCATE = 2,
  /* Copies the payload to `offset`. */
  HONE_WRITE = 3,
  /* Repeats the payload, one 32-bit word, over `bytes` from `offset`. */
  HONE_FILL = 4,
  /* Replies with `bytes` from `offset`. */
  HONE_READ = 5,
  /* The payload is a hone_run_request and a hone_binding for each input and output. Replies with
   * doubles: for each run, its time or, when profiling, the time of each kernel. */
  HONE_RUN = 6,
  /* The payload is the text of --cores. Confines the runner to those, and replies with a
   * hone_machine. */
  HONE_PROBE = 7,
  /* Replies with a double: the time of a fixed chain of multiplications, which shows the clock. */
  HONE_PACE = 8,
  /* Replies with the number of elements, an int64_t, in each output of the last run. */
  HONE_SIZES = 9,
  /* Opens GPU number `buffer`, and replies with a hone_gpu_info. Buffers are then its memory,
   * offsets in bindings are multiples of 4096, and times are by its clock. */
  HONE_OPEN_GPU = 10
};

typedef struct hone_request {
  int64_t kind;
  int64_t buffer;
  int64_t offset;
  int64_t bytes;
  int64_t payload_bytes;
} hone_request;

/* `failed` is a hone_status. If it is not 0, the payload says why. */
typedef struct hone_reply {
  int64_t failed;
  int64_t payload_bytes;
} hone_reply;

typedef struct hone_run_request {
  char symbol[64];
  int64_t threads;
  /* Fill the workspace with NaNs first, and forbid the page after each buffer. */
  int64_t checking;
  int64_t profile;
  /* Untimed runs come first, for this long. */
  double warm_up_seconds;
  /* Then timed runs, until both minimums are met or the maximum is reached. */
  double min_seconds;
  int64_t min_runs;
  int64_t max_runs;
  /* The runner ends itself after this long, in case its worker can no longer reach it. */
  int64_t alarm_seconds;
} hone_run_request;

typedef struct hone_binding {
  int64_t buffer;
  int64_t offset;
  /* If not 0, each run uses the next stretch of a cycle of this many bytes, in place of `offset`.
   */
  int64_t cycle_bytes;
} hone_binding;

#endif
