#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/file.h"
#include "compiler/graph/graph.h"

namespace hone {

using InputShapes = std::map<std::string, Shape>;

// Parses "data:[1,3,224,224] mask:[1,224]".
StatusOr<InputShapes> ParseInputShapes(const std::string& text);

struct Model {
  Graph graph;
  // Choices made for the user, who should be told.
  std::vector<std::string> notices = {};
};

// Every failure that the file or `shapes` causes is bad input, and names the file.
StatusOr<Model> ImportOnnx(const Path& path, const InputShapes& shapes = {});

}  // namespace hone
