#include "worker/runner.h"

#include <algorithm>
#include <map>

#include "base/numbers.h"

namespace hone {

// The files that the runner is made of. The build generates the definition.
const std::map<std::string, std::string_view>&
RunnerSources();  // NOLINT(misc-use-internal-linkage)

namespace {

constexpr double kBuildSeconds = 120;

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename T>
StatusOr<std::vector<T>> ArrayIn(const StatusOr<std::string>& reply) {
  HONE_RETURN_IF_ERROR(reply.status());
  std::vector<T> values(reply->size() / sizeof(T));
  reply->copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
  return values;
}

}  // namespace

StatusOr<Runner> Runner::Build(Toolchain& toolchain, Device device,
                               const std::atomic<bool>* cancelled) {
  HONE_RETURN_IF_ERROR(WriteSources(toolchain, RunnerSources()));
  std::vector<std::string> flags = {"-O1"};
  if (device.api != Api::kCpu)
    flags.push_back(fmt::format("-DHONE_GPU_DRIVER=hone_{}_driver", Name(device.api)));
  std::vector<SourceFile> sources;
  for (const auto& [name, text] : RunnerSources()) {
    if (name.ends_with(".c")) sources.push_back({name, std::string(text), flags});
  }
  Runner runner;
  HONE_ASSIGN_OR_RETURN(
      runner.program_,
      toolchain.BuildProgram(sources, {MonotonicSeconds() + kBuildSeconds, cancelled}, device.api));
  runner.device_ = std::move(device);
  runner.cancelled_ = cancelled;
  return runner;
}

// The script goes through standard input, because launchers differ in how they quote arguments. The
// program follows only once the shell has read all of it.
Status Runner::SendProgram(const Deadline& deadline) {
  constexpr std::string_view kReady = "hone-ready\n";
  HONE_ASSIGN_OR_RETURN(const std::string program, ReadFile(program_));
  HONE_RETURN_IF_ERROR(process_->Write(
      fmt::format(
          R"(f=$(mktemp) && echo hone-ready && head -c {} >"$f" && chmod 700 "$f" && exec "$f" sent; rm -f "$f"; exit 1{})",
          program.size(), '\n'),
      deadline));
  // A login may print a banner first.
  for (std::string seen; !seen.ends_with(kReady);) {
    seen.push_back('\0');
    HONE_RETURN_IF_ERROR(process_->Read({&seen.back(), 1}, deadline));
  }
  return process_->Write(program, deadline);
}

Status Runner::Launch(const Deadline& deadline) {
  const bool emulator = std::ranges::any_of(device_.launcher, [](const Path& word) {
    return word.filename().string().starts_with("qemu-");
  });
  const bool here = device_.launcher.empty() || emulator;
  Command command = device_.launcher;
  command.push_back(here ? program_.string() : "sh");
  HONE_ASSIGN_OR_RETURN(process_, Process::Start(command, {}, /*merge_errors=*/false));
  if (!here) HONE_RETURN_IF_ERROR(SendProgram(deadline));
  HONE_ASSIGN_OR_RETURN(const std::string hello, ReadReply(deadline));
  if (hello != BytesOf(int64_t{HONE_RUNNER_VERSION})) return Failure("it has another version");
  const StatusOr<std::string> found = Call({HONE_PROBE, 0, 0, 0, 0}, device_.cores);
  if (absl::IsInvalidArgument(found.status()))
    return BadInput("--cores '{}': {}", device_.cores, Message(found.status()));
  HONE_RETURN_IF_ERROR(found.status());
  found->copy(reinterpret_cast<char*>(&machine_), sizeof machine_);
  machine_.emulated |= emulator ? 1 : 0;
  return OkStatus();
}

Status Runner::OpenGpu() {
  constexpr double kOpenSeconds = 60;
  const StatusOr<std::string> found = Call({HONE_OPEN_GPU, device_.gpu, 0, 0, 0}, {}, kOpenSeconds);
  if (absl::IsCancelled(found.status()) || absl::IsInvalidArgument(found.status()))
    return found.status();
  if (!found.ok()) return Failure("{}", Message(found.status()));
  found->copy(reinterpret_cast<char*>(&gpu_), sizeof gpu_);
  return OkStatus();
}

Status Runner::Start() {
  constexpr double kLaunchSeconds = 60;
  Status status = Launch({MonotonicSeconds() + kLaunchSeconds, cancelled_});
  if (status.ok()) return device_.api == Api::kCpu ? status : OpenGpu();
  Stop();
  if (absl::IsCancelled(status) || absl::IsInvalidArgument(status)) return status;
  return Failure("the runner did not start{}: {}",
                 device_.launcher.empty()
                     ? " (is TMPDIR mounted noexec?)"
                     : fmt::format(" through '{}' (does --cross-compiler fit the device?)",
                                   fmt::join(device_.launcher, " ")),
                 Message(status));
}

StatusOr<double> Runner::Pace() {
  HONE_ASSIGN_OR_RETURN(const std::string reply, Call({HONE_PACE, 0, 0, 0, 0}, {}));
  double seconds = 0;
  reply.copy(reinterpret_cast<char*>(&seconds), sizeof seconds);
  return seconds;
}

StatusOr<std::string> Runner::ReadReply(const Deadline& deadline) {
  constexpr int64_t kMaxReplyBytes = int64_t{1} << 35;
  hone_reply reply = {};
  HONE_RETURN_IF_ERROR(process_->Read({reinterpret_cast<char*>(&reply), sizeof reply}, deadline));
  if (reply.payload_bytes < 0 || reply.payload_bytes > kMaxReplyBytes) {
    return absl::AbortedError("sent a garbled reply");
  }
  std::string payload(reply.payload_bytes, '\0');
  HONE_RETURN_IF_ERROR(process_->Read(payload, deadline));
  switch (reply.failed) {
    case HONE_OK:
      return payload;
    case HONE_BAD_ARGUMENT:
      return BadInput("{}", payload);
    case HONE_BAD_DATA:
      return absl::OutOfRangeError(payload);
    case HONE_UNSUPPORTED_GPU:
      return absl::FailedPreconditionError(payload);
    case HONE_GPU_FAILED:
      return absl::AbortedError(payload);
    default:
      return Failure("the runner: {}", payload);
  }
}

StatusOr<std::string> Runner::Call(hone_request request, std::string_view payload, double timeout) {
  HONE_CHECK(running());
  if (timeout == 0) {
    const auto megabytes = static_cast<double>(request.bytes + std::ssize(payload)) / 1e6;
    timeout = device_.launcher.empty() ? 5 + megabytes / 10 : 30 + 4 * megabytes;
  }
  const Deadline deadline = {MonotonicSeconds() + timeout, cancelled_};
  request.payload_bytes = std::ssize(payload);
  Status sent = process_->Write(BytesOf(request), deadline);
  if (sent.ok()) sent = process_->Write(payload, deadline);
  StatusOr<std::string> reply = sent.ok() ? ReadReply(deadline) : sent;
  if (!reply.ok()) process_.reset();
  return reply;
}

Status Runner::Load(std::string_view library, bool keep_others) {
  return Call({HONE_LOAD, keep_others ? 1 : 0, 0, 0, 0}, library).status();
}

Status Runner::Allocate(int buffer, int64_t bytes) {
  return Call({HONE_ALLOCATE, buffer, 0, bytes, 0}, {}).status();
}

Status Runner::Upload(int buffer, std::string_view bytes) {
  HONE_RETURN_IF_ERROR(Allocate(buffer, std::ssize(bytes)));
  return Write(buffer, 0, bytes);
}

Status Runner::Write(int buffer, int64_t offset, std::string_view bytes) {
  return Call({HONE_WRITE, buffer, offset, 0, 0}, bytes).status();
}

Status Runner::Fill(int buffer, int64_t offset, int64_t bytes, uint32_t word) {
  return Call({HONE_FILL, buffer, offset, bytes, 0}, BytesOf(word)).status();
}

StatusOr<std::string> Runner::Read(int buffer, int64_t offset, int64_t bytes) {
  return Call({HONE_READ, buffer, offset, bytes, 0}, {});
}

StatusOr<std::vector<double>> Runner::Run(const std::string& module, hone_run_request request,
                                          const std::vector<hone_binding>& bindings,
                                          double timeout) {
  (module + "_module").copy(request.symbol, sizeof request.symbol - 1);
  request.alarm_seconds = static_cast<int64_t>(std::min(2 * timeout + 10, 1e6));
  std::string payload(BytesOf(request));
  for (const hone_binding& binding : bindings) payload += BytesOf(binding);
  return ArrayIn<double>(Call({HONE_RUN, 0, 0, 0, 0}, payload, timeout));
}

StatusOr<std::vector<int64_t>> Runner::OutputSizes() {
  return ArrayIn<int64_t>(Call({HONE_SIZES, 0, 0, 0, 0}, {}));
}

Status Runner::RunOnce(const std::string& module, int threads,
                       const std::vector<hone_binding>& bindings, double timeout) {
  return Run(module, {{}, threads, 1, 0, 0, 0, 1, 1, 0}, bindings, timeout).status();
}

StatusOr<std::vector<double>> Runner::Time(const std::string& module, int threads,
                                           const std::vector<hone_binding>& bindings,
                                           const Timing& timing, double timeout) {
  return Run(module,
             {{},
              threads,
              0,
              timing.profile ? 1 : 0,
              timing.warm_up_seconds,
              timing.min_seconds,
              timing.min_runs,
              timing.max_runs,
              0},
             bindings, timeout);
}

}  // namespace hone
