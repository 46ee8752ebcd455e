#include "base/interrupts.h"

#include <csignal>

namespace hone {

std::atomic<bool>& CatchInterrupts() {
  static std::atomic<bool> interrupted = false;
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  return interrupted;
}

}  // namespace hone
