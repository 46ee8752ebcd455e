// Tar and zip files, through libarchive.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace hone {

enum class ArchiveFormat : uint8_t { kTar, kZip };

struct ArchiveEntry {
  std::string name;
  std::string_view bytes;
  // If not empty, the entry is this file in place of `bytes`.
  Path file = {};
};

// Equal entries give equal bytes.
Status WriteArchive(int fd, ArchiveFormat format, const std::vector<ArchiveEntry>& entries);

// Reads up to `size` bytes of the current entry, and returns how many. 0 is its end.
using EntryReader = std::function<StatusOr<size_t>(char* data, size_t size)>;

// Calls `visit` for each file in the archive. A damaged archive is bad input.
Status ReadArchive(
    const Descriptor& file, ArchiveFormat format,
    const std::function<Status(const std::string& name, const EntryReader& read)>& visit);

EntryReader ReaderOf(const Descriptor& file);
Status CopyAll(const EntryReader& read, const std::function<Status(std::string_view)>& write);

}  // namespace hone
