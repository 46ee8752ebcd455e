#include <array>
#include <cstdio>

#include "bench/conformance/runner.h"
#include "compiler/ops/operators.h"
#include "compiler/target/host.h"

namespace hone {
namespace {

Status Run(const std::vector<std::string>& arguments) {
  if (arguments == std::vector<std::string>{"--operators"}) {
    fmt::print("{}", OperatorTable());
    return OkStatus();
  }
  if (arguments.empty() || arguments.size() > 3) {
    return BadInput("usage: hone-conformance FOLDER [REGEX [TARGET]] | --operators");
  }
  HONE_ASSIGN_OR_RETURN(const TargetRequest wanted,
                        ParseTarget(arguments.size() > 2 ? arguments[2] : ""));
  HONE_ASSIGN_OR_RETURN(Host host, wanted.api == Api::kCpu ? ProbeHost() : ProbeGpu(wanted.api, 0));
  HONE_RETURN_IF_ERROR(Narrow(host, wanted));
  HONE_ASSIGN_OR_RETURN(Toolchain toolchain, Toolchain::Create());
  const std::vector<Path> cases =
      ListCases(arguments[0], arguments.size() > 1 ? arguments[1] : ".*");
  if (cases.empty()) return BadInput("{} has no such cases", arguments[0]);

  constexpr std::array kWords = {"passed", "passed with constant inputs", "refused", "WRONG"};
  std::array<int, kWords.size()> counts = {};
  for (const Path& folder : cases) {
    fmt::print("{}: ", folder.filename().string());
    std::fflush(stdout);
    const Verdict verdict = RunCase(folder, MakeSetting(host.target, 2, 0), toolchain);
    const auto kind = static_cast<size_t>(verdict.kind);
    fmt::print("{}{}{}\n", kWords.at(kind), verdict.detail.empty() ? "" : ": ", verdict.detail);
    ++counts.at(kind);
  }
  for (size_t kind = 0; kind < counts.size(); ++kind)
    fmt::print("{:5} {}\n", counts.at(kind), kWords.at(kind));
  return counts.back() == 0 ? OkStatus() : Failure("{} cases are wrong", counts.back());
}

}  // namespace
}  // namespace hone

int main(int argc, char** argv) {
  const hone::Status status = hone::Run({argv + 1, argv + argc});
  if (!status.ok()) std::fprintf(stderr, "%s\n", hone::Message(status).c_str());
  return hone::ExitStatus(status);
}
