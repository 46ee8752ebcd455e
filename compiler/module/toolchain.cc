#include "compiler/module/toolchain.h"

#include <absl/cleanup/cleanup.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "base/numbers.h"
#include "compiler/module/embedded_sources.h"
#include "compiler/module/nvrtc.h"
#include "compiler/target/host.h"
#include "runtime/cpu.h"

namespace hone {
namespace {

constexpr double kVersionSeconds = 20;

bool IsOutOfRoom(const std::string& message) {
  return std::ranges::any_of(std::array{ENOSPC, EDQUOT, EFBIG}, [&](int error) {
    return message.find(ErrorText(error)) != std::string::npos;
  });
}

std::vector<std::string> RuntimeFiles(Api api) {
  if (api == Api::kCpu)
    return {"runtime/context.c", "runtime/cpu.c", "runtime/cpu_engine.c", "runtime/pool.c"};
  return {"runtime/context.c", "runtime/cpu.c", "runtime/gpu/engine.c", "runtime/gpu/driver.c",
          fmt::format("runtime/gpu/{}.c", Name(api))};
}

}  // namespace

const std::vector<std::string>& CommonFlags() {
  // No contraction: a multiply-add is fused exactly where the IR says so.
  static const std::vector<std::string> kFlags = {"-std=gnu11",
                                                  "-D_GNU_SOURCE",
                                                  "-fPIC",
                                                  "-fvisibility=hidden",
                                                  "-ffp-contract=off",
                                                  "-fno-math-errno",
                                                  "-fno-strict-aliasing",
                                                  "-w"};
  return kFlags;
}

Toolchain::Toolchain(Command compiler, TempDir folder)
    : compiler_(std::move(compiler)), folder_(std::move(folder)), jobs_(hone_usable_cpus()) {}

StatusOr<std::string> Toolchain::Ask(const std::string& flag) const {
  Command command = compiler_;
  command.push_back(flag);
  const StatusOr<std::string> answer =
      RunCommand(command, folder(), {MonotonicSeconds() + kVersionSeconds});
  if (answer.ok()) return answer->substr(0, answer->find('\n'));
  return Failure(
      "no working C compiler '{}': {}. Install it, or name another with HONE_CC or "
      "--cross-compiler",
      compiler_[0], Message(answer.status()));
}

StatusOr<Toolchain> Toolchain::Create(const std::string& compiler, const Abi* abi) {
  HONE_ASSIGN_OR_RETURN(const Host host, ProbeHost());
  const char* configured = std::getenv("HONE_CC");
  std::string text = configured != nullptr && *configured != '\0' ? configured : "cc";
  if (abi != nullptr && abi != host.target.isa->abi) text = abi->name + "-gcc";
  HONE_ASSIGN_OR_RETURN(Command command, SplitCommand(compiler.empty() ? text : compiler));
  HONE_ASSIGN_OR_RETURN(TempDir folder, TempDir::Create());
  Toolchain toolchain(std::move(command), std::move(folder));

  HONE_ASSIGN_OR_RETURN(toolchain.version_, toolchain.Ask("--version"));
  HONE_ASSIGN_OR_RETURN(const std::string triple, toolchain.Ask("-dumpmachine"));
  toolchain.abi_ = FindAbi(triple);
  if (toolchain.abi_ == nullptr || (abi != nullptr && toolchain.abi_ != abi)) {
    return BadInput(
        "the C compiler '{}' builds for {}, {}", toolchain.compiler_[0], triple,
        abi != nullptr ? "but the target is " + abi->name : "which hone does not support");
  }
  HONE_RETURN_IF_ERROR(WriteSources(toolchain, RuntimeSources()));
  return toolchain;
}

Status WriteSources(const Toolchain& toolchain,
                    const std::map<std::string, std::string_view>& files) {
  for (const auto& [name, text] : files) {
    const Path path = toolchain.folder() / name;
    std::error_code error;
    std::filesystem::create_directories(path.parent_path(), error);
    if (error) return Failure("cannot write {}: {}", path.string(), error.message());
    HONE_RETURN_IF_ERROR(WriteFile(path, text));
  }
  return OkStatus();
}

Status Toolchain::RunAll(const std::vector<Command>& commands, const Deadline& deadline) const {
  std::vector<Status> results(commands.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < commands.size(); index = next++) {
      results[index] = RunCommand(commands[index], folder(), deadline).status();
    }
  };
  {
    std::vector<std::jthread> helpers(std::min<size_t>(jobs_, commands.size()) - 1);
    for (std::jthread& helper : helpers) helper = std::jthread(work);
    work();
  }
  for (const Status& result : results) {
    if (IsOutOfRoom(Message(result))) {
      return Failure(
          "the disk that holds {} is full; free some space or set TMPDIR. The compiler {}",
          folder().parent_path().string(), Message(result));
    }
    HONE_RETURN_IF_ERROR(Annotate(result, "the C compiler " + compiler_[0]));
  }
  return OkStatus();
}

StatusOr<Nvrtc*> Toolchain::nvrtc() {
  if (!nvrtc_) {
    HONE_ASSIGN_OR_RETURN(nvrtc_, Nvrtc::Create());
  }
  return nvrtc_.get();
}

StatusOr<std::string> Toolchain::KernelCompiler(Api api) {
  if (api != Api::kCuda) return version_;
  HONE_ASSIGN_OR_RETURN(const Nvrtc* compiler, nvrtc());
  return fmt::format("NVRTC {}.{}", compiler->version() / 1000, compiler->version() % 1000 / 10);
}

Status Toolchain::WriteCubins(const std::vector<SourceFile>& sources, const Deadline& deadline) {
  std::vector<std::pair<Path, Nvrtc::Cubin>> cubins;
  for (const SourceFile& source : sources) {
    if (!source.name.ends_with(".cu")) continue;
    HONE_ASSIGN_OR_RETURN(Nvrtc * compiler, nvrtc());
    cubins.emplace_back(folder() / (source.name + "bin"), compiler->Start(source));
  }
  for (const auto& [path, cubin] : cubins) {
    HONE_ASSIGN_OR_RETURN(const std::string bytes, Nvrtc::Await(cubin, deadline));
    HONE_RETURN_IF_ERROR(WriteFile(path, bytes));
  }
  return OkStatus();
}

StatusOr<Path> Toolchain::Build(const std::vector<SourceFile>& sources, const Command& link_flags,
                                const std::string& output, const Deadline& deadline,
                                std::optional<Api> api) {
  // A worker builds without end, and each GPU kernel has a name of its own.
  const absl::Cleanup tidy = [&] {
    for (const SourceFile& source : sources) {
      if (source.name.ends_with(".c")) continue;
      std::error_code missing;
      std::filesystem::remove(folder() / source.name, missing);
      std::filesystem::remove(folder() / (source.name + "bin"), missing);
    }
  };
  HONE_RETURN_IF_ERROR(WriteCubins(sources, deadline));
  std::vector<Command> compilations;
  Command link = compiler_;
  link.insert(link.end(), {"-o", output});
  const auto add = [&](const std::string& name, const std::vector<std::string>& flags,
                       bool compile) {
    link.push_back(name + ".o");
    if (!compile) return;
    Command& command = compilations.emplace_back(compiler_);
    command.insert(command.end(), {"-I.", "-pipe", "-c", name, "-o", name + ".o"});
    command.insert(command.end(), abi_->compiler_flags.begin(), abi_->compiler_flags.end());
    command.insert(command.end(), CommonFlags().begin(), CommonFlags().end());
    command.insert(command.end(), flags.begin(), flags.end());
    if (nvrtc_) command.push_back(fmt::format("-DHONE_NVRTC_VERSION={}", nvrtc_->version()));
  };
  for (const SourceFile& source : sources) {
    HONE_RETURN_IF_ERROR(WriteFile(folder() / source.name, source.text));
    if (source.name.ends_with(".c")) add(source.name, source.flags, true);
  }
  const std::vector<std::string> runtime = api ? RuntimeFiles(*api) : std::vector<std::string>();
  for (const std::string& name : runtime) add(name, {"-O1"}, !built_.contains(name));
  HONE_RETURN_IF_ERROR(RunAll(compilations, deadline));
  built_.insert(runtime.begin(), runtime.end());

  link.insert(link.end(), link_flags.begin(), link_flags.end());
  link.push_back("-pthread");
  if (api != Api::kCpu) link.push_back("-ldl");
  HONE_RETURN_IF_ERROR(RunAll({link}, deadline));
  return folder() / output;
}

StatusOr<Path> Toolchain::BuildLibrary(const std::vector<SourceFile>& sources,
                                       const Deadline& deadline, Api api) {
  // No build id: it would hash all the weights.
  return Build(sources, {"-shared", "-Wl,--build-id=none,-z,noexecstack,-z,defs"}, "library.so",
               deadline, api);
}

StatusOr<Path> Toolchain::BuildProgram(const std::vector<SourceFile>& sources,
                                       const Deadline& deadline, std::optional<Api> api) {
  return Build(sources, {"-ldl"}, "program", deadline, api);
}

}  // namespace hone
