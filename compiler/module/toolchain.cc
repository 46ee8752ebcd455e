#include "compiler/module/toolchain.h"

#include <atomic>
#include <cstdlib>
#include <thread>

#include "base/numbers.h"
#include "compiler/module/embedded_sources.h"
#include "runtime/cpu.h"

namespace hone {
namespace {

constexpr double kVersionSeconds = 20;

bool IsOutOfRoom(const std::string& message) {
  return std::ranges::any_of(std::array{ENOSPC, EDQUOT, EFBIG}, [&](int error) {
    return message.find(ErrorText(error)) != std::string::npos;
  });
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

Toolchain::Toolchain(std::string compiler, TempDir folder)
    : compiler_(std::move(compiler)), folder_(std::move(folder)), jobs_(hone_usable_cpus()) {}

StatusOr<Toolchain> Toolchain::Create(const std::string& compiler) {
  const char* configured = std::getenv("HONE_CC");
  Path program = !compiler.empty() ? compiler : (configured != nullptr ? configured : "cc");
  if (program.has_parent_path()) program = std::filesystem::absolute(program);
  HONE_ASSIGN_OR_RETURN(TempDir folder, TempDir::Create());
  Toolchain toolchain(program, std::move(folder));

  const StatusOr<std::string> version = RunCommand({program, "--version"}, toolchain.folder(),
                                                   {MonotonicSeconds() + kVersionSeconds});
  if (!version.ok()) {
    return Failure("no working C compiler '{}': {}. Install gcc, or name a compiler in HONE_CC",
                   program.string(), Message(version.status()));
  }
  toolchain.version_ = version->substr(0, version->find('\n'));

  std::error_code error;
  std::filesystem::create_directory(toolchain.folder() / "runtime", error);
  if (error) return Failure("cannot write in {}: {}", toolchain.folder().string(), error.message());
  for (const auto& [name, text] : RuntimeSources()) {
    HONE_RETURN_IF_ERROR(WriteFile(toolchain.folder() / name, text));
  }
  return toolchain;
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
    HONE_RETURN_IF_ERROR(Annotate(result, "the C compiler " + compiler_));
  }
  return OkStatus();
}

StatusOr<Path> Toolchain::Build(const std::vector<SourceFile>& sources, const Command& link_flags,
                                const std::string& output, const Deadline& deadline) {
  std::vector<Command> compilations;
  Command link = {compiler_, "-o", output};
  const auto add = [&](const std::string& name, const std::vector<std::string>& flags,
                       bool compile) {
    link.push_back(name + ".o");
    if (!compile) return;
    Command& command = compilations.emplace_back(
        Command{compiler_, "-I.", "-pipe", "-c", name, "-o", name + ".o"});
    command.insert(command.end(), CommonFlags().begin(), CommonFlags().end());
    command.insert(command.end(), flags.begin(), flags.end());
  };
  for (const SourceFile& source : sources) {
    HONE_RETURN_IF_ERROR(WriteFile(folder() / source.name, source.text));
    add(source.name, source.flags, true);
  }
  for (const auto& [name, text] : RuntimeSources()) {
    if (name.ends_with(".c")) add(name, {"-O1"}, !runtime_built_);
  }
  HONE_RETURN_IF_ERROR(RunAll(compilations, deadline));
  runtime_built_ = true;

  link.insert(link.end(), link_flags.begin(), link_flags.end());
  link.push_back("-pthread");
  HONE_RETURN_IF_ERROR(RunAll({link}, deadline));
  return folder() / output;
}

StatusOr<Path> Toolchain::BuildLibrary(const std::vector<SourceFile>& sources,
                                       const Deadline& deadline) {
  // No build id: it would hash all the weights.
  return Build(sources, {"-shared", "-Wl,--build-id=none,-z,noexecstack,-z,defs"}, "library.so",
               deadline);
}

StatusOr<Path> Toolchain::BuildProgram(const std::vector<SourceFile>& sources,
                                       const Deadline& deadline) {
  return Build(sources, {"-ldl"}, "program", deadline);
}

}  // namespace hone
