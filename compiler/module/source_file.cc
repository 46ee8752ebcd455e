#include "compiler/module/source_file.h"

#include <fmt/format.h>

namespace hone {

std::string CArray(const char* type, const std::string& name,
                   const std::vector<std::string>& rows) {
  std::string text = fmt::format("static const {} {}[] = {{\n", type, name);
  for (const std::string& row : rows) text += fmt::format("    {{{}}},\n", row);
  return text + "    {0}};\n";
}

// In a section of its own at the end of the library, so that code reaches all else at any size.
std::string Embedded(const std::string& symbol, const std::string& file, int alignment) {
  return fmt::format(R"(__asm__(".section .lrodata, \"a\"\n.balign {2}\n{0}:\n"
        ".incbin \"{1}\"\n.byte 0\n.previous");
extern const char {0}[] __attribute__((visibility("hidden")));
)",
                     symbol, file, alignment);
}

}  // namespace hone
