#include "compiler/ops/refusal.h"

namespace hone {

void Require(const Status& status) {
  if (!status.ok()) Refuse(status);
}

void Refuse(const Status& error) { throw Refused{error}; }

}  // namespace hone
