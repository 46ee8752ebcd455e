#include "server/server.h"

#include <fcntl.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "net/tls.h"
#include "server/services.h"

namespace hone {
namespace {

// Beyond these, calls are refused at once.
constexpr int kMaxThreadsInCalls = 512;
constexpr size_t kMaxBufferedBytes = size_t{512} << 20;

bool IsWildcard(const std::string& host) {
  addrinfo hints = {};
  hints.ai_flags = AI_NUMERICHOST;
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return false;
  const bool any =
      found->ai_family == AF_INET
          ? reinterpret_cast<sockaddr_in*>(found->ai_addr)->sin_addr.s_addr == INADDR_ANY
          : IN6_IS_ADDR_UNSPECIFIED(&reinterpret_cast<sockaddr_in6*>(found->ai_addr)->sin6_addr);
  freeaddrinfo(found);
  return any;
}

Status CheckAddresses(const Server::Options& options) {
  const StatusOr<HostAndPort> listen = ParseAddress(options.listen);
  HONE_RETURN_IF_ERROR(Annotate(listen.status(), "--listen"));
  if (options.advertise.empty()) {
    if (!IsWildcard(listen->host)) return OkStatus();
    return BadInput(
        "--listen {} takes every address, so --advertise HOST:PORT must say which one workers dial",
        options.listen);
  }
  const StatusOr<HostAndPort> advertised = ParseAddress(options.advertise);
  HONE_RETURN_IF_ERROR(Annotate(advertised.status(), "--advertise"));
  if (IsWildcard(advertised->host) || advertised->port == 0)
    return BadInput("--advertise {} is not an address that can be dialled", options.advertise);
  return OkStatus();
}

StatusOr<Descriptor> ClaimFolder(const Path& folder) {
  std::error_code error;
  if (std::filesystem::create_directories(folder, error)) chmod(folder.c_str(), 0700);
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock.valid())
    return BadInput("--state {}: {}", folder.string(), error ? error.message() : ErrorText(errno));
  // Exports lock the folder that they are in, so the server locks a file.
  lock = Descriptor(open((folder / "server.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock.valid()) return BadInput("--state {}: {}", folder.string(), ErrorText(errno));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0)
    return Failure("another server is using {}", folder.string());
  return lock;
}

// Key and certificate share a file, so that neither is ever there without the other.
StatusOr<KeyPair> LoadKeyPair(const Path& path) {
  if (std::error_code unknown; !std::filesystem::exists(path, unknown)) {
    const KeyPair made = MakeKeyPair();
    HONE_RETURN_IF_ERROR(ReplacePrivateFile(path, made.key + made.certificate));
  }
  HONE_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  const size_t split = text.find("-----BEGIN CERTIFICATE");
  if (split == std::string::npos || split == 0)
    return BadInput("{} does not hold a key and then a certificate", path.string());
  return KeyPair{text.substr(0, split), text.substr(split)};
}

// A missing file gets a new credential, which is also how to replace one that has leaked. One that
// was revoked stays so.
Status WriteAdminAccess(const Path& path, proto::AccessFile access, Gate& gate) {
  proto::Invitation admin;
  admin.set_name("admin");
  admin.set_role(proto::ADMIN);
  access.set_name(admin.name());
  access.set_role(admin.role());
  if (const StatusOr<proto::AccessFile> old = ReadAccessFile(path);
      old.ok() && old->certificate() == access.certificate()) {
    if (old->address() == access.address()) return OkStatus();
    access.set_credential(old->credential());
  } else {
    HONE_ASSIGN_OR_RETURN(*access.mutable_credential(), gate.Invite(admin, /*replace=*/true));
  }
  return WriteAccessFile(path, access);
}

}  // namespace

void AllowManyConnections() {
  rlimit files = {};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

struct Server::Parts {
  static StatusOr<std::unique_ptr<Parts>> Open(const Path& log_path, const Path& state_path,
                                               const Coordinator::Options& options) {
    PrepareForNetworking();
    auto parts = std::make_unique<Parts>();
    HONE_ASSIGN_OR_RETURN(Log opened, Log::Open(log_path, /*create=*/true));
    parts->log = std::make_unique<Log>(std::move(opened));
    HONE_ASSIGN_OR_RETURN(parts->state, ServerState::Open(state_path));
    HONE_ASSIGN_OR_RETURN(parts->coordinator,
                          Coordinator::Create(*parts->log, *parts->state, options));
    parts->backend = std::make_unique<Backend>(
        Backend{*parts->coordinator, *parts->state, nullptr, log_path, {}});
    return parts;
  }

  void Start(grpc::ServerBuilder& builder) {
    services = MakeServices(*backend);
    for (const auto& service : services) builder.RegisterService(service.get());
    builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
    server = builder.BuildAndStart();
  }

  Descriptor lock;
  std::unique_ptr<Log> log;
  std::unique_ptr<ServerState> state;
  std::unique_ptr<Coordinator> coordinator;
  std::unique_ptr<Gate> gate;
  std::unique_ptr<Backend> backend;
  std::vector<std::unique_ptr<grpc::Service>> services;
  std::unique_ptr<grpc::Server> server;
  std::string listening_on;
};

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Server::~Server() {
  parts_->coordinator->Close();
  parts_->server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(500));
}

StatusOr<std::unique_ptr<Server>> Server::InProcess(const Path& log) {
  // Its worker cannot vanish on its own, and the process may be stopped for any time.
  constexpr double kNever = 1e6;
  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Parts> parts,
                        Parts::Open(log, {}, {Coordinator::SystemClock(), kNever}));
  grpc::ServerBuilder builder;
  parts->Start(builder);
  HONE_CHECK(parts->server != nullptr);
  return std::unique_ptr<Server>(new Server(std::move(parts)));
}

StatusOr<std::unique_ptr<Server>> Server::Listen(const Options& options) {
  HONE_RETURN_IF_ERROR(CheckAddresses(options));
  HONE_ASSIGN_OR_RETURN(Descriptor lock, ClaimFolder(options.state));
  HONE_ASSIGN_OR_RETURN(const KeyPair keys, LoadKeyPair(options.state / "server.pem"));
  HONE_ASSIGN_OR_RETURN(
      std::unique_ptr<Parts> parts,
      Parts::Open(options.state / "hone.db", options.state / "server.db",
                  {Coordinator::SystemClock(), options.lease_timeout_seconds, options.report}));
  parts->lock = std::move(lock);
  HONE_ASSIGN_OR_RETURN(parts->gate, Gate::Create(*parts->state, Coordinator::SystemClock()));
  parts->backend->gate = parts->gate.get();
  AllowManyConnections();

  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back({keys.key, keys.certificate});
  const std::shared_ptr<grpc::ServerCredentials> credentials = grpc::SslServerCredentials(tls);
  credentials->SetAuthMetadataProcessor(MakeDoorman(*parts->gate));
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  HONE_ASSIGN_OR_RETURN(HostAndPort address, ParseAddress(options.listen));
  builder.AddListeningPort(options.listen, credentials, &address.port);
  // Otherwise a second server would share the port without a word.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10000);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 120000);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 15000);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 64);
  builder.SetResourceQuota(
      grpc::ResourceQuota().SetMaxThreads(kMaxThreadsInCalls).Resize(kMaxBufferedBytes));

  proto::AccessFile& access = parts->backend->access;
  access.set_format(kAccessFormat);
  access.set_certificate(keys.certificate);
  // With port 0 it is set again below, before anyone can know the port.
  const bool any_port = address.port == 0 && options.advertise.empty();
  access.set_address(options.advertise.empty() ? options.listen : options.advertise);
  parts->Start(builder);
  if (parts->server == nullptr || address.port == 0) {
    return Failure("cannot listen on {}: the port is in use, or the address is not this machine's",
                   options.listen);
  }
  parts->listening_on = address.ToString();
  if (any_port) access.set_address(parts->listening_on);
  std::unique_ptr<Server> server(new Server(std::move(parts)));
  HONE_RETURN_IF_ERROR(WriteAdminAccess(AdminAccess(options.state), access, *server->parts_->gate));
  return server;
}

Client Server::Connect() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  return Client(parts_->server->InProcessChannel(arguments));
}

const std::string& Server::listening_on() const { return parts_->listening_on; }

const std::string& Server::advertised() const { return parts_->backend->access.address(); }

}  // namespace hone
