// Stands in for NVRTC. A "cubin" is the kernel compiled for the host, as a shared object.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <regex>
#include <span>
#include <sstream>
#include <string>

namespace {

constexpr int kInvalidOption = 5;
constexpr int kCompilationFailed = 6;

struct Program {
  std::string source;
  std::string cubin = {};
  std::string log = {};
};

// Child processes inherit it.
struct MemoryFile {
  ~MemoryFile() { close(descriptor); }
  std::string Read() const { return (std::ostringstream() << std::ifstream(path).rdbuf()).str(); }

  int descriptor = memfd_create("nvrtc", 0);
  std::string path = "/proc/self/fd/" + std::to_string(descriptor);
};

// An asm statement keeps its text and its operands, and becomes a call of the interpreter.
std::string Translate(std::string text, const std::string& architecture) {
  const auto replace = [&](const char* pattern, const char* replacement) {
    text = std::regex_replace(text, std::regex(pattern), replacement);
  };
  replace(R"(\basm(?: volatile)?\()", "simulated::Asm(");
  replace(R"([\s:]+"memory")", "");
  replace(R"re([\s:,]+"[=+](\w)"\()re", ", simulated::Out<'$1'>(");
  replace(R"re([\s:,]+"(\w)"\()re", ", simulated::In<'$1'>(");
  replace(R"(extern __shared__ __align__\(16\) (\w+) (\w+)\[\];)",
          "$1* $2 = ($1*)simulated::SharedMemory();");
  const std::regex kernel(R"(__launch_bounds__\((\d+)\) (\w+))");
  std::string exports = "extern \"C\" const int architecture = " + architecture + ";\n";
  for (std::sregex_iterator each(text.begin(), text.end(), kernel), end; each != end; ++each)
    exports += each->format("extern \"C\" const auto $2_entry = simulated::EntryOf<$2>($2, $1);\n");
  return text + exports;
}

int Measure(size_t* result, size_t bytes) {
  *result = bytes;
  return 0;
}

int Copy(char* to, const std::string& from, size_t bytes) {
  std::memcpy(to, from.c_str(), bytes);
  return 0;
}

}  // namespace

extern "C" {

int nvrtcVersion(int* major, int* minor) {
  *major = 13;
  *minor = 0;
  return 0;
}

int nvrtcCreateProgram(Program** program, const char* source, const char*, int, void*, void*) {
  *program = new Program{source};
  return 0;
}

int nvrtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}

int nvrtcCompileProgram(Program* program, int count, const char** options) {
  constexpr std::string_view kArchitecture = "-arch=sm_";
  std::string architecture;
  for (const std::string_view option : std::span(options, count)) {
    if (option.starts_with(kArchitecture)) architecture = option.substr(kArchitecture.size());
  }
  if (architecture.empty()) return kInvalidOption;
  const MemoryFile source, cubin, log;
  std::ofstream(source.path) << Translate(program->source, architecture);
  // A GPU faults on a misaligned access. Kernels run briefly, so it does not pay to optimise them.
  const std::string command =
      "'" HONE_CXX
      "' -std=c++17 -w -O0 -pipe -fPIC -shared -nostdlib -s -fno-exceptions "
      "-fno-asynchronous-unwind-tables -ffp-contract=off -fsanitize=alignment "
      "-fsanitize-undefined-trap-on-error -Wl,-Bsymbolic '-I" HONE_SOURCE_DIR
      "' -include tests/simulated_cuda/intrinsics.h -x c++ " +
      source.path + " -o " + cubin.path + " >" + log.path + " 2>&1";
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
  program->cubin = cubin.Read();
  program->log = log.Read();
  return status == 0 ? 0 : kCompilationFailed;
}

int nvrtcGetCUBINSize(Program* of, size_t* bytes) { return Measure(bytes, of->cubin.size()); }
int nvrtcGetCUBIN(Program* of, char* to) { return Copy(to, of->cubin, of->cubin.size()); }
int nvrtcGetProgramLogSize(Program* of, size_t* n) { return Measure(n, of->log.size() + 1); }
int nvrtcGetProgramLog(Program* of, char* to) { return Copy(to, of->log, of->log.size() + 1); }

}  // extern "C"
