#include "runtime/gpu/driver.h"

#include "runtime/error.h"

int hone_check_launches(const hone_module* module, const hone_gpu_info* gpu, hone_error* error) {
  const hone_program* program = module->program;
  for (int32_t phase = 0; phase < program->phase_count; ++phase) {
    const hone_launch* launch = &program->gpu->launches[phase];
    if (launch->threads <= gpu->group_threads && launch->local_bytes <= gpu->local_bytes) continue;
    return hone_fail(error, HONE_UNSUPPORTED_GPU,
                     "the module needs blocks of %d threads and %d bytes of local memory, and %s "
                     "allows %lld and %lld; compile the model again for this GPU",
                     launch->threads, launch->local_bytes, gpu->name, (long long)gpu->group_threads,
                     (long long)gpu->local_bytes);
  }
  return HONE_OK;
}
