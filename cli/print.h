#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/text.h"

namespace hone {

// One object on one line of standard output.
void PrintJson(const google::protobuf::Message& message);
bool PrintedJson();

// Prints a command's result, in JSON or as text.
Status Show(bool json, const google::protobuf::Message& message,
            const std::function<void()>& print_text);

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
