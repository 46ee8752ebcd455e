#pragma once

#include <atomic>
#include <string>

#include "cli/commands.h"
#include "net/client.h"

namespace hone {

// Shows a job until it ends, through any break in the connection. Once `interrupted` is set, the
// job is cancelled if `cancel`, and otherwise left to go on.
StatusOr<proto::Progress> Follow(Client& client, const std::string& job,
                                 const std::atomic<bool>& interrupted, bool cancel);

// Merges the job's records into `export_to` unless that is empty, and prints its summary. A job
// that did not finish is an error.
Status Conclude(const Options& options, Client& client, const proto::Progress& progress,
                const Path& export_to, const std::string& log);

}  // namespace hone
