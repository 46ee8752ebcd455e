#pragma once

#include "proto/service.pb.h"

namespace hone {

// Shows a job on standard error: a table that is redrawn on a terminal, and plain lines elsewhere.
class ProgressView {
 public:
  ProgressView();
  ProgressView(const ProgressView&) = delete;
  ProgressView& operator=(const ProgressView&) = delete;
  // Takes the table off the screen.
  ~ProgressView();

  void Show(const proto::Progress& progress);
  // A line that stays.
  void Say(const std::string& text);

 private:
  void Redraw(const proto::Progress& progress);
  void Append(const proto::Progress& progress);

  bool terminal_;
  int lines_drawn_ = 0;
  proto::Progress last_;
  double last_line_seconds_ = 0;
};

// The table of tasks and the job's totals, on standard output.
void PrintSummary(const proto::Progress& progress);

}  // namespace hone
