/* What a context shares with the engine that runs its phases, on the CPU or on a GPU. */
#ifndef HONE_RUNTIME_CONTEXT_H_
#define HONE_RUNTIME_CONTEXT_H_

#include "runtime/program.h"

struct hone_context {
  const hone_module* module;
  hone_options options; /* With the thread count filled in. */
  void* state;          /* The engine's. */
  double* phase_seconds;
  /* Those of the run in progress. */
  const hone_tensor* inputs;
  const hone_tensor* outputs;
};

/* Each function that returns int returns a hone_status. */
typedef struct hone_engine {
  /* `stop` follows, also if this fails. */
  int (*start)(hone_context* context, hone_error* error);
  /* Takes up the tensors of a run. */
  int (*bind)(hone_context* context, hone_error* error);
  /* Adds the time of each phase to its entry of `seconds`, unless that is NULL. */
  int (*run)(hone_context* context, int32_t begin, int32_t end, double* seconds, hone_error* error);
  /* Both see all that the phases so far have written. */
  int (*read)(hone_context* context, hone_argument from, void* to, int64_t bytes,
              hone_error* error);
  int (*move_down)(hone_context* context, hone_argument from, int64_t distance, int64_t bytes,
                   hone_error* error);
  /* Hands the outputs to the caller. */
  int (*finish)(hone_context* context, hone_error* error);
  void (*stop)(hone_context* context);
} hone_engine;

/* The tensor of the run in progress for the port that is `space`. */
static inline const hone_tensor* hone_tensor_in(const hone_context* context, int32_t space) {
  const int32_t inputs = context->module->input_count;
  return space < inputs ? &context->inputs[space] : &context->outputs[space - inputs];
}

#endif
