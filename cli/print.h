#pragma once

#include <google/protobuf/message.h>

#include <string>
#include <vector>

namespace hone {

// One object on one line of standard output.
void PrintJson(const google::protobuf::Message& message);
bool PrintedJson();

// A line on standard error.
void Notice(const std::string& text);

// Text from a user's file as valid UTF-8, which messages need.
std::string Utf8(const std::string& text);
// The same with control characters spelled out too, so that it cannot steer a terminal.
std::string Printable(const std::string& text);

// "1 layer", "2 layers".
std::string Count(size_t count, const std::string& noun);

class Table {
 public:
  // A heading that starts with '>' is for a column of numbers, aligned to the right.
  explicit Table(std::vector<std::string> headings);

  void Add(std::vector<std::string> row);
  std::vector<std::string> Lines() const;
  void Print() const;

 private:
  std::vector<bool> numeric_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace hone
