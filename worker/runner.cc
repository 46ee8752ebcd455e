#include "worker/runner.h"

#include <cstring>
#include <map>

#include "base/numbers.h"

namespace hone {

// The files of worker/runner. The build generates the definition.
const std::map<std::string, std::string_view>&
RunnerSources();  // NOLINT(misc-use-internal-linkage)

namespace {

// For requests that run no candidate.
constexpr double kTransferSeconds = 120;

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

StatusOr<Runner> Runner::Build(Toolchain& toolchain, const std::atomic<bool>* cancelled) {
  HONE_RETURN_IF_ERROR(
      WriteFile(toolchain.folder() / "protocol.h", RunnerSources().at("worker/runner/protocol.h")));
  const SourceFile source = {
      "runner.c", std::string(RunnerSources().at("worker/runner/runner.c")), {"-O1"}};
  HONE_ASSIGN_OR_RETURN(
      Path program,
      toolchain.BuildProgram({source}, {MonotonicSeconds() + kTransferSeconds, cancelled}));
  return Runner(std::move(program), cancelled);
}

Status Runner::Start() {
  HONE_ASSIGN_OR_RETURN(process_,
                        Process::Start({program_}, program_.parent_path(), /*merge_errors=*/false));
  const StatusOr<std::string> hello =
      ReadReply({MonotonicSeconds() + kTransferSeconds, cancelled_});
  if (hello.ok() && *hello == BytesOf(int64_t{HONE_RUNNER_VERSION})) return OkStatus();
  process_.reset();
  if (absl::IsCancelled(hello.status())) return hello.status();
  return Failure("the runner did not start: {}",
                 hello.ok() ? "it has another version" : Message(hello.status()));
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
  if (reply.failed != 0) return Failure("the runner: {}", payload);
  return payload;
}

StatusOr<std::string> Runner::Call(hone_request request, std::string_view payload, double timeout) {
  HONE_CHECK(running());
  const Deadline deadline = {MonotonicSeconds() + timeout, cancelled_};
  request.payload_bytes = std::ssize(payload);
  Status sent = process_->Write(BytesOf(request), deadline);
  if (sent.ok()) sent = process_->Write(payload, deadline);
  StatusOr<std::string> reply = sent.ok() ? ReadReply(deadline) : sent;
  if (!reply.ok()) process_.reset();
  return reply;
}

Status Runner::Load(std::string_view library) {
  return Call({HONE_LOAD, 0, 0, 0, 0}, library, kTransferSeconds).status();
}

Status Runner::Allocate(int buffer, int64_t bytes) {
  return Call({HONE_ALLOCATE, buffer, 0, bytes, 0}, {}, kTransferSeconds).status();
}

Status Runner::Upload(int buffer, std::string_view bytes) {
  HONE_RETURN_IF_ERROR(Allocate(buffer, std::ssize(bytes)));
  return Write(buffer, 0, bytes);
}

Status Runner::Write(int buffer, int64_t offset, std::string_view bytes) {
  return Call({HONE_WRITE, buffer, offset, 0, 0}, bytes, kTransferSeconds).status();
}

Status Runner::Fill(int buffer, int64_t offset, int64_t bytes, uint32_t word) {
  return Call({HONE_FILL, buffer, offset, bytes, 0}, BytesOf(word), kTransferSeconds).status();
}

StatusOr<std::string> Runner::Read(int buffer, int64_t offset, int64_t bytes) {
  return Call({HONE_READ, buffer, offset, bytes, 0}, {}, kTransferSeconds);
}

StatusOr<std::vector<double>> Runner::Run(const std::string& module, hone_run_request request,
                                          const std::vector<hone_binding>& bindings,
                                          double timeout) {
  (module + "_module").copy(request.symbol, sizeof request.symbol - 1);
  std::string payload(BytesOf(request));
  for (const hone_binding& binding : bindings) payload += BytesOf(binding);
  HONE_ASSIGN_OR_RETURN(const std::string reply, Call({HONE_RUN, 0, 0, 0, 0}, payload, timeout));
  std::vector<double> times(reply.size() / sizeof(double));
  reply.copy(reinterpret_cast<char*>(times.data()), times.size() * sizeof(double));
  return times;
}

Status Runner::RunOnce(const std::string& module, int threads,
                       const std::vector<hone_binding>& bindings, double timeout) {
  return Run(module, {{}, threads, 1, 0, 0, 0, 1, 1}, bindings, timeout).status();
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
              timing.max_runs},
             bindings, timeout);
}

}  // namespace hone
