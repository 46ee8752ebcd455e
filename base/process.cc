#include "base/process.h"

#include <absl/strings/ascii.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/numbers.h"

namespace hone {
namespace {

constexpr int kPollMilliseconds = 50;
constexpr size_t kMaxOutputBytes = 4000;

std::string DescribeExit(int wait_status) {
  if (WIFSIGNALED(wait_status)) {
    return fmt::format("signal {} ({})", WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
  }
  return fmt::format("exit status {}", WEXITSTATUS(wait_status));
}

std::vector<char*> NullTerminated(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> ChildEnvironment(const Path& folder) {
  std::vector<std::string> variables;
  // A tool keeps its temporary files in its folder, and reports errors in English.
  if (!folder.empty()) variables = {"TMPDIR=" + folder.string(), "LC_ALL=C"};
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (folder.empty() || (!text.starts_with("TMPDIR=") && !text.starts_with("LC_ALL=")))
      variables.emplace_back(text);
  }
  return variables;
}

}  // namespace

StatusOr<Command> SplitCommand(const std::string& text) {
  Command command = {text};
  if (std::error_code unknown; !std::filesystem::is_regular_file(text, unknown)) {
    wordexp_t words = {};
    if (wordexp(text.c_str(), &words, WRDE_NOCMD) != 0)
      return BadInput("'{}' is not a plain command", text);
    command.assign(words.we_wordv, words.we_wordv + words.we_wordc);
    wordfree(&words);
  }
  if (command.empty()) return BadInput("a command is empty");
  // Children run in folders of their own.
  if (Path(command[0]).has_parent_path()) command[0] = std::filesystem::absolute(command[0]);
  return command;
}

Status Deadline::Check() const {
  if (cancelled != nullptr && *cancelled) return absl::CancelledError("interrupted");
  if (MonotonicSeconds() > at) return absl::DeadlineExceededError("no answer in time");
  return OkStatus();
}

bool Deadline::Sleep() const {
  while (Check().ok())
    poll(nullptr, 0,
         static_cast<int>(
             std::clamp<double>(1e3 * (at - MonotonicSeconds()), 1, kPollMilliseconds)));
  return !absl::IsCancelled(Check());
}

StatusOr<std::unique_ptr<Process>> Process::Start(const Command& command, const Path& folder,
                                                  bool merge_errors) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return Failure("cannot run {}: {}", command[0], ErrorText(errno));
  }
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDOUT_FILENO);
  if (merge_errors) posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDERR_FILENO);
  if (!folder.empty()) posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  const std::vector<std::string> environment = ChildEnvironment(folder);
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, command[0].c_str(), &actions, &attributes, NullTerminated(command).data(),
                   NullTerminated(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) return Failure("cannot run {}: {}", command[0], ErrorText(error));
  return std::unique_ptr<Process>(new Process(pid, std::move(ours)));
}

Process::~Process() {
  if (pid_ == 0) return;
  kill(-pid_, SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

Status Process::Await(short event, const Deadline& deadline) const {
  pollfd request = {socket_.get(), event, 0};
  do {
    HONE_RETURN_IF_ERROR(deadline.Check());
  } while (poll(&request, 1, kPollMilliseconds) <= 0);
  return OkStatus();
}

StatusOr<int> Process::Reap(const Deadline& deadline) {
  HONE_CHECK(pid_ != 0);
  int wait_status = 0;
  while (waitpid(pid_, &wait_status, WNOHANG) == 0) {
    HONE_RETURN_IF_ERROR(deadline.Check());
    usleep(100);
  }
  pid_ = 0;
  return wait_status;
}

Status Process::Gone(const Deadline& deadline) {
  if (pid_ == 0) return absl::AbortedError("already ended");
  HONE_ASSIGN_OR_RETURN(const int wait_status, Reap(deadline));
  return absl::AbortedError("ended with " + DescribeExit(wait_status));
}

Status Process::Write(std::string_view bytes, const Deadline& deadline) {
  while (!bytes.empty()) {
    HONE_RETURN_IF_ERROR(Await(POLLOUT, deadline));
    const ssize_t count =
        send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0 && errno != EAGAIN && errno != EINTR) return Gone(deadline);
    if (count > 0) bytes.remove_prefix(count);
  }
  return OkStatus();
}

StatusOr<size_t> Process::ReadSome(std::span<char> bytes, const Deadline& deadline) {
  HONE_RETURN_IF_ERROR(Await(POLLIN, deadline));
  return std::max<ssize_t>(0, read(socket_.get(), bytes.data(), bytes.size()));
}

Status Process::Read(std::span<char> bytes, const Deadline& deadline) {
  while (!bytes.empty()) {
    HONE_ASSIGN_OR_RETURN(const size_t count, ReadSome(bytes, deadline));
    if (count == 0) return Gone(deadline);
    bytes = bytes.subspan(count);
  }
  return OkStatus();
}

StatusOr<std::string> Process::Finish(const Deadline& deadline) {
  shutdown(socket_.get(), SHUT_WR);
  std::string output;
  std::array<char, kMaxOutputBytes> chunk{};
  while (true) {
    HONE_ASSIGN_OR_RETURN(const size_t count, ReadSome(chunk, deadline));
    if (count == 0) break;
    output.append(chunk.data(), std::min(count, kMaxOutputBytes - output.size()));
  }
  absl::StripAsciiWhitespace(&output);
  HONE_ASSIGN_OR_RETURN(const int wait_status, Reap(deadline));
  if (wait_status == 0) return output;
  return absl::AbortedError(fmt::format("ended with {}: {}", DescribeExit(wait_status), output));
}

StatusOr<std::string> RunCommand(const Command& command, const Path& folder,
                                 const Deadline& deadline) {
  HONE_ASSIGN_OR_RETURN(const auto process, Process::Start(command, folder, /*merge_errors=*/true));
  return process->Finish(deadline);
}

}  // namespace hone
