#ifndef HONE_RUNTIME_ERROR_H_
#define HONE_RUNTIME_ERROR_H_

#include <stdarg.h>
#include <stdio.h>

#include "runtime/hone_module.h"

/* Explains a failure in `error`, unless that is NULL, and returns `status`. */
__attribute__((format(printf, 3, 4))) static inline int hone_fail(hone_error* error, int status,
                                                                  const char* format, ...) {
  if (!error) return status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  return status;
}

#define HONE_TRY(call)                              \
  do {                                              \
    const int hone_status = (call);                 \
    if (hone_status != HONE_OK) return hone_status; \
  } while (0)

#endif
