#pragma once

#include <string>

#include "base/file.h"

namespace onnx {
class TensorProto;
}

namespace hone {

// The `needed` bytes that `proto` keeps in a regular file inside the folder of `model`. Nothing is
// allocated until the file is known to hold them.
StatusOr<std::string> ReadExternalData(const onnx::TensorProto& proto, const Path& model,
                                       int64_t needed);

}  // namespace hone
