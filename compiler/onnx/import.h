#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/file.h"
#include "compiler/graph/graph.h"

namespace onnx {
class ModelProto;
}

namespace hone {

using InputShapes = std::map<std::string, Shape>;

// Parses "data:[1,3,224,224] mask:[1,224]".
StatusOr<InputShapes> ParseInputShapes(const std::string& text);

struct Model {
  Graph graph;
  // Choices made for the user, who should be told.
  std::vector<std::string> notices = {};
  // The main graph's, by their ONNX names. One that its operator does not give is negative.
  std::map<std::string, ValueId> tensors = {};
};

// Every failure that the file or `shapes` causes is bad input, and names the file.
StatusOr<Model> ImportOnnx(const Path& path, const InputShapes& shapes = {});

// The same in two steps. The first normalises the model, and the second takes the data out of it.
Status ReadOnnx(const Path& path, onnx::ModelProto& proto);
StatusOr<Model> ImportOnnx(onnx::ModelProto& proto, const Path& path, const InputShapes& shapes);

// Of ONNX's own domain.
StatusOr<int> StandardOpset(const onnx::ModelProto& model);

}  // namespace hone
