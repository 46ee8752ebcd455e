#pragma once

#include <string>
#include <vector>

namespace hone {

struct SourceFile {
  std::string name;
  std::string text;
  // Only kernels get the instruction set's flags. The rest must run anywhere, to check the CPU.
  std::vector<std::string> flags = {};
};

// A C array of structs. C has no empty arrays, so it ends with a spare entry.
std::string CArray(const char* type, const std::string& name, const std::vector<std::string>& rows);

// C that defines the array `symbol` as a file's bytes and a NUL.
std::string Embedded(const std::string& symbol, const std::string& file, int alignment);

}  // namespace hone
