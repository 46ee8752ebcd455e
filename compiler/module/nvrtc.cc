#include "compiler/module/nvrtc.h"

#include <array>

#include "base/ids.h"
#include "base/numbers.h"
#include "compiler/module/embedded_sources.h"

namespace hone {
namespace {

constexpr double kPatienceSeconds = 120;
constexpr size_t kMostRemembered = 2048;

using Header = std::array<int64_t, 2>;

StatusOr<std::pair<int64_t, std::string>> ReadReply(Process& helper, const Deadline& deadline) {
  constexpr int64_t kMostBytes = int64_t{1} << 30;
  Header header = {};
  HONE_RETURN_IF_ERROR(helper.Read({reinterpret_cast<char*>(&header), sizeof header}, deadline));
  if (header[1] < 0 || header[1] > kMostBytes) return absl::AbortedError("sent a garbled reply");
  std::string data(header[1], '\0');
  HONE_RETURN_IF_ERROR(helper.Read(data, deadline));
  return std::pair(header[0], std::move(data));
}

}  // namespace

StatusOr<std::unique_ptr<Nvrtc>> Nvrtc::Create() {
  HONE_ASSIGN_OR_RETURN(Toolchain host, Toolchain::Create());
  std::unique_ptr<Nvrtc> nvrtc(new Nvrtc(std::move(host)));
  HONE_ASSIGN_OR_RETURN(
      nvrtc->program_,
      nvrtc->host_.BuildProgram({{"helper.c", std::string(NvrtcSources().begin()->second)}},
                                {MonotonicSeconds() + kPatienceSeconds}, std::nullopt));
  std::unique_ptr<Process> helper;
  HONE_ASSIGN_OR_RETURN(nvrtc->version_, nvrtc->Launch(helper));
  for (int count = 0; count < nvrtc->host_.jobs(); ++count)
    nvrtc->threads_.emplace_back(std::bind_front(&Nvrtc::Serve, nvrtc.get()));
  return nvrtc;
}

Nvrtc::~Nvrtc() {
  DropQueue();
  ending_ = true;
}

StatusOr<int> Nvrtc::Launch(std::unique_ptr<Process>& helper) const {
  HONE_ASSIGN_OR_RETURN(helper, Process::Start({program_}, {}, /*merge_errors=*/false));
  const auto hello = ReadReply(*helper, {MonotonicSeconds() + kPatienceSeconds, &ending_});
  if (hello.ok() && hello->first > 0) return static_cast<int>(hello->first);
  return Failure(
      "CUDA kernels need NVRTC: {}. Install CUDA's toolkit, or name the library with HONE_NVRTC",
      hello.ok() ? hello->second : Message(hello.status()));
}

StatusOr<std::string> Nvrtc::Compile(std::unique_ptr<Process>& helper,
                                     const std::string& message) const {
  constexpr size_t kMostLogBytes = 2000;
  if (!helper) HONE_RETURN_IF_ERROR(Launch(helper).status());
  const Deadline deadline = {MonotonicSeconds() + kPatienceSeconds, &ending_};
  HONE_RETURN_IF_ERROR(helper->Write(message, deadline));
  HONE_ASSIGN_OR_RETURN(auto reply, ReadReply(*helper, deadline));
  if (reply.first != 0) return absl::AbortedError(reply.second.substr(0, kMostLogBytes));
  return std::move(reply.second);
}

void Nvrtc::Serve(const std::stop_token& stop) {
  constexpr std::chrono::seconds kIdle(10);
  std::unique_ptr<Process> helper;
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    if (!wake_.wait_for(lock, stop, kIdle, [&] { return !queue_.empty(); })) {
      lock.unlock();
      helper.reset();
      continue;
    }
    Request request = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    StatusOr<std::string> cubin = Compile(helper, request.message);
    if (!cubin.ok()) {
      helper.reset();
      cubin = Annotate(cubin.status(), "NVRTC");
      lock.lock();
      known_.erase(request.key);
    }
    request.cubin.set_value(std::move(cubin));
  }
}

Nvrtc::Cubin Nvrtc::Start(const SourceFile& source) {
  std::string text;
  for (const std::string& flag : source.flags) text += flag + '\0';
  text += source.text + '\0';
  const std::string key = Fingerprint(text);
  const std::scoped_lock lock(mutex_);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  if (ages_.size() >= kMostRemembered) {
    known_.erase(ages_.front());
    ages_.pop_front();
  }
  ages_.push_back(key);
  const Header header = {std::ssize(source.flags), std::ssize(text)};
  queue_.push_back(
      {key, std::string(reinterpret_cast<const char*>(&header), sizeof header) + text, {}});
  wake_.notify_one();
  return known_[key] = queue_.back().cubin.get_future();
}

bool Nvrtc::IsDone(const Cubin& cubin) {
  return cubin.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

StatusOr<std::string> Nvrtc::Await(const Cubin& cubin, const Deadline& deadline) {
  while (cubin.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready)
    HONE_RETURN_IF_ERROR(deadline.Check());
  return cubin.get();
}

void Nvrtc::DropQueue() {
  const std::scoped_lock lock(mutex_);
  for (Request& request : queue_) {
    known_.erase(request.key);
    request.cubin.set_value(absl::CancelledError("cancelled"));
  }
  queue_.clear();
}

}  // namespace hone
