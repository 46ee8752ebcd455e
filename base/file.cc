#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/ids.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTempPrefix = "hone-work-";
constexpr std::string_view kLockName = "hone.lock";

Status CannotWrite(const Path& path) {
  return Failure("cannot write {}: {}", path.string(), ErrorText(errno));
}

Path FolderOf(const Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

// The lock file appears only once it is held, so a lock that can be taken has lost its owner.
void RemoveAbandonedFolders(const Path& root) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(root, ignored)) {
    if (!entry.path().filename().string().starts_with(kTempPrefix)) continue;
    struct stat info{};
    if (lstat(entry.path().c_str(), &info) != 0 || !S_ISDIR(info.st_mode)) continue;
    if (info.st_uid != geteuid()) continue;
    const Descriptor lock(open((entry.path() / kLockName).c_str(), O_RDONLY | O_CLOEXEC));
    if (lock.valid() && flock(lock.get(), LOCK_EX | LOCK_NB) == 0) {
      fs::remove_all(entry.path(), ignored);
    }
  }
}

Status Replace(const Path& path, bool secret, const std::function<Status(int fd)>& write) {
  HONE_RETURN_IF_ERROR(CheckWritable(path));
  std::error_code error;
  const Path target = fs::weakly_canonical(path, error);  // A link stays a link.
  if (error) return Failure("cannot write {}: {}", path.string(), error.message());
  const Path partial = FolderOf(target) / (".hone-" + NewId());
  const Descriptor file(
      open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, secret ? 0600 : 0666));
  if (!file.valid()) return CannotWrite(path);
  if (struct stat old{}; !secret && stat(target.c_str(), &old) == 0)
    fchmod(file.get(), old.st_mode & 0777);
  Status status = Annotate(write(file.get()), "cannot write " + path.string());
  if (status.ok() && (fsync(file.get()) != 0 || rename(partial.c_str(), target.c_str()) != 0)) {
    status = CannotWrite(path);
  }
  if (!status.ok()) unlink(partial.c_str());
  return status;
}

}  // namespace

Descriptor::~Descriptor() {
  if (valid()) close(fd_);
}

StatusOr<Descriptor> OpenForReading(const Path& path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info{};
  if (!file.valid() || fstat(file.get(), &info) != 0) {
    return BadInput("cannot read {}: {}", path.string(), ErrorText(errno));
  }
  if (!S_ISREG(info.st_mode)) {
    return BadInput("cannot read {}: it is {}", path.string(),
                    S_ISDIR(info.st_mode) ? "a folder" : "not a regular file");
  }
  return file;
}

StatusOr<std::string> ReadFile(const Path& path, int64_t offset, int64_t length) {
  HONE_ASSIGN_OR_RETURN(const Descriptor file, OpenForReading(path));
  const int64_t size = lseek(file.get(), 0, SEEK_END);
  std::string bytes(std::clamp<int64_t>(size - offset, 0, length), '\0');
  int64_t done = 0;
  while (done < std::ssize(bytes)) {
    const ssize_t count = pread(file.get(), &bytes[done], bytes.size() - done, offset + done);
    if (count < 0) return Failure("cannot read {}: {}", path.string(), ErrorText(errno));
    if (count == 0) break;
    done += count;
  }
  bytes.resize(done);
  return bytes;
}

Status WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return Failure("{}", ErrorText(errno));
    bytes.remove_prefix(count);
  }
  return OkStatus();
}

Status WriteFile(const Path& path, std::string_view bytes) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file.valid()) return CannotWrite(path);
  return Annotate(WriteAll(file.get(), bytes), "cannot write " + path.string());
}

Status ReplaceFile(const Path& path, const std::function<Status(int fd)>& write) {
  return Replace(path, /*secret=*/false, write);
}

Status ReplacePrivateFile(const Path& path, std::string_view bytes) {
  return Replace(path, /*secret=*/true, [&](int fd) { return WriteAll(fd, bytes); });
}

Status ReplaceFile(const Path& path, std::string_view bytes) {
  return ReplaceFile(path, [&](int fd) { return WriteAll(fd, bytes); });
}

Status CheckWritable(const Path& path) {
  if (struct stat info{}; stat(path.c_str(), &info) == 0 && !S_ISREG(info.st_mode)) {
    return BadInput("cannot write {}: it is not a regular file", path.string());
  }
  if (access((FolderOf(path) / "").c_str(), W_OK) != 0) {
    return BadInput("cannot write {}: folder {}: {}", path.string(), FolderOf(path).string(),
                    ErrorText(errno));
  }
  return OkStatus();
}

StatusOr<Descriptor> CreateMemoryFile() {
  Descriptor file(memfd_create("hone", MFD_CLOEXEC));
  if (!file.valid()) return Failure("cannot create a file in memory: {}", ErrorText(errno));
  return file;
}

Path PathOf(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

StatusOr<TempDir> TempDir::Create() {
  std::error_code error;
  const Path configured = fs::temp_directory_path(error);
  if (error) return Failure("TMPDIR cannot hold temporary files: {}", error.message());
  const Path root = fs::absolute(configured, error);
  std::string name = (root / kTempPrefix).string() + "XXXXXX";
  RemoveAbandonedFolders(root);
  if (mkdtemp(name.data()) == nullptr) return CannotWrite(name);
  const Path pending = Path(name) / "pending.lock";
  Descriptor lock(open(pending.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock.valid() || flock(lock.get(), LOCK_EX) != 0 ||
      rename(pending.c_str(), (Path(name) / kLockName).c_str()) != 0) {
    Status status = CannotWrite(pending);
    fs::remove_all(name, error);
    return status;
  }
  return TempDir(name, std::move(lock));
}

TempDir::~TempDir() {
  std::error_code ignored;
  if (lock_.valid()) fs::remove_all(path_, ignored);
}

}  // namespace hone
