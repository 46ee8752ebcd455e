// Who gets in, and what a server does with requests that make no sense.
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include <future>

#include "net/client.h"
#include "net/tls.h"
#include "tests/support/farm_test.h"

namespace hone {
namespace {

using testing::AllOf;
using testing::Not;

// Any method, with any bytes.
grpc::StatusCode CallRaw(const std::shared_ptr<grpc::Channel>& channel,
                         grpc::ClientContext& context, const std::string& method,
                         const std::string& bytes = "") {
  const grpc::Slice slice(bytes);
  const grpc::ByteBuffer request(&slice, 1);
  grpc::ByteBuffer reply;
  std::promise<grpc::StatusCode> code;
  grpc::GenericStub(channel).UnaryCall(
      &context, method, {}, &request, &reply,
      [&](const grpc::Status& status) { code.set_value(status.error_code()); });
  return code.get_future().get();
}

TEST_F(FarmTest, AServerKeepsItsSecretsAndItsPort) {
  EXPECT_THAT(Fails(2, "hone serve --state state --listen 0.0.0.0:9190"), HasSubstr("--advertise"));
  EXPECT_THAT(Fails(2, "hone serve --state state --listen '[::]:9190'"), HasSubstr("--advertise"));
  StartServer();
  EXPECT_EQ(Ok("stat -c %a state state/admin.access state/server.pem board.access"),
            "700\n600\n600\n600\n");
  Fails(1, "grep -qa " + Must(ReadAccessFile(In("board.access"))).credential() +
               " state/*.db* server.log");
  EXPECT_THAT(Fails(1, "hone serve --state other --listen " + address_), HasSubstr("in use"));
  EXPECT_THAT(Fails(1, "hone serve --state state --listen 127.0.0.1:0"),
              HasSubstr("another server"));
  Ok("cp state/admin.access before.access");
  StartServer();
  Ok("cmp state/admin.access before.access && hone doctor --server board.access");
}

TEST_F(FarmTest, EveryCallButTheHealthCheckNeedsACredential) {
  StartServer();
  Client admin = Must(Client::Open(In("state/admin.access")));
  const std::string reflection = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
  std::vector<std::string> methods = {reflection};
  const google::protobuf::FileDescriptor* file = proto::Nothing::descriptor()->file();
  for (int index = 0; index < file->service_count(); ++index) {
    const google::protobuf::ServiceDescriptor* service = file->service(index);
    for (int method = 0; method < service->method_count(); ++method)
      methods.push_back("/" + service->full_name() + "/" + service->method(method)->name());
  }
  for (const std::string& method : methods) {
    grpc::ClientContext bare;
    EXPECT_EQ(CallRaw(admin.channel(), bare, method), grpc::UNAUTHENTICATED) << method;
  }
  grpc::ClientContext bare;
  EXPECT_EQ(CallRaw(admin.channel(), bare, "/grpc.health.v1.Health/Check"), grpc::OK);
  const std::string list_services = {0x3a, 0};
  EXPECT_EQ(CallRaw(admin.channel(), *admin.Context(), reflection, list_services), grpc::OK);
  EXPECT_EQ(CallRaw(grpc::CreateChannel(address_, grpc::InsecureChannelCredentials()),
                    *admin.Context(10), "/hone.proto.Jobs/List"),
            grpc::UNAVAILABLE);
}

TEST_F(FarmTest, RolesHoldAndRevokingTakesEffectAtOnce) {
  StartServer();
  for (const std::string role : {"viewer", "user"})
    Ok(Admin(fmt::format("invite {0} --role {0} -o {0}.access", role)));
  EXPECT_THAT(Fails(2, Admin("invite user --role user -o again.access")), HasSubstr("already"));
  EXPECT_THAT(Fails(2, Admin("invite new --role user -o state/admin.access")), HasSubstr("exists"));
  const std::string job = Detach("net.onnx --device lab --time-budget 1h");
  Ok("HONE_SERVER=viewer.access hone jobs");
  EXPECT_THAT(Fails(1, "HONE_SERVER=state/admin.access hone revoke board --server viewer.access"),
              HasSubstr("role"));
  Ok("export HONE_SERVER=viewer.access; hone tune tiny.onnx --device cpu --trials 4 && hone "
     "compile tiny.onnx --device cpu --require-tuned");
  for (const std::string& line : {std::string("jobs --server board.access"),
                                  std::string("tune tiny.onnx --server viewer.access"),
                                  std::string("revoke board --server user.access"),
                                  "cancel " + job + " --server viewer.access"}) {
    EXPECT_THAT(Fails(1, "hone " + line), HasSubstr("role")) << line;
  }
  EXPECT_THAT(Fails(1, "hone cancel " + job + " --server user.access"),
              HasSubstr("belongs to admin"));
  EXPECT_THAT(Fails(1, "hone-worker --server user.access --key lab"),
              HasSubstr("needs the worker role"));
  EXPECT_THAT(Fails(2, Admin("revoke admin")), HasSubstr("last admin"));

  StartWorker("worker", "--key lab");
  Start("watch", "hone watch --server viewer.access " + job);
  Await("grep -q GFLOPS watch.log");
  Ok(Admin("revoke board") + " && " + Admin("revoke viewer"));
  EXPECT_EQ(Json<proto::DeviceList>(Admin("devices")).devices_size(), 0);
  for (const std::string name : {"worker", "watch"}) {
    EXPECT_THAT(Message(Finish(name)), HasSubstr("exit status 1"));
    EXPECT_THAT(Ok("cat " + name + ".log"), HasSubstr("revoked"));
  }
  StartServer();
  EXPECT_THAT(Fails(1, "hone jobs --server viewer.access"), HasSubstr("revoked"));
}

TEST_F(FarmTest, WorksThroughAPortForward) {
  StartServer();
  Start("forward", "socat -d -d TCP-LISTEN:0,bind=127.0.0.1,fork TCP:" + address_);
  Await("grep -q listening forward.log");
  const std::string port = Ok("grep -m1 listening forward.log | sed 's/.*://' | tr -d '\\n'");
  StartWorker("worker", "--key lab --rpc-tracker 127.0.0.1:" + port);
  ExpectFinishes(Detach("tiny.onnx --trials 4 --rpc-tracker localhost:" + port), 4);
}

class NewerServer final : public proto::Access::Service {
  grpc::Status WhoAmI(grpc::ServerContext* /*context*/, const proto::Nothing* /*request*/,
                      proto::Identity* reply) override {
    reply->set_generator_version(kGeneratorVersion + 1);
    return grpc::Status::OK;
  }
};

TEST_F(FarmTest, DoctorTellsTheCausesApart) {
  const auto diagnosis = [&](const std::string& line) {
    const Outcome outcome = Shell(line + " | grep FAILED");
    return outcome.out;
  };
  StartServer();
  EXPECT_THAT(
      Ok("hone doctor --server board.access"),
      AllOf(HasSubstr("self-test passes"), HasSubstr("worker role"), Not(HasSubstr("FAILED"))));
  EXPECT_THAT(diagnosis("HONE_CC=absent hone doctor"), HasSubstr("missing compiler"));

  const KeyPair keys = MakeKeyPair();
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back({keys.key, keys.certificate});
  NewerServer service;
  int port = 0;
  const auto newer = grpc::ServerBuilder()
                         .AddListeningPort("127.0.0.1:0", grpc::SslServerCredentials(tls), &port)
                         .RegisterService(&service)
                         .BuildAndStart();
  proto::AccessFile access = Must(ReadAccessFile(In("board.access")));
  access.set_address(fmt::format("127.0.0.1:{}", port));
  access.set_certificate(keys.certificate);
  ASSERT_OK(WriteAccessFile(In("newer.access"), access));
  EXPECT_THAT(diagnosis("hone doctor --server newer.access"), HasSubstr("version mismatch"));
  EXPECT_THAT(diagnosis("hone doctor --server board.access --rpc-tracker " + access.address()),
              HasSubstr("wrong certificate"));

  Ok(Admin("revoke board"));
  EXPECT_THAT(diagnosis("hone doctor --server board.access"), HasSubstr("revoked"));
  Signal("server", "STOP");
  EXPECT_THAT(diagnosis("hone doctor --server board.access"), HasSubstr("timed out"));
  Signal("server", "KILL");
  Finish("server").IgnoreError();
  EXPECT_THAT(diagnosis("hone doctor --server board.access"), HasSubstr("refused"));
  Fails(1, "hone doctor --server board.access");
}

TEST_F(FarmTest, BadRequestsAreRefusedAndHarmNoJob) {
  StartServer();
  StartWorker("worker", "--key lab");
  Ok(Admin("invite user --role user -o user.access"));
  const std::string job = Detach("net.onnx --trials 40");
  Client user = Must(Client::Open(In("user.access")));
  const auto submit = [&](const std::string& bytes) {
    return CallRaw(user.channel(), *user.Context(60), "/hone.proto.Jobs/Submit", bytes);
  };
  EXPECT_EQ(submit("\xff\xff\xff"), grpc::INTERNAL);
  EXPECT_EQ(submit(""), grpc::INVALID_ARGUMENT);
  EXPECT_EQ(submit(std::string(kMaxMessageBytes + 1, 'x')), grpc::RESOURCE_EXHAUSTED);

  grpc::ClientContext context;
  context.AddMetadata("hone-protocol", "2");
  context.AddMetadata("authorization",
                      "Bearer " + Must(ReadAccessFile(In("user.access"))).credential());
  EXPECT_EQ(CallRaw(user.channel(), context, "/hone.proto.Jobs/List"), grpc::FAILED_PRECONDITION);

  // More watchers than one credential may have.
  proto::Jobs::Stub jobs(user.channel());
  proto::JobId waiting;
  waiting.set_id(Detach("tiny.onnx --device nowhere"));
  std::vector<std::unique_ptr<grpc::ClientContext>> contexts(40);
  std::vector<std::unique_ptr<grpc::ClientReader<proto::Progress>>> readers;
  int refused = 0;
  for (auto& each : contexts) {
    each = user.Context(120);
    proto::Progress progress;
    if (!readers.emplace_back(jobs.Watch(each.get(), waiting))->Read(&progress)) {
      refused += readers.back()->Finish().error_code() == grpc::RESOURCE_EXHAUSTED ? 1 : 0;
    }
  }
  EXPECT_EQ(refused, 8);
  ExpectFinishes(job, 40);
  for (const auto& each : contexts) each->TryCancel();
}

}  // namespace
}  // namespace hone
