#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "compiler/onnx/import.h"

namespace hone {
namespace {

using Text = std::string_view;

constexpr Text kSpaces = " \t\r\n";
// Between one input and the next.
constexpr Text kSeparators = " \t\r\n,;{}";

Text Skip(Text text, Text characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

bool StartsWithAny(Text text, Text characters) {
  return !text.empty() && characters.find(text[0]) != Text::npos;
}

// Each Take function moves `text` past what it returns, and leaves it alone if it returns nothing.
std::optional<int64_t> TakeNumber(Text& text) {
  const Text rest = Skip(text.substr(text.starts_with('-') ? 1 : 0), "0123456789");
  int64_t number = 0;
  if (!absl::SimpleAtoi(std::string(text.substr(0, text.size() - rest.size())), &number)) {
    return std::nullopt;
  }
  text = rest;
  return number;
}

// "1,3", "1x3" or "1 3". The list ends where another kind of separator follows.
Shape TakeNumbers(Text& text) {
  Shape numbers;
  char kind = 0;
  for (Text rest = text; const std::optional<int64_t> number = TakeNumber(rest);) {
    // In "a:1,2d:3" and "a:1,3,0:4", the last number of the list starts a name.
    const bool in_list =
        rest.empty() || StartsWithAny(rest, kSeparators) || StartsWithAny(rest, "xX*])");
    if (!in_list && kind != 0) break;
    numbers.push_back(*number);
    text = rest;
    rest = Skip(rest, kSpaces);
    const char separator = StartsWithAny(rest, ",xX*") ? rest[0] : ' ';
    if (kind != 0 && separator != kind) break;
    kind = separator;
    if (separator != ' ') rest = Skip(rest.substr(1), kSpaces);
  }
  return numbers;
}

// A list of numbers, in brackets or not, that ends an input.
std::optional<Shape> TakeShape(Text& text) {
  Text rest = Skip(text, kSpaces);
  const bool bracketed = StartsWithAny(rest, "[(");
  const char close = rest.starts_with('[') ? ']' : ')';
  if (bracketed) rest = Skip(rest.substr(1), kSpaces);
  Shape shape = TakeNumbers(rest);
  if (bracketed) {
    rest = Skip(rest, " \t\r\n,");
    if (!rest.starts_with(close)) return std::nullopt;
    rest.remove_prefix(1);
  } else if (shape.empty()) {
    return std::nullopt;
  }
  // What only looks like a shape may be part of a name, as in "input:0 [1,3]" or "x[0]:[1,3]".
  if ((!rest.empty() && !StartsWithAny(rest, kSeparators)) ||
      StartsWithAny(Skip(rest, kSpaces), ":=[(")) {
    return std::nullopt;
  }
  text = rest;
  return shape;
}

// Up to the closing quote, with the escapes of JSON and Python.
std::optional<std::string> TakeQuoted(Text& text) {
  if (!StartsWithAny(text, "'\"")) return std::nullopt;
  size_t close = 1;
  while (close < text.size() && text[close] != text[0]) close += text[close] == '\\' ? 2 : 1;
  if (close >= text.size()) return std::nullopt;
  const std::string quoted(text.substr(1, close - 1));
  text.remove_prefix(close + 1);
  std::string plain;
  return absl::CUnescape(absl::StrReplaceAll(quoted, {{"\\/", "/"}}), &plain) ? plain : quoted;
}

// A shape, in quotes or not, after any ':' or '='.
std::optional<Shape> TakeValue(Text& text) {
  Text rest = Skip(text, kSpaces);
  if (StartsWithAny(rest, ":=")) rest = Skip(rest.substr(1), kSpaces);
  const std::optional<std::string> quoted = TakeQuoted(rest);
  Text inner = quoted ? Text(*quoted) : Text();
  std::optional<Shape> shape = TakeShape(quoted ? inner : rest);
  if (!shape || !Skip(inner, kSpaces).empty()) return std::nullopt;
  text = rest;
  return shape;
}

Status NotAShape(Text text) {
  return BadInput(
      "'{}' is not a name and a shape; write it as \"data:[1,3,224,224]\", with a whole number for "
      "every axis",
      text);
}

Status Add(const std::string& name, const Shape& shape, InputShapes& shapes) {
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 1; })) {
    return BadInput("it reads as shape {} for '{}', but extents must be positive", ToString(shape),
                    name);
  }
  return shapes.emplace(name, shape).second ? OkStatus() : BadInput("it gives '{}' twice", name);
}

// A name may hold colons and brackets, so it ends at the first place that a whole shape follows.
Status TakeUnquotedInput(Text& text, InputShapes& shapes) {
  constexpr Text kNameEnds = ":=[( \t\r\n";
  for (size_t end = text.find_first_of(kNameEnds, 1); end != Text::npos;
       end = text.find_first_of(kNameEnds, end + 1)) {
    const Text name = text.substr(0, end);
    Text rest = text.substr(end);
    const std::optional<Shape> shape = TakeValue(rest);
    if (!shape) continue;
    if (name.find_first_of(",;") != Text::npos ||
        name.find_first_of(kSpaces, name.find_first_of(":=[(")) != Text::npos) {
      return BadInput(
          "it is ambiguous whether '{}' is one name. If so, put it in quotes; if not, write each "
          "input as \"data:[1,3,224,224]\", with a whole number for every axis",
          name);
    }
    text = rest;
    return Add(std::string(name), *shape, shapes);
  }
  return NotAShape(text);
}

Status AddInputs(Text text, InputShapes& shapes) {
  Text whole = text;
  if (const auto shape = TakeShape(whole); shape && Skip(whole, kSeparators).empty()) {
    return Add("", *shape, shapes);
  }
  while (!(text = Skip(text, kSeparators)).empty()) {
    const Text start = text;
    const std::optional<std::string> quoted = TakeQuoted(text);
    if (!quoted) {
      HONE_RETURN_IF_ERROR(TakeUnquotedInput(text, shapes));
    } else if (const std::optional<Shape> shape = TakeValue(text)) {
      HONE_RETURN_IF_ERROR(Add(*quoted, *shape, shapes));
    } else if (text.empty() || StartsWithAny(text, kSeparators)) {
      // Quotes that no shell removed.
      HONE_RETURN_IF_ERROR(AddInputs(*quoted, shapes));
    } else {
      return NotAShape(start);
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<InputShapes> ParseInputShapes(const std::string& text) {
  // What a web page or a word processor makes of a command.
  const std::string plain = absl::StrReplaceAll(text, {{"\u00d7", "x"},
                                                       {"\u00a0", " "},
                                                       {"\u2018", "'"},
                                                       {"\u2019", "'"},
                                                       {"\u201c", "\""},
                                                       {"\u201d", "\""}});
  InputShapes shapes;
  Status status = AddInputs(plain, shapes);
  if (status.ok() && shapes.contains("") && shapes.size() > 1) {
    status = BadInput("with several shapes, each needs its input's name");
  }
  if (status.ok()) return shapes;
  return Annotate(status,
                  fmt::format("--input-shapes '{}'", absl::StrReplaceAll(text, {{"\n", " "}})));
}

}  // namespace hone
