#pragma once

#include <atomic>

namespace hone {

// From now on, the first SIGINT or SIGTERM only sets the returned flag.
std::atomic<bool>& CatchInterrupts();

}  // namespace hone
