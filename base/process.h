#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/status.h"

namespace hone {

// A program and its arguments. No shell ever sees them.
using Command = std::vector<std::string>;

// Splits a command as a shell would, and expands ~ and variables, but runs nothing.
StatusOr<Command> SplitCommand(const std::string& text);

// When to give up a wait: at a MonotonicSeconds() value, or once `cancelled` is set.
struct Deadline {
  double at;
  const std::atomic<bool>* cancelled = nullptr;

  // DeadlineExceeded or Cancelled, once either holds.
  Status Check() const;
  // Sleeps until then, and returns whether it was not cancelled.
  bool Sleep() const;
};

// A child with a socket for standard input and output. It has its own process group, so that a
// terminal's Ctrl-C reaches only us. The whole group is killed on destruction.
class Process {
 public:
  // An empty `folder` leaves it in our folder and environment.
  // Standard error joins standard output if `merge_errors`, and is ours otherwise.
  static StatusOr<std::unique_ptr<Process>> Start(const Command& command, const Path& folder,
                                                  bool merge_errors);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }

  // Both return Aborted, with how it ended, if the child goes away first.
  Status Write(std::string_view bytes, const Deadline& deadline);
  Status Read(std::span<char> bytes, const Deadline& deadline);

  // Reads to the end. An exit status other than 0 is Aborted, with the output in the message.
  StatusOr<std::string> Finish(const Deadline& deadline);

 private:
  Process(pid_t pid, Descriptor socket) : pid_(pid), socket_(std::move(socket)) {}

  Status Await(short event, const Deadline& deadline) const;
  StatusOr<size_t> ReadSome(std::span<char> bytes, const Deadline& deadline);
  StatusOr<int> Reap(const Deadline& deadline);
  Status Gone(const Deadline& deadline);

  pid_t pid_;
  Descriptor socket_;
};

// Runs a command in `folder` and returns what it printed.
StatusOr<std::string> RunCommand(const Command& command, const Path& folder,
                                 const Deadline& deadline);

}  // namespace hone
