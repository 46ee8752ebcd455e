#include "server/services.h"

#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "base/version.h"
#include "compiler/wire/wire.h"
#include "db/export.h"
#include "net/client.h"
#include "server/query.h"

namespace hone {
namespace {

using grpc::ServerContext;
using Pass = Gate::Pass;
using Metadata = std::multimap<grpc::string_ref, grpc::string_ref>;

std::string ValueOf(const Metadata& metadata, const char* key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? "" : std::string(found->second.data(), found->second.size());
}

std::string CredentialOf(const Metadata& metadata) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string value = ValueOf(metadata, "authorization");
  return value.starts_with(kScheme) ? value.substr(kScheme.size()) : "";
}

class Doorman final : public grpc::AuthMetadataProcessor {
 public:
  explicit Doorman(Gate& gate) : gate_(gate) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext* /*context*/,
                       OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) override {
    if (ValueOf(metadata, ":path") == "/grpc.health.v1.Health/Check") return grpc::Status::OK;
    return ToRpc(gate_.Authenticate(CredentialOf(metadata)));
  }

 private:
  Gate& gate_;
};

template <typename Service>
class Guarded : public Service {
 public:
  explicit Guarded(const Backend& backend) : backend_(backend) {}

 protected:
  const Backend& backend() const { return backend_; }
  Coordinator& coordinator() const { return backend_.coordinator; }

  grpc::Status Serve(const ServerContext* context, proto::Role needed,
                     const std::function<Status(const Pass&)>& body) const {
    const std::string version = ValueOf(context->client_metadata(), "hone-protocol");
    if (!version.empty() && version != kProtocolVersion) {
      return {
          grpc::FAILED_PRECONDITION,
          fmt::format(
              "version mismatch: the server is hone {}, with protocol {}; install the same release",
              kVersion, kProtocolVersion)};
    }
    if (backend_.gate == nullptr) return ToRpc(body({}));
    const StatusOr<Pass> pass =
        backend_.gate->Admit(CredentialOf(context->client_metadata()), needed);
    return ToRpc(pass.ok() ? body(*pass) : pass.status());
  }

  // `body` returns a StatusOr<Reply>.
  template <typename Reply, typename Body>
  grpc::Status Answer(const ServerContext* context, proto::Role needed, Reply* reply,
                      Body body) const {
    return Serve(context, needed, [&](const Pass& pass) -> Status {
      HONE_ASSIGN_OR_RETURN(*reply, StatusOr<Reply>(body(pass)));
      return OkStatus();
    });
  }

 private:
  const Backend& backend_;
};

// How many bytes of data the run needs.
StatusOr<int64_t> CheckRunHeader(const proto::RunPart::Header& header) {
  constexpr int64_t kMaxDataBytes = int64_t{2} << 30;
  constexpr int64_t kMaxOutputBytes = int64_t{48} << 20;
  constexpr int kMaxTimedRuns = 100000;
  constexpr int kMaxProfiledRuns = 1000;
  HONE_RETURN_IF_ERROR(FromProto(header.setting()).status());
  HONE_ASSIGN_OR_RETURN(const Program program, FromProto(header.work().program()));
  int64_t data = 0;
  int64_t outputs = 0;
  for (const Buffer& buffer : program.buffers) data += buffer.given() ? buffer.bytes : 0;
  for (const Port& port : program.outputs) outputs += port.type.bytes();
  if (data > kMaxDataBytes || outputs > kMaxOutputBytes ||
      header.work().timed_runs() > kMaxTimedRuns ||
      header.work().profiled_runs() > kMaxProfiledRuns) {
    return BadInput(
        "a remote run is limited to 2 GiB of weights and inputs, 48 MiB of outputs and {} timed "
        "runs",
        kMaxTimedRuns);
  }
  return data;
}

class JobsService final : public Guarded<proto::Jobs::Service> {
 public:
  using Guarded::Guarded;

  grpc::Status Submit(ServerContext* context, const proto::JobRequest* request,
                      proto::Progress* reply) override {
    return Answer(context, proto::USER, reply, [&](const Pass& pass) {
      return coordinator().Submit(*request, pass.identity().name());
    });
  }

  grpc::Status Watch(ServerContext* context, const proto::JobId* request,
                     grpc::ServerWriter<proto::Progress>* writer) override {
    constexpr double kWaitSeconds = 0.5;
    constexpr std::chrono::milliseconds kLeastGap(50);
    return Serve(context, proto::VIEWER, [&](const Pass& pass) -> Status {
      for (int64_t version = -1; !context->IsCancelled(); std::this_thread::sleep_for(kLeastGap)) {
        HONE_ASSIGN_OR_RETURN(const proto::Progress progress,
                              coordinator().Await(request->id(), version, kWaitSeconds));
        HONE_RETURN_IF_ERROR(pass.Check());
        if (!writer->Write(progress) || HasEnded(progress)) break;
      }
      return OkStatus();
    });
  }

  grpc::Status Cancel(ServerContext* context, const proto::JobId* request,
                      proto::Progress* reply) override {
    return Answer(context, proto::USER, reply, [&](const Pass& pass) {
      return coordinator().Cancel(request->id(), pass.identity());
    });
  }

  grpc::Status List(ServerContext* context, const proto::Nothing* /*request*/,
                    proto::JobList* reply) override {
    return Answer(context, proto::VIEWER, reply, [&](const Pass&) { return coordinator().Jobs(); });
  }

  grpc::Status Run(ServerContext* context, grpc::ServerReader<proto::RunPart>* reader,
                   proto::RunResult* reply) override {
    return Answer(context, proto::USER, reply, [&](const Pass& pass) -> StatusOr<proto::RunResult> {
      HONE_ASSIGN_OR_RETURN(const std::shared_ptr<RemoteRun> run, Receive(*reader, pass));
      return coordinator().Run(run, [&] { return !context->IsCancelled() && pass.Check().ok(); });
    });
  }

 private:
  StatusOr<std::shared_ptr<RemoteRun>> Receive(grpc::ServerReader<proto::RunPart>& reader,
                                               const Pass& pass) const {
    // The log shares the disk.
    constexpr int64_t kReserveBytes = int64_t{64} << 20;
    proto::RunPart part;
    if (!reader.Read(&part)) return BadInput("the run has no header");
    HONE_ASSIGN_OR_RETURN(int64_t missing, CheckRunHeader(part.header()));
    HONE_RETURN_IF_ERROR(coordinator().CheckCanRun(part.header()));
    const Path folder = std::filesystem::absolute(backend().log).parent_path();
    auto run = std::make_shared<RemoteRun>(RemoteRun{
        part.header(), Descriptor(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600))});
    if (!run->data.valid() || posix_fallocate(run->data.get(), 0, missing + kReserveBytes) != 0 ||
        ftruncate(run->data.get(), missing) != 0) {
      return absl::ResourceExhaustedError("the server has no room on its disk for the model");
    }
    do {
      missing -= std::ssize(part.data());
      if (missing < 0) break;
      HONE_RETURN_IF_ERROR(pass.Check());
      HONE_RETURN_IF_ERROR(WriteAll(run->data.get(), part.data()));
    } while (reader.Read(&part));
    if (missing != 0)
      return BadInput("the run's data does not have the size that its program needs");
    return run;
  }
};

class FarmService final : public Guarded<proto::Farm::Service> {
 public:
  using Guarded::Guarded;

  grpc::Status Sync(ServerContext* context, const proto::WorkerState* request,
                    proto::Assignment* reply) override {
    return Answer(context, proto::WORKER, reply, [&](const Pass& pass) {
      return coordinator().Sync(pass.identity().name(), *request);
    });
  }

  grpc::Status Fetch(ServerContext* context, const proto::FetchRequest* request,
                     grpc::ServerWriter<proto::Chunk>* writer) override {
    return Serve(context, proto::WORKER, [&](const Pass& pass) -> Status {
      HONE_ASSIGN_OR_RETURN(const std::shared_ptr<RemoteRun> run,
                            coordinator().FindRun(pass.identity().name(), *request));
      proto::Chunk chunk;
      for (int64_t offset = 0;; offset += kChunkBytes) {
        HONE_RETURN_IF_ERROR(pass.Check());
        HONE_ASSIGN_OR_RETURN(*chunk.mutable_data(),
                              ReadFile(PathOf(run->data), offset, kChunkBytes));
        if (chunk.data().empty() || !writer->Write(chunk)) return OkStatus();
      }
    });
  }

  grpc::Status Devices(ServerContext* context, const proto::Nothing* /*request*/,
                       proto::DeviceList* reply) override {
    return Answer(context, proto::VIEWER, reply,
                  [&](const Pass&) { return coordinator().Devices(); });
  }
};

// Queries have connections of their own, so that they neither wait for results nor hold them up.
class RecordsService final : public Guarded<proto::Records::Service> {
 public:
  using Guarded::Guarded;

  grpc::Status Best(ServerContext* context, const proto::BestRequest* request,
                    proto::BestReply* reply) override {
    return Answer(context, proto::VIEWER, reply, [&](const Pass&) -> StatusOr<proto::BestReply> {
      HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Log> log, Borrow());
      if (!request->has_job())
        return FindBest(*log, *request,
                        [&](const std::string& device) { return coordinator().Attached(device); });
      HONE_ASSIGN_OR_RETURN(const proto::JobRequest job, FindJob(request->job()));
      proto::BestRequest resolved;
      *resolved.mutable_program() = job.program();
      *resolved.mutable_fallback() = job.setting();
      resolved.mutable_placement()->set_cold_weights(job.setting().cold_weights());
      return FindBest(*log, resolved);
    });
  }

  grpc::Status Export(ServerContext* context, const proto::ExportRequest* request,
                      proto::Selection* reply) override {
    return Answer(context, proto::VIEWER, reply, [&](const Pass&) -> StatusOr<proto::Selection> {
      HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Log> log, Borrow());
      if (request->job().empty()) return SelectForExport(*log, request->placement());
      HONE_ASSIGN_OR_RETURN(const proto::JobRequest job, FindJob(request->job()));
      return SelectForExport(*log, {}, &job);
    });
  }

  grpc::Status Import(ServerContext* context, const proto::Selection* request,
                      proto::Nothing* /*reply*/) override {
    return Serve(context, proto::USER, [&](const Pass&) -> Status {
      HONE_RETURN_IF_ERROR(CheckSelection(*request));
      HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Log> log, Borrow());
      return log->Import(*request);
    });
  }

 private:
  StatusOr<proto::JobRequest> FindJob(const std::string& id) const {
    HONE_ASSIGN_OR_RETURN(std::optional<ServerState::StoredJob> job, backend().state.FindJob(id));
    if (!job) return BadInput("there is no job '{}'; `hone jobs` lists them", id.substr(0, 64));
    if (!job->request.has_setting())
      return BadInput("job {} has not met a worker, so it has no records", id);
    return std::move(job->request);
  }

  StatusOr<std::shared_ptr<Log>> Borrow() {
    constexpr size_t kMostIdle = 4;
    std::unique_ptr<Log> log;
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      log = std::move(idle_.back());
      idle_.pop_back();
    }
    if (!log) {
      HONE_ASSIGN_OR_RETURN(Log opened, Log::Open(backend().log, /*create=*/false));
      log = std::make_unique<Log>(std::move(opened));
    }
    return std::shared_ptr<Log>(log.release(), [this](Log* done) {
      std::unique_ptr<Log> owned(done);
      if (const std::scoped_lock lock(mutex_); idle_.size() < kMostIdle)
        idle_.push_back(std::move(owned));
    });
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Log>> idle_;
};

class AccessService final : public Guarded<proto::Access::Service> {
 public:
  using Guarded::Guarded;

  grpc::Status WhoAmI(ServerContext* context, const proto::Nothing* /*request*/,
                      proto::Identity* reply) override {
    return Answer(context, proto::ROLE_UNSPECIFIED, reply, [&](const Pass& pass) {
      proto::Identity identity = pass.identity();
      identity.set_server_version(kVersion);
      identity.set_generator_version(kGeneratorVersion);
      return identity;
    });
  }

  grpc::Status Invite(ServerContext* context, const proto::Invitation* request,
                      proto::AccessFile* reply) override {
    return Answer(context, proto::ADMIN, reply, [&](const Pass&) -> StatusOr<proto::AccessFile> {
      proto::AccessFile access = backend().access;
      HONE_ASSIGN_OR_RETURN(*access.mutable_credential(), backend().gate->Invite(*request));
      access.set_name(request->name());
      access.set_role(request->role());
      return access;
    });
  }

  grpc::Status Revoke(ServerContext* context, const proto::Invitation* request,
                      proto::Nothing* /*reply*/) override {
    return Serve(context, proto::ADMIN, [&](const Pass&) {
      HONE_RETURN_IF_ERROR(backend().gate->Revoke(request->name()));
      coordinator().Dismiss(request->name());
      return OkStatus();
    });
  }
};

}  // namespace

std::vector<std::unique_ptr<grpc::Service>> MakeServices(const Backend& backend) {
  std::vector<std::unique_ptr<grpc::Service>> services;
  services.push_back(std::make_unique<JobsService>(backend));
  services.push_back(std::make_unique<FarmService>(backend));
  services.push_back(std::make_unique<RecordsService>(backend));
  if (backend.gate != nullptr) services.push_back(std::make_unique<AccessService>(backend));
  return services;
}

std::shared_ptr<grpc::AuthMetadataProcessor> MakeDoorman(Gate& gate) {
  return std::make_shared<Doorman>(gate);
}

}  // namespace hone
