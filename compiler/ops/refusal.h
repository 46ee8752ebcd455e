// An operator is many small steps, each of which the model may make impossible. Within import, a
// step refuses by throwing, and `Attempt` turns that back into a status.
#pragma once

#include "base/status.h"

namespace hone {

struct Refused {
  Status status;
};

// Refuses with the error, if it is one.
void Require(const Status& status);

template <typename T>
T Required(StatusOr<T> result) {
  Require(result.status());
  return *std::move(result);
}

[[noreturn]] void Refuse(const Status& error);

template <typename... Args>
[[noreturn]] void Refuse(fmt::format_string<Args...> format, Args&&... args) {
  Refuse(BadInput(format, std::forward<Args>(args)...));
}

template <typename Work>
Status Attempt(const Work& work) {
  try {
    work();
    return OkStatus();
  } catch (const Refused& refused) {
    return refused.status;
  }
}

}  // namespace hone
