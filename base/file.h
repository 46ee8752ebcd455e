#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"

namespace hone {

using Path = std::filesystem::path;

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

// A path that is missing, unreadable or a folder is bad input.
StatusOr<Descriptor> OpenForReading(const Path& path);

// Reads `length` bytes from `offset`, or as many as there are.
StatusOr<std::string> ReadFile(const Path& path, int64_t offset = 0,
                               int64_t length = std::numeric_limits<int64_t>::max());

Status WriteAll(int fd, std::string_view bytes);

// For files of our own, where a partial write does no harm.
Status WriteFile(const Path& path, std::string_view bytes);

// For users' files: `path` keeps its old contents unless `write` succeeds and all of it is stored.
Status ReplaceFile(const Path& path, const std::function<Status(int fd)>& write);
Status ReplaceFile(const Path& path, std::string_view bytes);

// The same for a secret. Only its owner can ever read the file.
Status ReplacePrivateFile(const Path& path, std::string_view bytes);

// Says before any long work whether ReplaceFile could create `path`.
Status CheckWritable(const Path& path);

// A file in memory, gone with its last descriptor.
StatusOr<Descriptor> CreateMemoryFile();

// A path by which this process can open `file` again.
Path PathOf(const Descriptor& file);

// A private folder under TMPDIR, removed on destruction. Creating one also removes those that
// killed processes left behind.
class TempDir {
 public:
  static StatusOr<TempDir> Create();
  TempDir(TempDir&&) = default;
  ~TempDir();

  const Path& path() const { return path_; }

 private:
  TempDir(Path path, Descriptor lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  Path path_;
  Descriptor lock_;
};

}  // namespace hone
