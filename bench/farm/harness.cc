#include "bench/farm/harness.h"

#include <unistd.h>

#include <fstream>

#include "base/ids.h"
#include "base/numbers.h"
#include "bench/farm/synthetic_device.h"
#include "compiler/wire/wire.h"
#include "db/server_state.h"
#include "net/access_file.h"
#include "server/server.h"

namespace hone {

void Require(const Status& status) {
  if (!status.ok()) throw std::runtime_error(Message(status));
}

void SleepFor(double seconds) { usleep(static_cast<useconds_t>(1e6 * std::max(0.0, seconds))); }

Path SiblingProgram(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

Footprint FootprintOf(pid_t process) {
  const Path folder = fmt::format("/proc/{}", process);
  Footprint footprint = {0, 0,
                         std::distance(std::filesystem::directory_iterator(folder / "fd"), {})};
  std::ifstream status(folder / "status");
  for (std::string word; status >> word;) {
    if (word == "VmRSS:") status >> footprint.megabytes;
    if (word == "VmHWM:") status >> footprint.peak_megabytes;
  }
  return {footprint.megabytes / 1024, footprint.peak_megabytes / 1024, footprint.descriptors};
}

BenchServer::BenchServer(std::string lease_timeout) : lease_timeout_(std::move(lease_timeout)) {
  std::filesystem::create_directory(state());
}

void BenchServer::Start() {
  process_.reset();
  process_ = Require(Process::Start(
      {"sh", "-c",
       R"(exec "$0" serve --state state --listen "$1" --lease-timeout "$2" 2>>server.log)",
       SiblingProgram("hone"), address_, lease_timeout_},
      folder(), /*merge_errors=*/true));
  char first = 0;
  Require(process_->Read({&first, 1}, {MonotonicSeconds() + 60}));
  address_ = Require(ReadAccessFile(Server::AdminAccess(state()))).address();
}

Client BenchServer::Admin() const { return Require(Client::Open(Server::AdminAccess(state()))); }

Path BenchServer::InviteWorkers() const {
  proto::Invitation invitation;
  invitation.set_name("workers");
  invitation.set_role(proto::WORKER);
  Path path = folder() / "workers.access";
  Require(WriteAccessFile(path, Require(Admin().Call(&proto::Access::Stub::Invite, invitation))));
  return path;
}

Program RandomModel(std::mt19937& random, int convs, int scale) {
  const auto side = static_cast<int64_t>(4 + random() % 8) * scale;
  Graph graph;
  int64_t channels = 3;
  ValueId x = graph.inputs.emplace_back(
      graph.AddValue({"x", {DType::kFloat32, {1, channels, side, side}}}));
  for (int layer = 0; layer < convs; ++layer) {
    const int64_t kernel = layer % 3 == 1 ? 3 : 1;
    const Window window = {side, kernel, 1, 1, kernel / 2, kernel / 2};
    const auto filters = static_cast<int64_t>(8 + random() % 56) * scale;
    const Conv conv = {1, std::exchange(channels, filters), filters, 1, window, window};
    const ValueId weights = graph.AddConstant("w", Tensor::Random(conv.weight_shape(), layer));
    x = graph.AddNode("conv", Compute{{Stage{conv, Formula::Input(0), 1}}}, {x, weights},
                      {DType::kFloat32, OutputImage(conv)});
  }
  graph.outputs = {{"y", x}};
  return Lower(graph);
}

proto::JobRequest JobFor(const Program& program, int trials) {
  proto::JobRequest request;
  request.set_id(NewId());
  *request.mutable_program() = ToProto(program);
  request.set_max_trials(trials);
  return request;
}

Status KeepJobsComing(Client& client, int active, const std::function<proto::JobRequest()>& make) {
  HONE_ASSIGN_OR_RETURN(const proto::JobList list,
                        client.Call(&proto::Jobs::Stub::List, proto::Nothing()));
  for (const proto::Progress& job : list.jobs()) {
    if (job.state() == proto::Progress::FAILED)
      return absl::InternalError("a job failed: " + job.error());
    active -= HasEnded(job) ? 0 : 1;
  }
  for (; active > 0; --active)
    HONE_RETURN_IF_ERROR(client.Call(&proto::Jobs::Stub::Submit, make()).status());
  return OkStatus();
}

void SyntheticWorker::Run(const std::atomic<bool>& stop) const {
  Client client = Require(Client::Open(access));
  proto::WorkerState state;
  *state.mutable_info() = SyntheticDevice::Info(NewId());
  Backoff backoff(0.5);
  while (!stop) {
    const StatusOr<proto::Assignment> reply = client.Call(&proto::Farm::Stub::Sync, state, 30);
    if (!reply.ok()) {
      SleepFor(backoff.Next());
      continue;
    }
    if (reply->result_stored() && stored) stored(state.result());
    state.clear_result();
    if (!reply->has_lease()) {
      SleepFor(reply->wait_seconds());
      continue;
    }
    const proto::Lease& lease = reply->lease();
    const double from = MonotonicSeconds();
    const double to = from + seconds_per_trial * std::max(lease.trials().candidates_size(),
                                                          4 * lease.models().variants_size());
    state.set_running(lease.id());
    while (MonotonicSeconds() + reply->wait_seconds() < to && !stop) {
      SleepFor(reply->wait_seconds());
      client.Call(&proto::Farm::Stub::Sync, state, 30).IgnoreError();
    }
    SleepFor(to - MonotonicSeconds());
    if (worked) worked(from, to);
    state.clear_running();
    *state.mutable_result() = SyntheticDevice().Execute(lease);
  }
}

}  // namespace hone
