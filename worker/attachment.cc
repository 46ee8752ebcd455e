#include "worker/attachment.h"

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/numbers.h"
#include "base/text.h"

namespace hone {
namespace {

constexpr double kCallSeconds = 10;
constexpr double kLongestBackoff = 10;
constexpr double kLongestRetest = 60;
constexpr double kRestAfterSeconds = 3;
// How long a draining worker goes on trying to hand in its last result.
constexpr double kFarewellSeconds = 15;

Status FetchData(Client client, const proto::FetchRequest& request,
                 std::vector<std::string>& buffers) {
  proto::Farm::Stub farm(client.channel());
  const auto context = client.Context();
  const auto reader = farm.Fetch(context.get(), request);
  proto::Chunk chunk;
  std::string_view data;
  for (std::string& buffer : buffers) {
    for (size_t done = 0; done < buffer.size();) {
      if (data.empty()) {
        if (!reader->Read(&chunk))
          return Failure("the model's data ended early: {}", reader->Finish().error_message());
        data = chunk.data();
      }
      const size_t count = data.copy(&buffer[done], buffer.size() - done);
      data.remove_prefix(count);
      done += count;
    }
  }
  context->TryCancel();
  reader->Finish();
  return OkStatus();
}

class Attachment {
 public:
  Attachment(Worker& worker, Client& client, const std::atomic<bool>& drain)
      : worker_(worker), client_(client), drain_(drain) {
    *state_.mutable_info() = worker.info();
  }

  Status Run() {
    while (true) {
      state_.set_draining(drain_);
      const StatusOr<proto::Assignment> reply = Sync();
      if (!reply.ok()) {
        HONE_RETURN_IF_ERROR(AwaitServer(reply.status()));
        if (drain_ && !state_.has_result()) return OkStatus();
        continue;
      }
      Report(fmt::format("attached to {} as '{}': {}{}", client_.address(), state_.info().key(),
                         state_.info().device_class().key(),
                         state_.info().device_class().has_gpu()
                             ? ""
                             : ", " + Count(state_.info().threads(), "thread")));
      was_attached_ = true;
      backoff_.Reset();
      state_.clear_result();
      if (state_.draining()) return OkStatus();
      if (reply->has_lease()) {
        Work(reply->lease(), reply->wait_seconds());
      } else {
        Idle(reply->wait_seconds());
      }
    }
  }

 private:
  // A run's outputs may take long to send, so they get time by size, and heartbeats meanwhile.
  StatusOr<proto::Assignment> Sync() {
    constexpr double kSlowestBytesPerSecond = 20e3;
    const double seconds =
        static_cast<double>(state_.result().ByteSizeLong()) / kSlowestBytesPerSecond;
    if (seconds < 1 || !client_.remote())
      return client_.Call(&proto::Farm::Stub::Sync, state_, kCallSeconds);
    const std::string lease = state_.result().lease();
    HONE_ASSIGN_OR_RETURN(const proto::Assignment standing,
                          client_.Call(&proto::Farm::Stub::Sync, Heartbeat(lease), kCallSeconds));
    if (standing.current() != lease) state_.clear_result();
    const std::jthread heart([&, client = client_.Another()](const std::stop_token& stop) mutable {
      SendHeartbeats(stop, client, lease, standing.wait_seconds());
    });
    return client_.Call(&proto::Farm::Stub::Sync, state_, kCallSeconds + seconds);
  }

  proto::WorkerState Heartbeat(const std::string& lease) const {
    proto::WorkerState state;
    *state.mutable_info() = worker_.info();
    state.set_running(lease);
    state.set_draining(drain_);
    return state;
  }

  // Says each piece of news once.
  void Report(const std::string& news) {
    if (client_.remote() && news != std::exchange(last_news_, news)) Notice(news);
  }

  Status AwaitServer(const Status& status) {
    // Once the server has been seen, a stranger at its address may be a passing thing.
    const bool stranger = was_attached_ && Message(status).starts_with("wrong certificate");
    if (!client_.remote() || !(IsTransient(status) || stranger)) return status;
    Report(Message(status) + "; trying again");
    if (state_.draining()) {
      if (farewell_ends_ == 0) farewell_ends_ = MonotonicSeconds() + kFarewellSeconds;
      if (state_.has_result() && MonotonicSeconds() > farewell_ends_)
        return Annotate(status, "the last result was not handed in");
    }
    RestIfLongIdle();
    Deadline{MonotonicSeconds() + backoff_.Next(), state_.draining() ? nullptr : &drain_}.Sleep();
    return OkStatus();
  }

  void RestIfLongIdle() {
    if (rested_ || MonotonicSeconds() < last_worked_ + kRestAfterSeconds) return;
    worker_.Rest();
    rested_ = true;
  }

  void Idle(double seconds) {
    if (!state_.fault().empty() && MonotonicSeconds() > retest_at_) {
      worker_.cancelled() = false;
      SetFault(Message(worker_.SelfTest()));
      rested_ = false;
    }
    RestIfLongIdle();
    Deadline{MonotonicSeconds() + seconds, &drain_}.Sleep();
  }

  void SetFault(const std::string& fault) {
    if (client_.remote() && fault != state_.fault())
      Notice(fault.empty() ? "the self-test passes again" : fault);
    state_.set_fault(fault);
    if (fault.empty()) retests_.Reset();
    retest_at_ = MonotonicSeconds() + retests_.Next();
  }

  void SendHeartbeats(const std::stop_token& stop, Client& client, const std::string& lease,
                      double seconds) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (!never.wait_for(lock, stop, std::chrono::duration<double>(seconds),
                           [&] { return stop.stop_requested(); })) {
      const StatusOr<proto::Assignment> reply =
          client.Call(&proto::Farm::Stub::Sync, Heartbeat(lease), kCallSeconds);
      // Through a break in the connection the work goes on, since the lease may outlast it.
      if (reply.ok() ? reply->current() != lease : !IsTransient(reply.status()))
        worker_.cancelled() = true;
    }
  }

  void Work(const proto::Lease& lease, double heartbeat_seconds) {
    // A server in this process stops its worker by setting both flags.
    worker_.cancelled() = false;
    if (drain_) return;
    proto::FetchRequest request;
    request.set_worker(state_.info().id());
    request.set_lease(lease.id());
    const DataSource fetch = [&, client = client_.Another()](std::vector<std::string>& buffers) {
      return FetchData(client, request, buffers);
    };
    std::jthread heart([&](const std::stop_token& stop) {
      SendHeartbeats(stop, client_, lease.id(), heartbeat_seconds);
    });
    proto::LeaseResult result = worker_.Execute(lease, fetch);
    heart = {};
    last_worked_ = MonotonicSeconds();
    rested_ = false;
    if (worker_.cancelled()) return;
    if (!lease.has_run()) SetFault(result.error());
    *state_.mutable_result() = std::move(result);
  }

  Worker& worker_;
  Client& client_;
  const std::atomic<bool>& drain_;
  proto::WorkerState state_;
  Backoff backoff_{kLongestBackoff};
  Backoff retests_{kLongestRetest};
  std::string last_news_;
  bool was_attached_ = false;
  bool rested_ = false;
  double last_worked_ = 0;
  double retest_at_ = 0;
  double farewell_ends_ = 0;
};

}  // namespace

Status Attach(Worker& worker, Client& client, const std::atomic<bool>& drain) {
  return Attachment(worker, client, drain).Run();
}

}  // namespace hone
