#include "cli/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

namespace hone {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;

using Archive = std::unique_ptr<archive, int (*)(archive*)>;

std::string ErrorOf(const Archive& handle) {
  const char* text = archive_error_string(handle.get());
  return text != nullptr ? text : "it ends early";
}

Status WriteError(const Archive& handle) {
  const int error = archive_errno(handle.get());
  return Failure("{}", error > 0 ? ErrorText(error) : ErrorOf(handle));
}

Status WriteEntry(const Archive& handle, const ArchiveEntry& entry) {
  const auto write = [&](std::string_view bytes) {
    for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), kChunkBytes))) {
      if (archive_write_data(handle.get(), bytes.data(), std::min(bytes.size(), kChunkBytes)) < 0)
        return WriteError(handle);
    }
    return OkStatus();
  };
  Descriptor file;
  if (!entry.file.empty()) {
    HONE_ASSIGN_OR_RETURN(file, OpenForReading(entry.file));
  }
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(),
                                                                        archive_entry_free);
  archive_entry_set_pathname(header.get(), entry.name.c_str());
  archive_entry_set_mode(header.get(), AE_IFREG | 0644);
  archive_entry_set_size(header.get(),
                         file.valid() ? static_cast<int64_t>(std::filesystem::file_size(entry.file))
                                      : std::ssize(entry.bytes));
  constexpr time_t kFixedDate = 946684800;  // Zip has no dates before 1980.
  archive_entry_set_mtime(header.get(), kFixedDate, 0);
  if (archive_write_header(handle.get(), header.get()) != ARCHIVE_OK) return WriteError(handle);
  return file.valid() ? CopyAll(ReaderOf(file), write) : write(entry.bytes);
}

}  // namespace

EntryReader ReaderOf(const Descriptor& file) {
  return [&file](char* data, size_t size) -> StatusOr<size_t> {
    const ssize_t count = read(file.get(), data, size);
    if (count < 0) return Failure("{}", ErrorText(errno));
    return count;
  };
}

Status CopyAll(const EntryReader& read, const std::function<Status(std::string_view)>& write) {
  std::string chunk(kChunkBytes, '\0');
  while (true) {
    HONE_ASSIGN_OR_RETURN(const size_t count, read(chunk.data(), chunk.size()));
    if (count == 0) return OkStatus();
    HONE_RETURN_IF_ERROR(write({chunk.data(), count}));
  }
}

Status WriteArchive(int fd, ArchiveFormat format, const std::vector<ArchiveEntry>& entries) {
  const Archive handle(archive_write_new(), archive_write_free);
  if (format == ArchiveFormat::kTar) {
    archive_write_set_format_pax_restricted(handle.get());
  } else {
    archive_write_set_format_zip(handle.get());
    archive_write_zip_set_compression_store(handle.get());
  }
  archive_write_set_bytes_per_block(handle.get(), 0);
  if (archive_write_open_fd(handle.get(), fd) != ARCHIVE_OK) return WriteError(handle);
  for (const ArchiveEntry& entry : entries) HONE_RETURN_IF_ERROR(WriteEntry(handle, entry));
  return archive_write_close(handle.get()) == ARCHIVE_OK ? OkStatus() : WriteError(handle);
}

Status ReadArchive(
    const Descriptor& file, ArchiveFormat format,
    const std::function<Status(const std::string& name, const EntryReader& read)>& visit) {
  const Archive handle(archive_read_new(), archive_read_free);
  if (format == ArchiveFormat::kTar) {
    archive_read_support_format_tar(handle.get());
    archive_read_support_filter_gzip(handle.get());
  } else {
    archive_read_support_format_zip_seekable(handle.get());
  }
  const auto damaged = [&] {
    return BadInput("it is truncated, damaged or not {} file ({})",
                    format == ArchiveFormat::kTar ? "a tar" : "an npz", ErrorOf(handle));
  };
  const EntryReader reader = [&](char* data, size_t size) -> StatusOr<size_t> {
    const la_ssize_t count = archive_read_data(handle.get(), data, size);
    if (count < 0) return damaged();
    return count;
  };
  if (archive_read_open_fd(handle.get(), file.get(), kChunkBytes) != ARCHIVE_OK) return damaged();
  while (true) {
    archive_entry* entry = nullptr;
    const int result = archive_read_next_header(handle.get(), &entry);
    if (result == ARCHIVE_EOF) return OkStatus();
    if (result < ARCHIVE_WARN) return damaged();
    const char* name = archive_entry_pathname(entry);
    if (name == nullptr) return BadInput("it has a name that is not UTF-8");
    if (archive_entry_filetype(entry) == AE_IFREG) HONE_RETURN_IF_ERROR(visit(name, reader));
  }
}

}  // namespace hone
