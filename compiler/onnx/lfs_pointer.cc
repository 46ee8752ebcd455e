#include "compiler/onnx/lfs_pointer.h"

namespace hone {

Status CheckNotLfsPointer(const Path& path) {
  constexpr std::string_view kStart = "version https://git-lfs.";
  if (ReadFile(path, 0, kStart.size()).value_or("") != kStart) return OkStatus();
  return BadInput(
      "{} is a Git LFS pointer, not the file itself; run `git lfs pull`, or download the real file",
      path.string());
}

}  // namespace hone
