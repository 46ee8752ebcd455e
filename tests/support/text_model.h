// Models in ONNX's text syntax, which shows subgraphs better than calls to a builder would.
#pragma once

#include <map>
#include <string>

#include "compiler/onnx/import.h"

namespace hone {

// The file of a model whose graph is `text`, from its inputs on. It may read `constants`, and
// these: zero, one and two; the lists at0, at1, at2 and last, which holds -1; the float nil; and
// yes.
std::string ModelFromText(const std::string& text, std::map<std::string, Tensor> constants = {});

StatusOr<Model> ImportText(const std::string& text, std::map<std::string, Tensor> constants = {});

}  // namespace hone
