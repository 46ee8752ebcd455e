// NumPy's .npz and .npy files.
#pragma once

#include <string>
#include <vector>

#include "base/file.h"
#include "compiler/graph/graph.h"

namespace hone {

struct NamedType {
  std::string name;
  TensorType type;
};

std::vector<NamedType> InputsOf(const Graph& graph);

// One tensor for each of `wanted`, in order, as ReadNpy reads it. Arrays match by name, or by
// position if they were saved without names.
StatusOr<std::vector<Tensor>> ReadInputs(const Path& path, const std::vector<NamedType>& wanted,
                                         bool stacked = false);

// Refuses to replace the inputs, or any file that is not an npz.
Status CheckOutputsPath(const Path& path, const Path& inputs);

// Names them output_0, output_1 and so on.
Status WriteOutputs(const Path& path, const std::vector<Tensor>& tensors);

std::string OutputKey(size_t index);

}  // namespace hone
