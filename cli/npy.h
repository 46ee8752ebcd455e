// NumPy's format for one array.
#pragma once

#include <string>
#include <string_view>

#include "cli/archive.h"
#include "compiler/graph/tensor.h"

namespace hone {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// An array is judged by its header, before its data is read. It converts to the type of `wanted` if
// that changes no value, or only rounds a float. Integers do not become floats, since they are
// likely to be pixels that still need scaling. A `stacked` array has any count of samples, along
// the batch axis or along one more before it.
StatusOr<Tensor> ReadNpy(const EntryReader& read, TensorType wanted, bool stacked = false);

std::string NpyFile(const Tensor& tensor);

}  // namespace hone
