#include "cli/module_file.h"

#include "cli/archive.h"
#include "compiler/module/compile.h"
#include "compiler/module/embedded_sources.h"

namespace hone {
namespace {

constexpr std::string_view kElfMagic = "\177ELF";

}  // namespace

Status CheckModulePath(const Path& path) {
  if (path.extension() != ".so" && path.extension() != ".tar") {
    return BadInput("--output '{}' must end in .so or .tar", path.string());
  }
  return CheckWritable(path);
}

Status WriteModuleFile(const Path& path, const Path& library, const std::string& name) {
  return ReplaceFile(path, [&](int fd) -> Status {
    if (path.extension() == ".tar") {
      const std::string header = ModuleHeader(name);
      return WriteArchive(fd, ArchiveFormat::kTar,
                          {{name + ".h", header},
                           {"hone_module.h", RuntimeSources().at("runtime/hone_module.h")},
                           {name + ".so", {}, library}});
    }
    HONE_ASSIGN_OR_RETURN(const Descriptor file, OpenForReading(library));
    return CopyAll(ReaderOf(file), [&](std::string_view bytes) { return WriteAll(fd, bytes); });
  });
}

StatusOr<bool> IsModuleFile(const Path& path) {
  constexpr size_t kTarMagicOffset = 257;
  constexpr std::string_view kTarMagic = "ustar";
  HONE_ASSIGN_OR_RETURN(const std::string start,
                        ReadFile(path, 0, kTarMagicOffset + kTarMagic.size()));
  return path.extension() == ".so" || path.extension() == ".tar" || start.starts_with(kElfMagic) ||
         start.starts_with("\x1f\x8b") || start.ends_with(kTarMagic);
}

StatusOr<Descriptor> OpenModuleFile(const Path& path) {
  HONE_ASSIGN_OR_RETURN(Descriptor file, OpenForReading(path));
  HONE_ASSIGN_OR_RETURN(const std::string start, ReadFile(path, 0, kElfMagic.size()));
  if (start == kElfMagic || path.extension() == ".so") return file;
  Descriptor library;
  HONE_RETURN_IF_ERROR(ReadArchive(
      file, ArchiveFormat::kTar, [&](const std::string& name, const EntryReader& read) -> Status {
        if (!name.ends_with(".so") || library.valid()) return OkStatus();
        HONE_ASSIGN_OR_RETURN(library, CreateMemoryFile());
        return CopyAll(read,
                       [&](std::string_view bytes) { return WriteAll(library.get(), bytes); });
      }));
  if (!library.valid()) return BadInput("it holds no library, so `hone compile` did not write it");
  return library;
}

}  // namespace hone
