// JPEG and PNG files, through stb and libexif.
#pragma once

#include <string_view>

#include "base/file.h"
#include "compiler/graph/tensor.h"

namespace hone {

inline constexpr int64_t kMaxImagePixels = int64_t{1} << 28;
inline constexpr int64_t kMaxImageSide = 1 << 16;

// Enough of a file's start to tell its kind.
inline constexpr int64_t kSignatureBytes = 8;

// Whether a file that starts so is a JPEG or a PNG.
bool IsImage(std::string_view start);

// The picture, upright and stretched to `shape`: height, width, and 1 channel for grey or 3 for
// red, green and blue. Values are float32 from 0 to 255. Alpha is dropped.
StatusOr<Tensor> ReadImage(const Path& path, const Shape& shape);

}  // namespace hone
