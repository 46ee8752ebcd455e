// A worker's life on a server: leases, heartbeats, reconnecting and draining.
#pragma once

#include <atomic>

#include "worker/worker.h"

namespace hone {

// Takes leases until `drain` is set, then finishes the one in hand and leaves. A remote server that
// cannot be reached is tried again without end. A revoked credential or another version is an
// error.
Status Attach(Worker& worker, Client& client, const std::atomic<bool>& drain);

}  // namespace hone
