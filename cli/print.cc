#include "cli/print.h"

#include <absl/strings/ascii.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "base/status.h"

namespace hone {
namespace {

bool printed_json = false;

}  // namespace

void PrintJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  std::string text;
  const bool ok = google::protobuf::util::MessageToJsonString(message, &text, options).ok();
  HONE_CHECK(ok);
  fmt::print("{}\n", text);
  printed_json = true;
}

Status Show(bool json, const google::protobuf::Message& message,
            const std::function<void()>& print_text) {
  if (json) {
    PrintJson(message);
  } else {
    print_text();
  }
  return std::fflush(stdout) == 0
             ? OkStatus()
             : Failure("cannot write to standard output: {}", ErrorText(errno));
}

bool PrintedJson() { return printed_json; }

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    numeric_.push_back(heading.starts_with('>'));
    if (numeric_.back()) heading.erase(0, 1);
  }
  rows_.push_back(std::move(headings));
}

void Table::Add(std::vector<std::string> row) {
  HONE_CHECK(row.size() == numeric_.size());
  std::ranges::transform(row, row.begin(), Printable);
  rows_.push_back(std::move(row));
}

std::vector<std::string> Table::Lines() const {
  std::vector<std::string> lines(rows_.size());
  for (size_t column = 0; column < numeric_.size(); ++column) {
    size_t width = 0;
    for (const auto& row : rows_) width = std::max(width, row[column].size());
    for (size_t row = 0; row < rows_.size(); ++row) {
      lines[row] += fmt::format(fmt::runtime(numeric_[column] ? "{:>{}}  " : "{:<{}}  "),
                                rows_[row][column], width);
    }
  }
  for (std::string& line : lines) absl::StripTrailingAsciiWhitespace(&line);
  return lines;
}

void Table::Print() const { fmt::print("{}\n", fmt::join(Lines(), "\n")); }

}  // namespace hone
