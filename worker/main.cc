#include <CLI/CLI.hpp>
#include <csignal>

#include "base/interrupts.h"
#include "base/text.h"
#include "base/version.h"
#include "net/access_file.h"
#include "worker/attachment.h"

namespace hone {
namespace {

struct Flags {
  std::string server;
  std::string address;
  std::string key;
  DeviceOptions device;
};

Status Serve(const Flags& flags) {
  HONE_RETURN_IF_ERROR(CheckName(flags.key, "--key"));
  if (flags.key == "cpu" || flags.key == "cuda" || flags.key == "cl") {
    return BadInput("--key '{}' means a client's own machine; choose another", flags.key);
  }
  HONE_ASSIGN_OR_RETURN(Client client, Client::Open(flags.server, flags.address));
  const std::atomic<bool>& drain = CatchInterrupts();
  HONE_ASSIGN_OR_RETURN(Worker worker, Worker::Create(flags.device, flags.key));
  HONE_RETURN_IF_ERROR(Attach(worker, client, drain));
  Notice("drained");
  return OkStatus();
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): any other is a bug.
  std::signal(SIGXFSZ, SIG_IGN);
  hone::Flags flags;
  CLI::App app(
      "Measures on this device for a hone server. SIGTERM lets it finish its lease and leave.",
      "hone-worker");
  app.set_version_flag("--version", std::string("hone-worker ") + hone::kVersion);
  app.add_option("--server", flags.server, "An access file from `hone invite --role worker`")
      ->envname("HONE_SERVER")
      ->required();
  app.add_option("--key", flags.key, "The name that jobs give as --device, such as pi5")
      ->required();
  app.add_option("--rpc-tracker", flags.address, "HOST:PORT, in place of the file's address");
  app.add_option("--target", flags.device.target,
                 "cuda or opencl for a GPU, or an instruction set other than the device's best");
  app.add_option("--gpu", flags.device.gpu, "Which GPU, from 0. Start one worker for each")
      ->check(CLI::Range(0, 255).description(""));
  app.add_option("--cores", flags.device.cores,
                 "big (the default), little, all, or a list such as 0,2-3");
  app.add_option("--launcher", flags.device.launcher,
                 "Run code through this, such as \"ssh board\" or qemu-aarch64");
  app.add_option("--cross-compiler", flags.device.compiler, "The C compiler for the device");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const hone::Status status = hone::Serve(flags);
  if (!status.ok()) hone::Notice("error: " + hone::Message(status));
  return hone::ExitStatus(status);
}
