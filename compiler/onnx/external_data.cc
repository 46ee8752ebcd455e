#include "compiler/onnx/external_data.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <onnx/onnx-ml.pb.h>
#include <unistd.h>

#include <algorithm>

#include "compiler/onnx/lfs_pointer.h"

namespace hone {
namespace {

namespace fs = std::filesystem;

bool IsAbsolute(std::string_view location) {
  const bool has_drive = location.size() > 2 && absl::ascii_isalpha(location[0]) &&
                         location.substr(1).starts_with(":/");
  return has_drive || location.starts_with('/');
}

// Links are resolved first, so that a model cannot copy other files into a module. A model that is
// itself a link, as in a download cache, may have its data beside the file that it leads to.
StatusOr<Path> Locate(const std::string& location, const Path& model) {
  if (location.empty() || location.find('\0') != std::string::npos) {
    return BadInput("it is not a file's name");
  }
  std::string portable = location;
  std::ranges::replace(portable, '\\', '/');
  if (IsAbsolute(portable)) {
    return BadInput(
        "it is an absolute path, which could lead outside the model's folder; save the model with "
        "a relative one");
  }
  std::error_code error;
  const Path folder = model.parent_path();
  // A backslash is a separator from Windows, unless a file has it in its name.
  const Path path = folder / (fs::exists(folder / location, error) ? location : portable);
  Path file = fs::weakly_canonical(path, error);
  if (error) return BadInput("cannot read {}: {}", path.string(), error.message());
  const auto holds = [&](const Path& root) {
    return !root.empty() && std::ranges::mismatch(root, file).in1 == root.end();
  };
  if (!holds(fs::weakly_canonical(folder, error)) &&
      !holds(fs::weakly_canonical(model, error).parent_path())) {
    return BadInput("it is outside the model's folder, once links are followed");
  }
  // Past a part that does not exist, weakly_canonical follows no links.
  if (!fs::exists(path, error)) {
    return BadInput("{} is missing; keep the model and its data files together", path.string());
  }
  return file;
}

StatusOr<std::string> ReadRange(const std::string& location, const Path& model, int64_t offset,
                                int64_t length) {
  HONE_ASSIGN_OR_RETURN(const Path path, Locate(location, model));
  HONE_ASSIGN_OR_RETURN(const Descriptor file, OpenForReading(path));
  HONE_RETURN_IF_ERROR(CheckNotLfsPointer(path));
  const int64_t size = lseek(file.get(), 0, SEEK_END);
  if (offset > size) {
    return BadInput("offset {} is past the end of its {} bytes; the file may be truncated", offset,
                    size);
  }
  if (length > size - offset) {
    return BadInput("it has {} bytes from offset {}, but {} are needed; the file may be truncated",
                    size - offset, offset, length);
  }
  return ReadFile(path, offset, length);
}

}  // namespace

StatusOr<std::string> ReadExternalData(const onnx::TensorProto& proto, const Path& model,
                                       int64_t needed) {
  std::string location;
  int64_t offset = 0;
  int64_t length = 0;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    int64_t& number = entry.key() == "offset" ? offset : length;
    if (!absl::SimpleAtoi(entry.value(), &number) || number < 0) {
      return BadInput("its external {} '{}' is not a count of bytes", entry.key(), entry.value());
    }
  }
  if (length != 0 && length != needed) {
    return BadInput("its external data has {} bytes, but its shape needs {}", length, needed);
  }
  StatusOr<std::string> bytes = ReadRange(location, model, offset, needed);
  HONE_RETURN_IF_ERROR(Annotate(bytes.status(), fmt::format("external data '{}'", location)));
  return bytes;
}

}  // namespace hone
